package valve

import (
	"container/list"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/slots"
)

// A Flight is one request that holds a valve's slot. It is safe for concurrent use.
type Flight struct {
	valve   *Valve
	lease   *slots.Lease
	ceiling time.Duration

	// The valve's lock guards these.
	element *list.Element // in the valve's list, or nil while it is not at work
	since   time.Duration // when it last began to work
	worked  time.Duration // before that
	pauses  int

	aside, released, sampled bool
}

// Start returns the flight of the item, whose slot is all that lease holds. ceiling is
// its bound on latency, or 0. The flight is finished with the list.
func (v *Valve) Start(it *counters.Item, lease *slots.Lease, ceiling time.Duration, list *finish.List) *Flight {
	f := &Flight{valve: v, lease: lease, ceiling: ceiling}
	list.AtEnd((*landing)(f))
	list.AtStatus((*verdict)(f))
	v.lock()
	defer v.mu.Unlock()
	if v.origin.IsZero() {
		v.origin, v.epoch = time.Now(), time.Duration(it.Result.Now)*time.Microsecond
		v.now = v.epoch
		v.controller.Advance(v.now)
	}
	v.idle++
	f.start()
	return f
}

// start moves an idle flight to work, and stop does the reverse. The valve is locked.
func (f *Flight) start() {
	v := f.valve
	f.since, f.element = v.now, v.working.PushBack(f)
	v.idle--
	v.controller.Add(1)
}

func (f *Flight) stop() {
	if v := f.valve; f.element != nil {
		v.working.Remove(f.element)
		f.worked, f.element = f.worked+v.now-f.since, nil
		v.idle++
		v.controller.Add(-1)
	}
}

// sample gives the controller the flight's latency, once. The valve is locked.
func (f *Flight) sample(end adaptive.End) {
	if !f.sampled {
		f.sampled = true
		f.valve.controller.Observe(adaptive.Sample{Latency: f.worked, End: end, Ceiling: f.ceiling})
	}
}

// Pause implements [onwait.Stopwatch]. Until Resume, the flight's slot is beyond the limit.
func (f *Flight) Pause() {
	f.valve.lock()
	defer f.valve.mu.Unlock()
	f.pauses++
	f.stop()
}

// Resume implements [onwait.Stopwatch].
func (f *Flight) Resume() {
	f.valve.lock()
	defer f.valve.mu.Unlock()
	f.pauses--
	if f.pauses == 0 && !f.aside && !f.released {
		f.start()
	}
}

// release gives the slot up, unless that has been done.
func (f *Flight) release() {
	v := f.valve
	v.lock()
	first := !f.released
	if first {
		f.released = true
		f.stop()
		v.idle--
	}
	if first && !f.aside {
		v.setAsideStragglers(f)
	}
	v.mu.Unlock()
	if first {
		f.lease.Finish(finish.Outcome{})
	}
}

// end says how the work has ended. Only the first call counts.
func (f *Flight) end(end adaptive.End) {
	f.valve.mu.Lock()
	defer f.valve.mu.Unlock()
	f.sample(end)
}

func endOf(status int) adaptive.End {
	if status >= http.StatusBadRequest {
		return adaptive.Failed
	}
	return adaptive.Succeeded
}

// A flight is two tasks. Its slot is free as soon as the work ends, but its sample needs the status.
type (
	landing Flight
	verdict Flight
)

func (l *landing) Finish(finish.Outcome) { (*Flight)(l).release() }

func (v *verdict) Finish(outcome finish.Outcome) {
	switch f := (*Flight)(v); outcome.End {
	case finish.Answered:
		f.end(endOf(outcome.Status))
	case finish.Panicked:
		f.end(adaptive.Failed)
	default:
		f.end(adaptive.Abandoned)
	}
}
