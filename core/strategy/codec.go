package strategy

import (
	"encoding/binary"
	"math"
	"slices"
)

// This file is the twin of state.lua, which describes the layout. Every store that
// keeps a state outside the process keeps these bytes, so they never change.

const (
	magic = 0x51F5

	isWide   = 1 // a flag: the log's counts take seven bytes, and not one
	hasExtra = 2 // a flag: the heat and the ban follow the head
	isPause  = 128

	headSize, extraSize    = 25, 23
	narrowEntry, wideEntry = 8, 14
)

// Encode appends to b the stored form of s, a state of the given kind.
func (s *State) Encode(b []byte, kind Kind) []byte {
	var flags byte
	if kind == Concurrency || slices.ContainsFunc(s.Log, func(e Entry) bool { return e.Count > math.MaxUint8 }) {
		flags |= isWide
	}
	if s.Heat > 0 || s.Ban.Forget > 0 {
		flags |= hasExtra
	}
	b = slices.Grow(b, headSize+narrowEntry*len(s.Log)+1) // enough for most states; append7 needs a byte to spare
	b = append(binary.LittleEndian.AppendUint16(b, magic), flags)
	b = append7(append7(appendFloat(b, s.Used), s.At), s.Until)
	if flags&hasExtra != 0 {
		strikes := s.Ban.Strikes
		if s.Ban.Paused {
			strikes += isPause
		}
		b = append(append7(append7(appendFloat(b, s.Heat), s.Ban.End), s.Ban.Forget), strikes)
	}
	for _, e := range s.Log {
		if b = append7(b, e.End); flags&isWide != 0 {
			b = append7(b, e.Count)
		} else {
			b = append(b, byte(e.Count))
		}
	}
	return b
}

// Decode sets s to the state of the given kind that value holds, and reuses the memory
// of its Log. Anything that is not a state reads as a fresh key's.
func (s *State) Decode(value string, kind Kind) {
	*s = State{Log: s.Log[:0]}
	if len(value) < headSize || int(value[0])|int(value[1])<<8 != magic {
		return
	}
	flags, used, logStart, entrySize := value[2], readFloat(value[3:]), headSize, narrowEntry
	if flags&hasExtra != 0 {
		logStart += extraSize
	}
	if flags&isWide != 0 {
		entrySize = wideEntry
	}
	if inRange := used >= 0 && used < 1e18; !inRange || flags > isWide|hasExtra || len(value) < logStart || (len(value)-logStart)%entrySize != 0 {
		return
	}
	s.Used, s.At, s.Until = used, read7(value[11:]), read7(value[18:])
	if flags&hasExtra != 0 {
		s.decodeExtra(value[headSize:])
	}
	if kind == Concurrency && entrySize == narrowEntry { // it has no room for the slots' identities
		return
	}
	for log := value[logStart:]; log != ""; log = log[entrySize:] {
		e := Entry{read7(log), int64(log[7])}
		if entrySize == wideEntry {
			e.Count = read7(log[7:])
		}
		s.Log = append(s.Log, e)
	}
}

func (s *State) decodeExtra(extra string) {
	if heat := readFloat(extra); heat > 0 {
		s.Heat = heat
	}
	if forget, strikes := read7(extra[15:]), extra[22]; forget > 0 {
		s.Ban = BanState{End: read7(extra[8:]), Forget: forget, Strikes: strikes % isPause, Paused: strikes >= isPause}
	}
}

func appendFloat(b []byte, f float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(f))
}

func append7(b []byte, n int64) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(n))[:len(b)+7]
}

func readFloat(s string) float64 {
	return math.Float64frombits(uint64(read7(s)) | uint64(s[7])<<56)
}

func read7(s string) int64 {
	_ = s[6]
	return int64(s[0]) | int64(s[1])<<8 | int64(s[2])<<16 | int64(s[3])<<24 | int64(s[4])<<32 | int64(s[5])<<40 | int64(s[6])<<48
}
