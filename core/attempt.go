package core

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// An attempt is one request's way through one gate. It is pooled, so a request
// that is allowed at once allocates nothing.
type attempt struct {
	*Limiter
	set   *ruleSet
	req   Request
	outer *visit // the gates that an HTTP request has passed already
	batch
	keys []byte // the claims' keys, one after another

	timed    *rule // the rule with the shortest Timeout
	deadline time.Time
	waited   time.Duration

	pass    Pass
	decider int // the claim that the pass speaks of, or -1
}

// A claim is what a request asks of one rule.
type claim struct {
	rule     *rule
	quota    *quota
	from, to int  // its key, in attempt.keys
	partial  bool // the IP stands in for a part of the key
	standIn  bool // it was charged in memory, because the store failed
	queues   bool // it may wait for its slot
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
	a.req, a.pass, a.keys = Request{}, Pass{}, a.keys[:0]
	a.Limiter, a.set, a.outer, a.timed, a.waited = nil, nil, nil, nil, 0
	attempts.Put(a)
}

// enter sets a.pass, or returns ctx's error.
func (a *attempt) enter(ctx context.Context) error {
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
	if a.lists.deny.Has(req.IP, req.User) || set.deny.Has(req.IP, req.User) {
		a.refuseOutright(nil, refusal(nil, ReasonDenied, 0))
		return false
	}
	if req.Event != "" && set.events[req.Event] {
		req.listedEvent = req.Event
	}
	exempt := a.lists.allow.Has(req.IP, req.User) || set.allow.Has(req.IP, req.User)
	for _, r := range set.rules {
		exempt := exempt && !r.IgnoreAllow
		if exempt && !r.Settle || !r.reaches(req) {
			continue
		}
		req.bodyErr = nil
		reason := a.claim(r, exempt)
		if reason == "" {
			continue
		}
		pass := refusal(r, reason, 0)
		if req.bodyErr != nil {
			pass.Status, pass.Message = req.bodyErr.Status, "The request cannot be counted: "+req.bodyErr.Cause+"."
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

// claim adds r's claim if r applies, or returns why it cannot.
func (a *attempt) claim(r *rule, exempt bool) Reason {
	req := &a.req
	if r.When != nil && !r.When(req) && (req.bodyErr == nil || exempt) {
		return ""
	}
	// An exempt request still claims, so that its handler has something to settle.
	c := claim{rule: r, quota: r.quotas.exempt, from: len(a.keys)}
	if !exempt {
		c.quota = r.quotaFor(req, &a.log)
	}
	op := store.Op{Counter: c.quota.counter, Soft: r.Shadow}
	if c.quota.form != &unlimited {
		var state keyState
		a.keys, state = r.key.append(a.keys, req, a.config.IPv6Prefix)
		if op.Cost = 1; r.Cost != nil {
			op.Cost = min(r.Cost(req), maxCount+1)
		}
		if req.bodyErr != nil || op.Cost < 0 {
			return ReasonBadRequest
		}
		if a.log.key(r, state); state == keyAbsent {
			return ReasonNoClient
		}
		c.partial, op.Key = state == keyFellBack, a.digest(a.keys[c.from:])
	}
	c.to = len(a.keys)
	if r.Timeout > 0 && !r.Shadow && !exempt && (a.timed == nil || r.Timeout < a.timed.Timeout) {
		a.timed = r
	}
	if a.charged(r, &op.Key) {
		return ""
	}
	switch c.quota.form {
	case &concurrency:
		op.Receipt = 1 + rand.Int64N(1<<52)
	case &bandwidth:
		op.Cost, op.Span = 0, strategy.MaxSpan // bytes are paid for as they pass
	case &leakyBucket:
		if op.Span = r.Wait.Microseconds(); op.Span == 0 {
			op.Span = strategy.MaxSpan
		}
	default:
		op.Span = r.Wait.Microseconds()
	}
	a.add(&c, &op)
	return ""
}

func (l *Limiter) digest(key []byte) store.Digest {
	if l.shared == nil {
		return keypart.LocalDigest(key)
	}
	return keypart.Digest(key)
}

// charged reports whether the request has claimed this key under r's name
// already, in this gate or an earlier one.
func (a *attempt) charged(r *rule, key *store.Digest) bool {
	for i := range a.claims {
		if a.claims[i].rule.ledger == r.ledger {
			return true
		}
	}
	for v := a.outer; v != nil; v = v.outer {
		if slices.Contains(v.marks, mark(r, key)) {
			return true
		}
	}
	return false
}

// decide asks the store, waits if it must, and sets a.pass.
func (a *attempt) decide(ctx context.Context) error {
	if a.timed != nil {
		a.deadline = time.Now().Add(a.timed.Timeout)
	}
	mayWait := a.planWaiting(ctx)
	if err := a.apply(ctx, &a.batch); err != nil {
		return err
	}
	if a.judge(); mayWait && a.pass.Allowed {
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
