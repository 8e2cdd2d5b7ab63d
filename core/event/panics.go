package event

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

// One panic is logged in this long, with a count of the rest.
const samplePanicsEvery = 10 * time.Second

// A panicLog keeps a panic in the user's code from ending the process. Sockets
// share one, so that a client gets no more lines by reconnecting.
type panicLog struct {
	gate *core.Gate

	mu      sync.Mutex
	next    time.Time
	skipped int
}

// catch must be deferred. After a panic, it sets *err unless err is nil.
func (p *panicLog) catch(event string, err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	if err != nil {
		*err = ErrPanicked
	}
	skipped, ok := p.sample()
	if !ok {
		return
	}
	log := p.gate.Limiter().Logger()
	if slices.ContainsFunc(p.gate.Rules(), func(r core.Rule) bool { return slices.Contains(r.Events, event) }) {
		log = log.With("event", event)
	} else if event != "" {
		log = log.With("event", "(other)")
	}
	log.Error("sluice: panic while serving a connection", "panic", fmt.Sprintf("%.1024s", fmt.Sprint(cause)), "skipped", skipped, "stack", string(debug.Stack()))
}

func (p *panicLog) sample() (skipped int, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Before(p.next) {
		p.skipped++
		return 0, false
	}
	skipped, p.skipped, p.next = p.skipped, 0, now.Add(samplePanicsEvery)
	return skipped, true
}
