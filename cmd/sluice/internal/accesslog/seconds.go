package accesslog

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

const (
	chunkSize = 16 << 10
	// What a second takes besides its chunks, and a request while its second is sorted.
	secondBytes, placeBytes = 128, 16
)

// seconds holds packed requests by their second. A log's requests come nearly
// in order, so this touches far less memory than a heap of them would.
type seconds struct {
	visit func(*Entry)
	all   []*second // in order
	bytes int64
	entry Entry // the last that was visited
	order []place
}

// A second has, for each request, its microsecond, its log, and its length and bytes.
type second struct {
	unix   int64
	chunks []string
	last   strings.Builder
	count  int
	bytes  int64
}

// A place orders a second's requests.
type place struct{ micro, log, chunk, offset int32 }

func (a place) compare(b place) int {
	if a.micro != b.micro {
		return int(a.micro - b.micro)
	}
	return int(cmp.Or(a.log-b.log, a.chunk-b.chunk, a.offset-b.offset))
}

// add holds a request, or reports that it is too late.
func (s *seconds) add(time int64, log int, request []byte) bool {
	if time/1e6 < s.entry.Time/1e6 {
		return false
	}
	// A second may have had to go before it was over. The rest of it then follows.
	time = max(time, s.entry.Time)
	var buffer [3 * binary.MaxVarintLen32]byte
	head := buffer[:0]
	for _, n := range [...]int{int(time % 1e6), log, len(request)} {
		head = binary.AppendUvarint(head, uint64(n))
	}
	sec, size := s.at(time/1e6), len(head)+len(request)
	before := sec.last.Cap()
	if before >= chunkSize && sec.last.Len()+size > before {
		sec.chunks, before = append(sec.chunks, sec.last.String()), 0
		sec.last.Reset()
		sec.last.Grow(max(chunkSize, size))
	}
	sec.last.Write(head)
	sec.last.Write(request)
	added := int64(sec.last.Cap() - before + placeBytes)
	sec.count++
	sec.bytes += added
	s.bytes += added
	return true
}

func (s *seconds) at(unix int64) *second {
	// In a busy log no second is missing, so each is as far from the last as its time.
	if n := int64(len(s.all)); n > 0 {
		if i := n - 1 - (s.all[n-1].unix - unix); 0 <= i && i < n && s.all[i].unix == unix {
			return s.all[i]
		}
	}
	i, found := slices.BinarySearchFunc(s.all, unix, func(s *second, unix int64) int { return cmp.Compare(s.unix, unix) })
	if !found {
		s.all = slices.Insert(s.all, i, &second{unix: unix, bytes: secondBytes})
		s.bytes += secondBytes
	}
	return s.all[i]
}

func (s *seconds) releaseBefore(unix int64) {
	for len(s.all) > 0 && s.all[0].unix < unix {
		s.releaseFirst()
	}
}

// releaseFirst visits the requests of the earliest second.
func (s *seconds) releaseFirst() {
	sec := s.all[0]
	s.all[0], s.all, s.bytes = nil, s.all[1:], s.bytes-sec.bytes
	sec.chunks = append(sec.chunks, sec.last.String())
	s.order = slices.Grow(s.order[:0], sec.count)
	for i, chunk := range sec.chunks {
		for rest := packed(chunk); rest != ""; rest.text() {
			micro, log := rest.number(), rest.number()
			s.order = append(s.order, place{int32(micro), int32(log), int32(i), int32(len(chunk) - len(rest))})
		}
	}
	slices.SortFunc(s.order, place.compare)
	for _, p := range s.order {
		rest := packed(sec.chunks[p.chunk][p.offset:])
		packed(rest.text()).unpack(&s.entry)
		s.entry.Time = sec.unix*1e6 + int64(p.micro)
		s.visit(&s.entry)
	}
}
