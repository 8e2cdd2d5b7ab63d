package accesslog

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Merge calls visit with the requests of all the logs, in order of time. The
// logs may overlap and come in any order. Within a log, a line may be older
// than earlier ones by up to disorder. One that is older still is put in order
// if it can be, and is otherwise skipped as [Late].
//
// Merge holds the requests of one span of disorder. visit must not keep its entry.
func Merge(logs []*Log, disorder time.Duration, visit func(*Entry)) error {
	logs = slices.DeleteFunc(slices.Clone(logs), (*Log).Empty)
	slices.SortStableFunc(logs, func(a, b *Log) int {
		return cmp.Or(cmp.Compare(a.block[0].Time, b.block[0].Time), cmp.Compare(a.Name, b.Name))
	})
	var held seconds
	for {
		// The log that is furthest behind decides what can no longer be overtaken.
		next := -1
		for i, l := range logs {
			if len(l.block) > 0 && (next < 0 || l.reached < logs[next].reached) {
				next = i
			}
		}
		if next < 0 {
			held.release(math.MaxInt64, visit)
			return nil
		}
		l := logs[next]
		held.release((l.reached-disorder.Microseconds())/1e6, visit)
		for i := range l.block {
			e := &l.block[i]
			if e.log = next; !held.add(e) {
				l.skips.add(l.Name, e.line, Late, nil)
			}
		}
		l.advance()
		if err := l.readBlock(); err != nil {
			return err
		}
	}
}

// seconds holds requests by their second. A log's requests come nearly in
// order, so this touches far less memory than a heap of them would.
type seconds struct {
	held     []second // in order
	released int64    // the last second that has been
	spare    []Entry
	order    []place
}

type second struct {
	unix    int64
	entries []Entry
}

// A place orders a second's entries, and is quicker to move than they are.
type place struct {
	time       int64
	log, index int
}

func (a place) compare(b place) int {
	if a.time != b.time {
		return cmp.Compare(a.time, b.time)
	}
	return cmp.Or(a.log-b.log, a.index-b.index)
}

// add holds e, or reports that it is too late.
func (s *seconds) add(e *Entry) bool {
	unix := e.Time / 1e6
	if unix <= s.released {
		return false
	}
	i := len(s.held) - 1
	if i < 0 || s.held[i].unix != unix {
		var found bool
		i, found = slices.BinarySearchFunc(s.held, unix, func(s second, unix int64) int { return cmp.Compare(s.unix, unix) })
		if !found {
			s.held, s.spare = slices.Insert(s.held, i, second{unix, s.spare}), nil
		}
	}
	s.held[i].entries = append(s.held[i].entries, *e)
	return true
}

// release visits the requests of the seconds before end.
func (s *seconds) release(end int64, visit func(*Entry)) {
	for len(s.held) > 0 && s.held[0].unix < end {
		entries := s.held[0].entries
		s.order = s.order[:0]
		for i := range entries {
			s.order = append(s.order, place{entries[i].Time, entries[i].log, i})
		}
		slices.SortFunc(s.order, place.compare)
		for _, p := range s.order {
			visit(&entries[p.index])
		}
		clear(entries)
		s.released, s.spare = s.held[0].unix, entries[:0]
		s.held[0], s.held = second{}, s.held[1:]
	}
}
