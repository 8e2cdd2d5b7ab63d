package core

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A claim is what a request asks of one rule.
type claim struct {
	rule     *rule
	quota    *quota
	from, to int  // its key, in attempt.keys
	partial  bool // the IP stands in for a part of the key
	standIn  bool // it was charged in memory, because the store failed
	queues   bool // it may wait for its slot
}

// claim adds r's claim if r applies, or returns why it cannot.
func (a *attempt) claim(r *rule, exempt bool) Reason {
	req := &a.req
	if r.When != nil && !r.When(req) && (req.unsure == nil || exempt) {
		return ""
	}
	n := len(a.claims)
	c, op := a.grow()
	// An exempt request still claims, so that its handler has something to settle.
	c.rule, c.quota, c.from = r, r.quotas.exempt, len(a.keys)
	if !exempt {
		c.quota = r.quotaFor(req, &a.log)
	}
	if op.Counter, op.Soft = c.quota.counter, r.Shadow; c.quota.form != &unlimited {
		if reason := a.readKeyAndCost(c, op); reason != "" {
			a.truncate(n)
			return reason
		}
	}
	c.to = len(a.keys)
	if r.Timeout > 0 && !r.Shadow && !exempt && (a.timed == nil || r.Timeout < a.timed.Timeout) {
		a.timed = r
	}
	if a.charged(n) {
		a.truncate(n)
		return ""
	}
	switch op.Span = r.Wait.Microseconds(); {
	case c.quota.isSlot():
		op.Span, op.Receipt = 0, 1+rand.Int64N(1<<52)
	case c.quota.form == &bandwidth:
		op.Cost, op.Span = 0, strategy.MaxSpan // bytes are paid for as they pass
	case c.quota.form == &leakyBucket && op.Span == 0:
		op.Span = strategy.MaxSpan
	}
	a.elaborate = a.elaborate || !c.quota.plain
	return ""
}

func (a *attempt) readKeyAndCost(c *claim, op *store.Op) Reason {
	r, req := c.rule, &a.req
	var state keyState
	a.keys, state = r.key.append(a.keys, req, a.config.IPv6Prefix)
	if op.Cost = 1; r.Cost != nil {
		op.Cost = min(r.Cost(req), maxCount+1)
	}
	if req.unsure != nil || op.Cost < 0 {
		return ReasonBadRequest
	}
	if state != keyWhole || !r.notes.keyFound.Load() {
		a.log.key(r, state)
	}
	if state == keyAbsent {
		return ReasonNoClient
	}
	c.partial = state == keyFellBack
	a.digest(&op.Key, a.keys[c.from:])
	if a.shared == nil {
		a.local.Prefetch(op)
	}
	return ""
}

func (l *Limiter) digest(d *store.Digest, key []byte) {
	if l.shared == nil {
		keypart.LocalDigest((*[16]byte)(d), key)
	} else {
		*d = keypart.Digest(key)
	}
}

// mark stands for the rule's name and a key.
func (r *rule) mark(key *store.Digest) uint64 { return r.id ^ binary.LittleEndian.Uint64(key[:]) }

func (b *batch) mark(i int) uint64 { return b.claims[i].rule.mark(&b.ops[i].Key) }

// charged reports whether the request has made claim i already, in this gate
// or an earlier one.
func (a *attempt) charged(i int) bool {
	for j := range i {
		if a.claims[j].rule.ledger == a.claims[i].rule.ledger {
			return true
		}
	}
	return len(a.marks) > 0 && slices.Contains(a.marks, a.mark(i))
}
