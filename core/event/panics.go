package event

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/diag"
)

// A panicLog keeps a panic in the user's code from ending the process. Sockets share one panicLog, so
// that a client cannot cause more log lines by reconnecting.
type panicLog struct {
	gate  *core.Gate
	lines diag.Sampler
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
	skipped, ok := p.lines.Take(diag.Period, 1)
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
