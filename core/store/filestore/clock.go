package filestore

import "time"

// A clock is a store's time. It follows the wall clock across a restart, so time spent
// down counts. It never starts before the last save, since a window or a ban would then
// last longer by as much as the wall clock has gone back.
type clock struct {
	source func() time.Time // or nil for the monotonic clock
	start  time.Time
	ahead  time.Duration // of the source
}

func newClock(source func() time.Time, savedAt time.Time) clock {
	c := clock{source: source, start: time.Now()}
	c.ahead = max(savedAt.Sub(c.now()), 0)
	return c
}

func (c clock) now() time.Time {
	if c.source != nil {
		return c.source().Add(c.ahead)
	}
	return c.start.Round(0).Add(time.Since(c.start) + c.ahead)
}

// configured returns now, or nil if the table's own clock will do.
func (c clock) configured() func() time.Time {
	if c.source == nil {
		return nil
	}
	return c.now
}
