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

// A Timeline counts requests in steps of equal length, which grows so that
// there are never more than 200.
type Timeline struct {
	Length time.Duration
	Steps  []Step
	first  int64 // the number of Steps[0], counted from 1970
}

// A Step is the requests of one span of time.
type Step struct{ Allowed, Refused int64 }

// Start returns when step i starts.
func (t *Timeline) Start(i int) time.Time {
	return time.UnixMicro((t.first + int64(i)) * t.Length.Microseconds())
}

// at returns the step for a time that is not before any earlier one.
func (t *Timeline) at(micros int64) *Step {
	if t.Steps == nil {
		t.Length, t.first = time.Second, micros/1e6
	}
	for {
		i := micros/t.Length.Microseconds() - t.first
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
		merged := t.at(old.Start(i).UnixMicro())
		merged.Allowed += step.Allowed
		merged.Refused += step.Refused
	}
}
