package admin

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
)

// A series has a count for each of the last seconds, oldest first. Its text is the counts as varints, in Base64.
type series []uint64

// trimmed returns counts without their leading zeros.
func trimmed(counts []uint64) series {
	for len(counts) > 0 && counts[0] == 0 {
		counts = counts[1:]
	}
	return counts
}

// MarshalText implements [encoding.TextMarshaler].
func (s series) MarshalText() ([]byte, error) {
	var data []byte
	for _, n := range s {
		data = binary.AppendUvarint(data, n)
	}
	return base64.RawStdEncoding.AppendEncode(nil, data), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *series) UnmarshalText(text []byte) error {
	data, err := base64.RawStdEncoding.AppendDecode(nil, text)
	for *s = nil; err == nil && len(data) > 0; {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			return errors.New("a count is cut short")
		}
		*s = append(*s, n)
		data = data[size:]
	}
	return err
}

// addTo adds the series, which ended age seconds ago, to counts that end now.
func (s series) addTo(counts []uint64, age int64) {
	start := int64(len(counts)-len(s)) - age
	for i := max(-start, 0); i < int64(len(s)); i++ {
		counts[start+i] += s[i]
	}
}

// sumOfLast returns the sum of the last n seconds.
func (s series) sumOfLast(n int64) (sum uint64) {
	for _, count := range s[int64(len(s))-min(max(n, 0), int64(len(s))):] {
		sum += count
	}
	return sum
}

// minuteCounts has a count for each of the last minutes of a replica's clock, newest first.
type minuteCounts [historyMinutes]uint64

// total returns the sum of the counts that are still recent once more minutes have begun.
func (m minuteCounts) total(minutesLater int64) (n uint64) {
	for _, count := range m[:historyMinutes-min(minutesLater, historyMinutes)] {
		n += count
	}
	return n
}

func (m *minuteCounts) add(other minuteCounts) {
	for i, count := range other {
		m[i] += count
	}
}
