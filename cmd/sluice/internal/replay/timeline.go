package replay

import "time"

const (
	maxSteps = 200
	day      = 24 * time.Hour
)

// stepLengths each divide the next, so that steps merge exactly. After the last, they double.
var stepLengths = []time.Duration{
	time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute,
	10 * time.Minute, 30 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// A Timeline counts requests in steps, which grow so that there are never more
// than 200. They start at round times in its zone. Steps of days start at
// midnight, and shorter ones keep their length when the clocks change.
type Timeline struct {
	Length time.Duration
	Steps  []Step
	first  int64 // the number of Steps[0]
	zone   *time.Location
	offset int64 // the zone's at the first request, in microseconds
}

// A Step is the requests of one span of time.
type Step struct{ Allowed, Refused int64 }

// Number returns how many steps lie between 1970 and step i.
func (t *Timeline) Number(i int) int64 { return t.first + int64(i) }

// Start returns when step i starts.
func (t *Timeline) Start(i int) time.Time {
	wall := t.Number(i) * t.Length.Microseconds()
	if t.Length < day {
		return time.UnixMicro(wall - t.offset).In(t.zone)
	}
	year, month, date := time.UnixMicro(wall).UTC().Date()
	start := time.Date(year, month, date, 0, 0, 0, 0, t.zone)
	if start.Day() != date { // the clocks skip this midnight
		_, start = start.ZoneBounds()
	}
	return start
}

// at returns the step for a time on the wall clock, in microseconds.
func (t *Timeline) at(wall int64) *Step {
	if t.Steps == nil {
		t.first = wall / t.Length.Microseconds()
	}
	for {
		i := max(wall/t.Length.Microseconds()-t.first, 0)
		if i >= maxSteps {
			t.widen()
			continue
		}
		for int64(len(t.Steps)) <= i {
			t.Steps = append(t.Steps, Step{})
		}
		return &t.Steps[i]
	}
}

func (t *Timeline) widen() {
	old := *t
	t.Length *= 2
	for _, length := range stepLengths {
		if length > old.Length {
			t.Length = length
			break
		}
	}
	t.first, t.Steps = old.first/int64(t.Length/old.Length), []Step{}
	for i, step := range old.Steps {
		t.at(old.Number(i) * old.Length.Microseconds()).add(step)
	}
}

func (s *Step) add(other Step) {
	s.Allowed += other.Allowed
	s.Refused += other.Refused
}

// timelines counts both by the clock and by the day, as a zone's days cannot be
// made of equal steps.
type timelines struct {
	clock, days Timeline
	// The requests of one second are added together.
	unix    int64
	pending Step
}

func newTimelines(zone *time.Location) timelines {
	return timelines{clock: Timeline{Length: time.Second, zone: zone}, days: Timeline{Length: day, zone: zone}}
}

// at returns the step for a time that is not before any earlier one.
func (t *timelines) at(micros int64) *Step {
	if unix := micros / 1e6; unix != t.unix {
		t.flush()
		t.unix = unix
	}
	return &t.pending
}

func (t *timelines) flush() {
	if t.pending == (Step{}) {
		return
	}
	_, offset := time.Unix(t.unix, 0).In(t.days.zone).Zone()
	if t.clock.Steps == nil {
		t.clock.offset = int64(offset) * 1e6
	}
	t.clock.at(t.unix*1e6 + t.clock.offset).add(t.pending)
	t.days.at((t.unix + int64(offset)) * 1e6).add(t.pending)
	t.pending = Step{}
}

func (t *timelines) finish() Timeline {
	if t.flush(); t.clock.Length < day {
		return t.clock
	}
	return t.days
}
