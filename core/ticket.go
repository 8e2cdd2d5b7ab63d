package core

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// Statuses that no client gets.
const (
	statusUnknown  = 0
	statusPanicked = -1
)

// A ticket is what is left to do for a request that has been allowed.
type ticket struct {
	limiter *Limiter

	timeout  *RefusedError // nil if there is no deadline
	deadline time.Time
	late     Decision // to report if the deadline passes
	expire   sync.Once

	down, up *pace.Meter

	releasing sync.Once
	leasing   sync.Mutex // held during a renewal, which must not follow the release
	slots     batch
	holders   int // the handler, and a connection that it has hijacked
	renewal   *time.Timer

	mu        sync.Mutex // guards the rest, and is held during no call to the store or the user
	charges   []charge
	outcome   int
	concluded bool
}

// A charge is a claim's cost, which the request's outcome may change.
type charge struct {
	claim
	key           store.Digest
	cost, receipt int64
	counted       bool // a store has it
	settled       bool
	refunded      bool
}

// newTicket returns the ticket for the attempt's claims, or nil if they leave
// nothing to do.
func (a *attempt) newTicket() (t *ticket) {
	need := func() *ticket {
		if t == nil {
			t = &ticket{limiter: a.Limiter}
		}
		return t
	}
	var down, up batch
	for i := range a.claims {
		c, op, d := &a.claims[i], &a.ops[i], &a.results[i]
		switch r := c.rule; {
		case c.quota.isSlot() && d.Spent:
			need().slots.add(c, op)
			t.slots.results[len(t.slots.ops)-1] = *d
			r.slots.Add(1)
		case c.quota.has(withUpload) && !r.Shadow:
			up.add(c, op)
		case c.quota.form == &bandwidth && !r.Shadow:
			down.add(c, op)
		case r.Settle || r.Refund != nil || r.ResetOn != nil:
			need()
			t.charges = append(t.charges, charge{
				claim: *c, key: op.Key, cost: op.Cost, receipt: d.Receipt,
				counted: d.Verdict == strategy.Allowed && a.counted(i),
			})
		}
	}
	if len(down.ops)+len(up.ops) > 0 {
		need().down, need().up = a.newMeter(down), a.newMeter(up)
	}
	if a.timed != nil {
		need().deadline, need().timeout = a.deadline(), &RefusedError{Pass: refusal(a.timed, ReasonTimeout, 0)}
		t.late = a.timeoutDecision()
		t.late.Request, t.late.key = a.req.detached(), slices.Clone(t.late.key)
	}
	if t != nil && len(t.slots.ops) > 0 {
		t.leasing.Lock()
		defer t.leasing.Unlock()
		t.holders = 1
		t.renewLater()
	}
	return t
}

// overdue reports whether the ticket's deadline has passed. The first time that
// it has, it is reported to observers and the log.
func (t *ticket) overdue() bool {
	if t.timeout == nil || time.Now().Before(t.deadline) {
		return false
	}
	t.expire.Do(func() { t.limiter.publish(t.timeout.rule, &t.late, true) })
	return true
}

// release gives back what the handler held while it ran.
func (t *ticket) release() {
	t.releasing.Do(func() {
		if len(t.slots.ops) > 0 {
			t.letGo()
		}
		for _, meter := range []*pace.Meter{t.down, t.up} {
			if meter != nil {
				meter.Close()
			}
		}
		if t.overdue() {
			t.conclude(statusUnknown)
		}
	})
}

// conclude refunds, resets and bans by the request's outcome, once.
func (t *ticket) conclude(status int) {
	t.mu.Lock()
	again := t.concluded
	if t.concluded = true; status > statusUnknown && t.outcome != 0 {
		status = t.outcome
	}
	t.mu.Unlock()
	if again {
		return
	}
	known, panicked := status != statusUnknown, status == statusPanicked
	if panicked {
		status = http.StatusInternalServerError
	}

	var b batch
	for i := range t.charges {
		c := &t.charges[i]
		r, q := c.rule, c.quota
		if !c.counted {
			continue
		}
		reset := known && !panicked && !c.partial && r.ResetOn != nil && r.ResetOn(status)
		refund := known && r.Refund != nil && r.Refund(status)
		t.mu.Lock()
		c.refunded = reset || refund && !c.settled
		cost := c.cost
		t.mu.Unlock()
		switch {
		case reset:
			b.addResets(&c.claim, c.key)
		case c.refunded && cost > 0:
			b.addOp(&c.claim, q.counter, c.key, strategy.Op{Verb: strategy.Refund, Cost: cost, Receipt: c.receipt})
		case !c.refunded && cost > 0 && q.kept != nil:
			b.addOp(&c.claim, q.kept, c.key, strategy.Op{Verb: strategy.Charge, Cost: cost})
		}
	}
	t.limiter.finish(&b)
	t.limiter.strike(&b)
}
