package core

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/admit"
	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/internal/work"
	"github.com/sluice/sluice/core/store"
)

// An origin says where a request comes from. The request's entry point sets it.
type origin struct {
	policy *compiledPolicy
	rules  *ruleSet // These are the policy's rules that may apply.
	view   quota.View
	host   string              // An outbound call's host stands in for the IP.
	outer  nested.Outer        // The request is inside these gates already.
	writer http.ResponseWriter // The writer is nil outside Serve.
}

// A caller is one request, with its context and its limiter.
type caller struct {
	limiter *Limiter
	ctx     context.Context
	request Request
}

// An outcome is what has been decided about one request.
type outcome struct {
	resolution
	batch admit.Batch // The batch has a claim for each check, in the same order.
	work  *work.Work  // The work is nil if there is nothing to finish.

	waited time.Duration
	// pausedBy is the rule whose pause the request has waited out, or nil.
	pausedBy *ruleState
}

// A verdict is a refusal. The zero verdict allows the request.
type verdict struct {
	quota.Verdict
	// check is the check that refuses. It is nil for a deny list, or if the context has ended.
	check *check
}

// A scratch is the memory of one decision. It is pooled, so nothing may point into it once the entry
// point has finished with the outcome.
type scratch struct {
	resolver
	outcome outcome
	budget  quota.Budget
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// newScratch returns memory for a request to the gate. The entry point must set the request, adjust
// the origin, call decide, and then call release.
func newScratch(ctx context.Context, g *Gate) *scratch {
	s := scratches.Get().(*scratch)
	s.limiter = g.limiter
	s.ctx = ctx
	s.origin.policy = g.policy.Load()
	s.origin.rules = &s.origin.policy.all
	return s
}

func (s *scratch) release() {
	s.resolver.reset()
	s.budget = quota.Budget{}
	s.outcome.work = nil
	s.outcome.waited = 0
	s.outcome.pausedBy = nil
	s.outcome.resolution = resolution{}
	scratches.Put(s)
}

// decide is the one way in which a request is decided.
func (s *scratch) decide() *outcome {
	out, pipeline := &s.outcome, s.limiter.pipeline
	if err := s.ctx.Err(); err != nil && (err != context.Canceled || !s.mayHalfClose()) {
		out.batch.Reset(0)
		out.verdict.Verdict = quota.Cancel(err)
		return out
	}
	budget := &s.budget
	budget.Context = s.ctx
	for {
		lag := s.limiter.overrides.Refresh(s.ctx)
		s.resolve(&out.resolution)
		if !out.verdict.Allows() {
			out.batch.Reset(0)
			if early := s.body.refusal; early != nil {
				out = early
			}
			break
		}
		claim(&out.batch, out.checks)
		budget.Deadline = s.deadline(out.timed)
		ctx, cancel := s.spendContext(lag)
		v := pipeline.Spend(ctx, &out.batch, budget)
		cancel()
		if v.Allows() && out.batch.Needs&quota.NeedsWait != 0 {
			v = pipeline.Wait(&out.batch, budget, s.requote)
		}
		if v.Allows() {
			break
		}
		if v.Reason != quota.TimedOut { // A request that times out keeps its charges, as it would in its handler.
			pipeline.RollBack(&out.batch)
			giveBackPriorCharges(out.alreadyCharged)
		}
		refuser := v.Claim
		if admit.MaySitOut(refuser, budget) {
			v = pipeline.SitOut(refuser, budget)
		}
		if !v.Allows() {
			out.refuse(&v)
			break
		}
		out.pausedBy = out.checks[refuser.Index].rule.state
	}
	s.request.reader = nil // An observer that reads the body can no longer refuse the request.
	out.waited = budget.Waited
	if out.verdict.Allows() {
		s.hold(out, budget)
	}
	if !out.verdict.Allows() || out.batch.Needs&quota.NeedsReport != 0 || out.uncounted != nil || s.limiter.observers.Load() != nil {
		report(&s.caller, out)
	}
	return out
}

// claim fills the batch with a claim for each check.
func claim(batch *admit.Batch, checks []check) {
	batch.Reset(len(checks))
	for i := range checks {
		c := &checks[i]
		added := batch.Add(c.quota, (*store.Digest)(&c.key.Digest), c.cost)
		if c.quota.Needs&(quota.NeedsRank|quota.NeedsRoute) != 0 {
			added.Rank, added.Route = c.rank, c.route
		}
		if c.overridden {
			added.BanCheck = c.rule.quotas.Base.Account.BanCheck(&added.Item)
		}
	}
}

// refuse records a refusal of the outcome's batch.
func (out *outcome) refuse(v *quota.Verdict) {
	out.verdict.Verdict, out.verdict.check = *v, nil
	switch {
	case v.Claim != nil:
		out.verdict.check = &out.checks[v.Claim.Index]
	case v.Reason == quota.TimedOut:
		out.verdict.check = out.timed
	}
}

// spendContext returns the context under which the batch is applied. lag is how much of
// the store's timeout the request has used already.
func (s *scratch) spendContext(lag time.Duration) (context.Context, context.CancelFunc) {
	if !s.limiter.counters.HasShared() {
		return s.ctx, func() {}
	}
	ctx, cancel := s.storeContext()
	if lag > 0 {
		ctx = remote.WithSince(ctx, time.Now().Add(-lag))
	}
	return ctx, cancel
}

// hold gives an allowed request its work, if it has anything to finish.
func (s *scratch) hold(out *outcome, budget *quota.Budget) {
	const holds = quota.NeedsHold | quota.NeedsBill | quota.NeedsWarning
	needs := out.batch.Needs
	if needs&holds == 0 && out.timed == nil && out.alreadyCharged == nil && s.body.hold == nil {
		return
	}
	w := func() *work.Work {
		if out.work == nil {
			out.work = work.New(s.limiter.counters, budget.Deadline)
		}
		return out.work
	}
	if needs&quota.NeedsHold != 0 {
		out.batch.Hold(budget, w())
	}
	for i := range out.checks {
		if c, claim := &out.checks[i], &out.batch.Claims[i]; c.quota.IsOpen() || c.isReported() || claim.Pending != nil {
			addCharge(w().Bill(), &s.caller, c, claim)
		}
	}
	for i := range out.alreadyCharged {
		if c := &out.alreadyCharged[i]; c.quota.IsOpen() {
			w().Bill().AddAlreadyCharged(charges.FromContext(s.ctx), c.rule.Name, c.key.Digest)
		}
	}
	if out.timed != nil {
		w().SetTimeout(newTimeout(&s.caller, out))
	}
	if hold := s.body.takeHold(); hold != nil {
		w().AtEnd(hold)
	}
	if needs&quota.NeedsWarning != 0 {
		warnOfSpends(&s.caller, out)
	}
}
