package core

import (
	"context"
	"math"
	"runtime/debug"
	"slices"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// addCharge puts what the claim has spent on the bill.
func addCharge(bill *charges.Bill, from *caller, c *check, claim *quota.Claim) {
	bill.Add(&c.quota.Account, &claim.Item, c.key.State == keypart.Whole, claim.Reserved)
	if c.isReported() || claim.Pending != nil {
		s := newStatement(from, c)
		s.key = slices.Clone(s.key)
		bill.Listen(&s, claim.Pending)
	}
}

// warnOfSpends warns of the costs that are final as soon as they are spent.
func warnOfSpends(from *caller, out *outcome) {
	for i := range out.checks {
		c, claim := &out.checks[i], &out.batch.Claims[i]
		if c.quota.Account.Thresholds == nil || claim.Pending != nil {
			continue
		}
		reading := charges.Reading{Main: &claim.Item}
		if claim.Result.Spent { // A shadow rule may have refused.
			reading.Added = c.cost
		}
		s := newStatement(from, c)
		s.warn(reading)
	}
}

// billRefusal accounts for a refused request. A request that has timed out in a queue keeps its
// charges. A request that is over its limit may be the first to find a warning due, if the store was
// failing when the key crossed the threshold.
func billRefusal(from *caller, out *outcome) {
	for i := range out.checks {
		c, claim := &out.checks[i], &out.batch.Claims[i]
		if !claim.Result.Spent { // An outbound call gives its rates back while it queues.
			claim.Reserved.Release()
		}
		switch result := &claim.Result; {
		case out.verdict.Reason == quota.TimedOut && result.Spent && c.quota.IsRate():
			bill := charges.NewBill(from.limiter.counters)
			addCharge(bill, from, c, claim)
			bill.Keep()
		case c.quota.Account.Thresholds == nil || result.Verdict != strategy.Refused && result.Verdict != strategy.Banned:
		case claim.Pending != nil || !c.quota.IsOpen():
			s := newStatement(from, c)
			s.warn(charges.Reading{Main: &claim.Item, Pending: claim.Pending})
		}
	}
}

// A statement is a [charges.Listener] that passes one charge to OnCharge and OnWarn.
type statement struct {
	limiter    *Limiter
	rule       *rule
	quota      *quota.Quota
	ctx        context.Context
	key        []byte
	keyless    bool
	user, plan string
}

func newStatement(from *caller, c *check) statement {
	return statement{from.limiter, c.rule, c.quota, from.ctx, c.key.Bytes, c.key.State == keypart.Absent, from.request.User, from.request.Plan}
}

func (s *statement) Closed(c charges.Closing) {
	if r, spend := s.rule, c.Spend; s.quota.Account.Reported {
		charge := Charge{
			Rule: r.Name, Client: r.key.Label(s.key), Parts: r.key.Values(s.key), Key: KeyDigest(spend.Key), User: s.user, Plan: s.plan,
			Cost: c.Cost, Uncounted: spend.Uncounted || s.quota.IsUnlimited(), Shadow: r.Shadow,
			Used: c.Used, Capacity: spend.Counter.Limit.Capacity, Limit: Limit{s.quota.Terms}, Time: c.At, Status: c.Status,
		}
		if s.quota.IsUnlimited() {
			charge.Capacity = math.MaxInt64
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
