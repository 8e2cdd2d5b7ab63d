package strategy

import "slices"

// What the windows share: a log of counts, each held until its end. Turns that
// are reserved ahead are entries too.

// maxLog bounds the entries that reservations and debt can add.
const maxLog = 2048

func (s *State) lastEnd() int64 {
	if len(s.Log) == 0 {
		return 0
	}
	return s.Log[len(s.Log)-1].End
}

// trim drops the entries that have ended.
func (s *State) trim(now int64) {
	i := 0
	for ; i < len(s.Log) && s.Log[i].End <= now; i++ {
		s.Used -= float64(s.Log[i].Count)
	}
	if i > 0 {
		s.Log = slices.Delete(s.Log, 0, i)
	}
}

// add appends count, or with merge joins it to the last entry.
func (s *State) add(end, count int64, merge bool) {
	s.Used += float64(count)
	if merge {
		last := &s.Log[len(s.Log)-1]
		*last = Entry{end, last.Count + count}
		return
	}
	s.Log = append(s.Log, Entry{end, count})
}

// find returns the index of the first entry that ends at end or later.
func (s *State) find(end int64) int {
	i := len(s.Log)
	for i > 0 && s.Log[i-1].End >= end {
		i--
	}
	return i
}

// insert holds count until end, as entry i, or with merge adds it to that entry.
// It returns the entry's end.
func (s *State) insert(i int, end, count int64, merge bool) int64 {
	s.Used += float64(count)
	if merge {
		s.Log[i].Count += count
	} else {
		s.Log = slices.Insert(s.Log, i, Entry{end, count})
	}
	return s.Log[i].End
}

// take removes up to count from entry i.
func (s *State) take(i int, count int64) {
	count = min(count, s.Log[i].Count)
	s.Log[i].Count -= count
	s.Used -= float64(count)
}

// reservable returns the results of turn for a cost that must wait.
func (s *State) reservable(wait, cost int64) (_, blocked int64) {
	if len(s.Log) >= maxLog || s.Used+float64(cost) > maxUsed {
		return wait, wait
	}
	return wait, 0
}

func (s *State) windowUsage(l *Limit, now int64) (used, remaining, reset int64) {
	s.trim(now)
	used = int64(s.Used)
	return used, max(l.N-used, 0), max(s.lastEnd()-now, 0)
}
