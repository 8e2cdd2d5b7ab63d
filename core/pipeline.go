package core

import (
	"context"
	"math/bits"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/outgoing"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/shed"
	"github.com/sluice/sluice/core/internal/slots"
)

// A step is one stage of the pipeline. It may refuse the request, which ends it.
type step func(*admission)

// pipeline is the one way in which a request is decided. A gate takes the steps
// that one of its rules needs, so a plain rule is quick because it has few.
var pipeline = [...]struct {
	step
	needed func(*rule) bool // nil if every gate takes the step
}{
	{(*admission).startClock, (*rule).hasTimeout},
	{(*admission).identify, nil},
	{(*admission).match, nil},
	{(*admission).readKeys, nil},
	{(*admission).priceEarly, func(r *rule) bool { return r.key.ReadsBody }},
	{(*admission).chooseLimits, nil},
	{(*admission).planCall, func(*rule) bool { return false }}, // see widen
	{(*admission).planTurns, mayHave((*quota.Quota).Delays)},
	{(*admission).planSlots, mayHave((*quota.Quota).IsSlot)},
	{(*admission).planWarnings, (*rule).warns},
	{(*admission).spend, nil},
	{(*admission).awaitTurns, mayHave((*quota.Quota).Delays)},
	{(*admission).awaitSlots, mayHave((*quota.Quota).IsSlot)},
	{(*admission).heedPauses, mayHave((*quota.Quota).Waits)},
	{(*admission).holdSlots, mayHave((*quota.Quota).IsSlot)},
	{(*admission).holdMeters, mayHave((*quota.Quota).Paces)},
	{(*admission).holdCharges, (*rule).needsBill},
	{(*admission).holdTimeout, (*rule).hasTimeout},
	{(*admission).warnOfSpends, (*rule).warns},
}

// A stepSet has a bit for each line of the pipeline.
type stepSet uint32

// stepsFor returns the steps that the rules need.
func stepsFor(rules []*rule) (steps stepSet) {
	for i, s := range pipeline {
		if s.needed == nil || slices.ContainsFunc(rules, s.needed) {
			steps |= 1 << i
		}
	}
	return steps
}

// An admission is one request on its way through the pipeline. It is pooled, so
// nothing that outlasts the pipeline may point into it.
type admission struct {
	limiter *Limiter
	policy  *compiledPolicy
	ctx     context.Context
	req     Request
	outer   *nested.Scope       // of the gates that an HTTP request is inside already
	writer  http.ResponseWriter // nil outside Serve
	reading reading
	call    *outgoing.Call // nil unless the request is one that this service sends
	host    string         // that it goes to
	crosses bool           // several limits may hold the call up
	// eventsOnly leaves out the rules without Events, which the stream of this message has passed.
	eventsOnly bool

	arrived     time.Time // only if a rule of the gate has a Timeout
	timed       *rule     // the one with the shortest that applies
	allowListed bool
	overridable bool          // some limit is overridden
	lag         time.Duration // for which it has waited for the overrides, out of the store's timeout
	inShadow    bool          // the key that is being read is a shadow rule's

	due, later stepSet // the steps that it is still to take, and all that follow the present one

	items   []item
	excused []item // whose charge an outer gate has made
	keys    []byte // the items' keys, one after another
	batch   counters.Batch

	waitingSince time.Time // zero unless it counts among the limiter's waiters
	stay         *stay
	waited       time.Duration
	paused       *ruleState // whose pause it has sat out, or nil

	pass    Pass
	decider *item // that the pass speaks of, or nil
	err     error // the context's, if that has ended first

	matched []int // the rules whose scopes take the request in
	asked   int   // how many of them match has dealt with

	// Kept for their memory.
	paid  map[*ruleState]bool // of the names that the gate repeats
	shown []respond.Quota
}

// An item is what one rule asks of the request: an operation for the counters,
// with the rule, key and limit that it comes from.
type item struct {
	counters.Item
	rule  *rule
	quota *quota.Quota

	pending *counters.Item // that keeps its cost from a warning until the work ends, or nil

	reserved charges.Reservation // until a bill has it

	from, to int // its key, in admission.keys
	keyState keypart.State
	unsure   *body.Error // why the handler might read the request differently

	keyed, priced bool  // how far it has come
	fault         fault // once it is priced
	exempt        bool  // it is there only so that the handler has something to settle
	overridden    bool
	banCheck      *counters.Item // of a counter that an override has taken the place of, or nil
	mayQueue      bool           // for its slot
	lane          int64
	rank          slots.Rank     // in that queue
	route         *shed.Route    // if its limit is adaptive
	excuse        *nested.Excuse // if it is among the excused
}

var admissions = sync.Pool{New: func() any { return &admission{paid: map[*ruleState]bool{}} }}

// maxPooledKeys keeps a key made of a whole body from staying in the pool.
const maxPooledKeys = 4 << 10

// begin returns an admission whose request is still to be set. The caller must end it.
func (g *Gate) begin(ctx context.Context) *admission {
	a := admissions.Get().(*admission)
	a.limiter, a.policy, a.ctx = g.limiter, g.policy.Load(), ctx
	return a
}

func (a *admission) end() {
	a.stopWaiting()
	if a.reading.begun {
		a.reading.release()
	}
	if cap(a.keys) > maxPooledKeys {
		a.keys = nil
	}
	a.ctx, a.req, a.outer, a.writer, a.err = nil, Request{}, nil, nil, nil
	a.call, a.host, a.allowListed, a.waited, a.paused = nil, "", false, 0, nil
	a.eventsOnly = false
	a.rewind()
	admissions.Put(a)
}

// rewind forgets what the steps have worked out.
func (a *admission) rewind() {
	if len(a.paid) > 0 {
		clear(a.paid)
	}
	clear(a.excused) // they point at requests
	a.items, a.excused, a.keys, a.batch.Items = a.items[:0], a.excused[:0], a.keys[:0], a.batch.Items[:0]
	a.matched, a.asked, a.timed, a.pass, a.decider = a.matched[:0], 0, nil, Pass{}, nil
}

// decide runs the pipeline, and leaves the verdict in a.pass.
func (a *admission) decide() {
	a.pass.Allowed, a.req.admission = true, a
	if err := a.ctx.Err(); err != nil && (err != context.Canceled || !a.mayHalfClose()) {
		a.cancel(err)
	}
	for a.takeSteps(); a.sitsOutPause(); a.takeSteps() {
		a.rewind()
		a.pass.Allowed = true
	}
	a.stopWaiting()
	a.req.admission = nil
	if a.reading.begun {
		a.endReading()
	}
	if !a.pass.Allowed {
		a.giveBack()
	}
	a.setFigures()
	a.report()
}

// takeSteps takes the gate's steps, until one refuses.
func (a *admission) takeSteps() {
	a.lag = a.limiter.overrides.Freshen(a.ctx)
	a.overridable = a.limiter.overrides.HasLimits()
	for a.due = a.policy.steps; a.due != 0 && a.pass.Allowed; {
		i := bits.TrailingZeros32(uint32(a.due))
		a.due, a.later = a.due&^(1<<i), stepSet(1<<len(pipeline)-2<<i)
		pipeline[i].step(a)
	}
}

// widen has the request take all the steps that are still to come. It is for a limit
// that does more than count, and that the gate could not foresee.
func (a *admission) widen() { a.due = a.later }
