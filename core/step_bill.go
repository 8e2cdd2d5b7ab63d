package core

import (
	"context"
	"runtime/debug"
	"slices"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// These steps tell OnCharge and OnWarn what a key has really used.

func (r *rule) warns() bool { return len(r.WarnAt) > 0 }

// needsBill reports whether a charge under the rule may have to be kept until its work ends.
func (r *rule) needsBill() bool { return r.reported || r.warns() || mayHave((*quota.Quota).IsOpen)(r) }

// isReported reports whether OnCharge hears of the item.
func (it *item) isReported() bool {
	return it.rule.reported && !it.exempt && (it.quota.IsRate() || it.quota.IsUnlimited())
}

// priceUnlimited gives OnCharge a cost that no limit needs, and that therefore cannot refuse.
func (a *admission) priceUnlimited(it *item) {
	if it.isReported() {
		it.Cost = 1
		if it.rule.Cost != nil {
			it.Cost = min(max(it.rule.Cost(&a.req), 0), strategy.MaxCount)
		}
	}
}

// planWarnings keeps a cost that may yet be given back from counting towards a warning.
func (a *admission) planWarnings() {
	mayWait := false
	for i := range a.items {
		mayWait = mayWait || a.items[i].mayQueue || a.items[i].quota.Delays()
	}
	for i := range a.items {
		it := &a.items[i]
		if t := it.quota.Account.Thresholds; t != nil && (mayWait || it.quota.IsOpen()) {
			it.pending = t.Pending(&it.Item)
			a.batch.Items = append(a.batch.Items, it.pending)
		}
	}
}

// warnOfSpends warns of the costs that are final as soon as they are spent.
func (a *admission) warnOfSpends() {
	for i := range a.items {
		if it := &a.items[i]; it.quota.Account.Thresholds != nil && it.pending == nil {
			reading := charges.Reading{Main: &it.Item}
			if it.Result.Spent { // a shadow rule may have refused
				reading.Added = it.Cost
			}
			a.warn(it, reading)
		}
	}
}

// billRefusal accounts for a refused request. One that has timed out in a queue keeps
// its charges. One that is over its limit may be the first to find a warning due,
// if the store was failing when the key crossed the threshold.
func (a *admission) billRefusal() {
	for i := range a.items {
		switch it := &a.items[i]; {
		case !it.rule.reported && !it.rule.warns():
		case a.pass.Reason == ReasonTimeout && it.Result.Spent && it.quota.IsRate():
			bill := charges.NewBill(a.limiter.counters)
			a.addCharge(bill, it)
			bill.Keep()
		case it.Result.Verdict != strategy.Refused && it.Result.Verdict != strategy.Banned:
		case it.quota.Account.Thresholds != nil && (it.pending != nil || !it.quota.IsOpen()):
			a.warn(it, charges.Reading{Main: &it.Item, Pending: it.pending})
		}
	}
}

func (a *admission) addCharge(bill *charges.Bill, it *item) {
	bill.Add(&it.quota.Account, &it.Item, it.keyState == keypart.Whole, it.reserved)
	if it.isReported() || it.pending != nil {
		s := a.statement(it)
		s.key = slices.Clone(s.key)
		bill.Listen(&s, it.pending)
	}
}

func (a *admission) warn(it *item, reading charges.Reading) {
	s := a.statement(it)
	s.warn(reading)
}

// A statement is a [charges.Listener]: whose charge it is, and whom to tell.
type statement struct {
	limiter    *Limiter
	rule       *rule
	quota      *quota.Quota
	ctx        context.Context
	key        []byte
	keyless    bool
	user, plan string
}

func (a *admission) statement(it *item) statement {
	return statement{a.limiter, it.rule, it.quota, a.ctx, a.key(it), it.keyState == keypart.Absent, a.req.User, a.req.Plan}
}

func (s *statement) Closed(c charges.Closing) {
	if r, spend := s.rule, c.Spend; r.reported {
		charge := Charge{
			Rule: r.Name, Client: r.key.Label(s.key), Parts: r.key.Values(s.key), Key: KeyDigest(spend.Key), User: s.user, Plan: s.plan,
			Cost: c.Cost, Uncounted: spend.Uncounted || s.quota.IsUnlimited(), Shadow: r.Shadow,
			Limit: Limit{s.quota.Terms}, Time: c.At, Status: c.Status,
		}
		if s.keyless {
			charge.Client = "unknown"
		}
		s.call("OnCharge", func(ctx context.Context) { s.limiter.config.OnCharge(ctx, charge) })
	}
	if c.Reading.Main != nil {
		s.warn(c.Reading)
	}
}

func (s *statement) warn(reading charges.Reading) {
	r, l := s.rule, s.limiter
	for _, crossed := range r.state.claims.Crossed(l.counters, s.quota.Account.Thresholds, reading) {
		w := Warning{
			Rule: r.Name, Client: r.key.Label(s.key), Parts: r.key.Values(s.key), Key: KeyDigest(reading.Main.Key), User: s.user, Plan: s.plan,
			Threshold: crossed.Share, Used: crossed.Kept, Capacity: reading.Main.Counter.Limit.Capacity, Shadow: r.Shadow,
			Limit: Limit{s.quota.Terms}, Until: crossed.Until,
		}
		if l.config.OnWarn != nil {
			s.call("OnWarn", func(ctx context.Context) { l.config.OnWarn(ctx, w) })
		} else if skipped, ok := r.state.warnings.Take(diag.Period, maxThresholds); ok {
			l.Logger().InfoContext(s.ctx, "sluice: a key has reached a threshold",
				"rule", w.Rule, "client", w.Client, "threshold", w.Threshold, "used", w.Used, "capacity", w.Capacity, "skipped", skipped)
		}
	}
}

// call runs one of the user's hooks. A client that leaves must not cancel the writing
// of its bill, and a panic must not cost the other rules their charges.
func (s *statement) call(name string, hook func(context.Context)) {
	defer func() {
		if cause := recover(); cause != nil {
			if skipped, ok := s.rule.state.panics.Take(diag.Period, 1); ok {
				s.limiter.Logger().Error("sluice: panic in "+name, "rule", s.rule.Name, "panic", cause, "skipped", skipped, "stack", string(debug.Stack()))
			}
		}
	}()
	hook(context.WithoutCancel(s.ctx))
}
