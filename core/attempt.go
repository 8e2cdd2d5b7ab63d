package core

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/header"
)

// An attempt is one request's way through one gate. It is pooled, so a request
// that is allowed at once allocates nothing.
type attempt struct {
	*Limiter
	set *ruleSet
	req Request
	batch
	keys      []byte   // the claims' keys, one after another
	marks     []uint64 // of the claims that an HTTP request has made in earlier gates
	elaborate bool     // a claim's quota is not plain
	values    header.Values

	timed   *rule     // the rule with the shortest Timeout
	arrived time.Time // only if a rule of the gate has one
	waited  time.Duration

	pass    Pass
	decider int // the claim that the pass speaks of, or -1
}

var attempts = sync.Pool{New: func() any { return new(attempt) }}

// maxPooledKeys keeps a key made of a whole body from staying in the pool.
const maxPooledKeys = 4 << 10

func (g *Gate) begin() *attempt {
	a := attempts.Get().(*attempt)
	a.Limiter, a.set, a.decider = g.limiter, g.set.Load(), -1
	return a
}

func (a *attempt) end() {
	if cap(a.keys) > maxPooledKeys {
		return
	}
	a.batch.reset()
	a.req, a.keys, a.marks = Request{}, a.keys[:0], a.marks[:0]
	a.timed, a.waited, a.elaborate = nil, 0, false
	attempts.Put(a)
}

// deadline returns when the request times out. a.timed must be set.
func (a *attempt) deadline() time.Time { return a.arrived.Add(a.timed.Timeout) }

// enter sets a.pass, or returns ctx's error.
func (a *attempt) enter(ctx context.Context) error {
	if a.set.timed {
		a.arrived = time.Now() // before any body is read
	}
	err := ctx.Err()
	if err == nil && a.prepare() {
		err = a.decide(ctx)
	}
	if err != nil {
		a.batch.reset()
		a.pass, a.decider = refusal(nil, ReasonCanceled, 0), -1
	}
	return err
}

// prepare makes the request's claims, or refuses it and returns false.
func (a *attempt) prepare() bool {
	req, set := &a.req, a.set
	a.identify(req, set.needsUser, set.needsPlan)
	if set.listed && (a.lists.deny.Has(req.IP, req.User) || set.deny.Has(req.IP, req.User)) {
		a.refuseOutright(nil, refusal(nil, ReasonDenied, 0))
		return false
	}
	if req.Event != "" && set.events[req.Event] {
		req.listedEvent = req.Event
	}
	exempt := set.listed && (a.lists.allow.Has(req.IP, req.User) || set.allow.Has(req.IP, req.User))
	for _, r := range set.rules {
		exempt := exempt && !r.IgnoreAllow
		if exempt && !r.Settle || r.scoped && !r.reaches(req) {
			continue
		}
		req.unsure = nil
		reason := a.claim(r, exempt)
		if reason == "" {
			continue
		}
		pass := refusal(r, reason, 0)
		if req.unsure != nil {
			pass.Status, pass.Message = req.unsure.Status, "The request cannot be counted: "+req.unsure.Cause+"."
		}
		if !r.Shadow {
			a.refuseOutright(r, pass)
			return false
		}
		a.reportOutright(r, reason)
	}
	return true
}

// refuseOutright refuses the request without asking the store.
func (a *attempt) refuseOutright(r *rule, pass Pass) {
	a.batch.reset()
	a.pass = pass
	a.reportOutright(r, pass.Reason)
}

// decide asks the store, waits if it must, and sets a.pass.
func (a *attempt) decide(ctx context.Context) error {
	mayWait := a.elaborate && a.planWaiting(ctx)
	asking := ctx
	if mayWait {
		// A turn must be heard of, to be given back without disturbing those behind it.
		asking = context.WithoutCancel(ctx)
	}
	if err := a.apply(asking, &a.batch); err != nil {
		return err
	}
	a.judge()
	if a.pass.Allowed && !a.elaborate && a.timed == nil && a.observers.Load() == nil {
		return nil // the usual case has nothing left to do
	}
	return a.follow(ctx, mayWait)
}

// follow does what the store's verdict leads to.
func (a *attempt) follow(ctx context.Context, mayWait bool) error {
	if mayWait && a.pass.Allowed {
		if err := a.wait(ctx); err != nil {
			return err
		}
	} else if mayWait {
		a.giveBack(&a.batch, everything) // a claim that queues stops nothing in the store
	}
	a.spreadBans(&a.batch)
	if a.pass.Allowed {
		a.pass.ticket = a.newTicket()
	}
	reported := false
	defer func() {
		if !reported { // an observer has panicked, and nobody will get the pass
			a.pass.Done(statusUnknown)
		}
	}()
	a.report()
	reported = true
	return nil
}
