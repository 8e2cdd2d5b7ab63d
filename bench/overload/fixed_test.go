package overload

import "math"

// noLimit is more slots than any service can fill.
const noLimit = 1e9

// fixed is the reference limiter: a number of slots, and a short wait for one, newest
// first. Unlike a real limiter, it knows which requests need no worker and lets them pass.
type fixed struct {
	world   *world
	free    int
	maxWait float64
	waiting []*request
}

// fixedLimit gives each replica the slots.
func fixedLimit(slots, maxWait float64) func(*world, int) limiter {
	return func(w *world, _ int) limiter {
		return &fixed{world: w, free: int(math.Ceil(slots)), maxWait: maxWait}
	}
}

func (f *fixed) enter(r *request) {
	switch {
	case !r.needsWorker():
		f.world.admit(r)
	case f.free > 0:
		f.free--
		f.world.admit(r)
	default:
		f.waiting = append(f.waiting, r)
		f.world.after(f.maxWait, func() {
			if !r.admitted {
				f.world.refuse(r)
			}
		})
	}
}

func (f *fixed) leave(*request) {}

func (f *fixed) done(r *request) {
	if !r.needsWorker() {
		return
	}
	newest := len(f.waiting) - 1
	if newest < 0 || f.waiting[newest].refused {
		f.free++
		f.waiting = f.waiting[:0]
		return
	}
	f.world.admit(f.waiting[newest])
	f.waiting = f.waiting[:newest]
}
