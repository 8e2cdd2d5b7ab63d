package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	maxCount = strategy.MaxCount
	// maxWaitersPerKey keeps one client from taking all of Config.MaxWaiters,
	// where its rule sets no queue.
	maxWaitersPerKey = 1000
	// maxCachedLimits bounds what a rule remembers of its LimitFor's answers.
	maxCachedLimits = 1024
)

// A ruleLimit is one limit of one rule, with all that the steps need of the two
// worked out ahead. It does not change.
type ruleLimit struct {
	Limit
	unit    limits.Unit
	op      strategy.Op // what a request asks, before its cost is known
	account charges.Account
	policy  respond.Policy

	// These are how it acts on a request, and are all zero in a shadow rule.
	live  bool
	room  int // how many of a key's requests may wait
	queue slots.Queue
}

func (l *ruleLimit) isRate() bool      { return l.unit == limits.Requests }
func (l *ruleLimit) isSlot() bool      { return l.unit == limits.Slots }
func (l *ruleLimit) isUnlimited() bool { return l.unit == limits.Nothing }
func (l *ruleLimit) isOpen() bool      { return l.account.Open() }
func (l *ruleLimit) isShown() bool     { return l.live && l.isRate() }
func (l *ruleLimit) delays() bool      { return l.live && l.isRate() && l.op.Span > 0 }
func (l *ruleLimit) paces() bool       { return l.live && l.unit == limits.Bytes }

// mayHave returns a test for a rule that has such a limit, or may get one later.
func mayHave(such func(*ruleLimit) bool) func(*rule) bool {
	return func(r *rule) bool { return r.LimitFor != nil || slices.ContainsFunc(r.limits.fixed, such) }
}

// newLimit makes a valid limit ready. Its account's family is left to the caller.
func (r *rule) newLimit(limit Limit) *ruleLimit {
	t := limit.terms
	p := t.Parameters()
	p.Ban, p.BanMax = r.Ban.Microseconds(), cmp.Or(r.BanMax, r.Ban).Microseconds()
	p.BanOnRefusal = r.Ban > 0 && r.Refund == nil
	l := &ruleLimit{Limit: limit, unit: t.Strategy.Counts, op: firstOp(t, r.Wait), live: !r.Shadow}

	l.account = charges.Account{Name: r.Name, Settle: r.Settle, Refund: r.Refund, ResetOn: r.ResetOn}
	l.account.Main = store.NewCounter(r.Name, t.Role(), p)
	if r.Ban > 0 && r.Refund != nil {
		l.account.Kept = store.NewCounter(r.Name, "kept", p)
	}
	if l.live {
		l.room = roomFor(t, r.Wait)
	}
	if l.isSlot() {
		l.queue = slots.Queue{
			Capacity: slots.Fixed(l.account.Main), NewOrder: slots.ByArrival,
			Room: l.room, Drop: limit.DropsOldest(), Patience: r.Wait,
		}
	}
	if l.isShown() {
		window := t.Window
		if t.Period == limits.Month {
			window = 0 // it has no one length
		}
		l.policy = respond.NewPolicy(r.Name, t.Count, p.Capacity, window)
	}
	return l
}

// firstOp returns what a request asks of a limit at the gate.
func firstOp(t limits.Terms, wait time.Duration) strategy.Op {
	switch s := t.Strategy; {
	case s.Counts == limits.Slots:
		return strategy.Op{Cost: 1}
	case s.Counts == limits.Nothing:
		return strategy.Op{}
	case s.Counts == limits.Bytes: // they are paid for as they pass, so only a ban can refuse
		return strategy.Op{Span: strategy.MaxSpan}
	case s.Delays && wait == 0:
		return strategy.Op{Cost: 1, Span: strategy.MaxSpan}
	}
	return strategy.Op{Cost: 1, Span: wait.Microseconds()}
}

// roomFor returns how many of one key's requests may wait.
func roomFor(t limits.Terms, wait time.Duration) int {
	const most = 1 << 30
	switch {
	case t.Strategy.Delays:
		return int(min(t.QueueSize()+1, most)) // the store keeps the count
	case t.Has(limits.Queue):
		return int(min(t.Queue, most))
	case wait > 0:
		return maxWaitersPerKey
	}
	return 0
}

// ruleLimits holds a rule's limits.
type ruleLimits struct {
	base      *ruleLimit
	unlimited *ruleLimit // for a client on an allow list
	plans     map[string]*ruleLimit
	fixed     []*ruleLimit // base and plans

	cache  sync.Map // of LimitFor's answers, from Limit to *ruleLimit
	cached atomic.Int32
}

func (r *rule) prepareLimits() {
	ls := &r.limits
	ls.base, ls.unlimited, ls.plans = r.newLimit(r.Limit), r.newLimit(Unlimited()), map[string]*ruleLimit{}
	ls.fixed = []*ruleLimit{ls.base}
	for _, plan := range slices.Sorted(maps.Keys(r.Plans)) {
		ls.plans[plan] = r.newLimit(r.Plans[plan])
		ls.fixed = append(ls.fixed, ls.plans[plan])
	}
	var family []charges.Counters
	for _, l := range ls.fixed {
		family = including(family, l)
	}
	for _, l := range ls.fixed {
		l.account.Family = family
	}
}

// including returns family, with l's counters if they are new and keep anything.
func including(family []charges.Counters, l *ruleLimit) []charges.Counters {
	known := func(c charges.Counters) bool { return c.Main.Name() == l.account.Main.Name() }
	if l.isUnlimited() || slices.ContainsFunc(family, known) {
		return family
	}
	return append(slices.Clip(family), l.account.Counters)
}

// limitFor returns the rule's limit for req: that of LimitFor, Plans or Limit, in that order.
func (r *rule) limitFor(req *Request, log diag.Log) *ruleLimit {
	if r.LimitFor != nil {
		if limit := r.LimitFor(req); limit != (Limit{}) {
			l, err := r.lateLimit(limit)
			if err == nil {
				return l
			}
			r.warnOfLimit(err, log)
		}
	}
	if len(r.Plans) > 0 {
		if l := r.limits.plans[req.Plan]; l != nil {
			return l
		} else if req.Plan != "" {
			r.warnOfPlan(req.Plan, log)
		}
	}
	return r.limits.base
}

// lateLimit checks and makes ready a limit that was not known at set-up.
func (r *rule) lateLimit(limit Limit) (*ruleLimit, error) {
	ls := &r.limits
	if l, ok := ls.cache.Load(limit); ok {
		return l.(*ruleLimit), nil
	}
	if _, err := r.checkLimit(limit); err != nil {
		return nil, err
	}
	l := r.newLimit(limit)
	l.account.Family = including(ls.base.account.Family, l)
	if ls.cached.Load() < maxCachedLimits {
		ls.cached.Add(1)
		ls.cache.Store(limit, l)
	}
	return l, nil
}
