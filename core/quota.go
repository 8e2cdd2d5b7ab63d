package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/header"
	"github.com/sluice/sluice/core/store"
)

// A quota is one limit of one rule, made ready for the store.
type quota struct {
	Limit
	counter *store.Counter
	// kept counts the charges that were not refunded, in a rule with Refund and
	// Ban. counter cannot start the ban: it also holds requests still in flight.
	kept *store.Counter
	// local is set if it is counted in this process.
	local bool
	// plain is set if nothing follows from allowing a request: no wait, ticket or report.
	plain  bool
	policy header.Policy
}

func newQuota(r *Rule, l Limit) *quota {
	p := l.parameters()
	p.Ban, p.BanMax = r.Ban.Microseconds(), cmp.Or(r.BanMax, r.Ban).Microseconds()
	p.BanOnRefusal = r.Ban > 0 && r.Refund == nil

	role, window := "", l.window
	switch {
	case l.has(withUpload):
		role = "upload"
	case l.form == &bandwidth:
		role = "download"
	case l.period == Month:
		window = 0 // it has no one length
	}
	q := &quota{
		Limit:   l,
		counter: store.NewCounter(r.Name, role, p),
		local:   r.Local || l.form == &unlimited,
		policy:  header.NewPolicy(r.Name, l.n, p.Capacity, window),
	}
	q.plain = q.isRate() && l.form != &leakyBucket && r.Wait == 0 && !r.Shadow && !r.Settle && r.Refund == nil && r.ResetOn == nil
	if r.Ban > 0 && r.Refund != nil {
		q.kept = store.NewCounter(r.Name, "kept", p)
	}
	return q
}

func (q *quota) isSlot() bool { return q.form == &concurrency }

// isRate reports whether the quota is so much for requests in so long.
func (q *quota) isRate() bool {
	return q.form != &concurrency && q.form != &bandwidth && q.form != &unlimited
}

// maxCachedQuotas bounds what a rule remembers of its LimitFor's answers.
const maxCachedQuotas = 1024

// quotas holds a rule's quotas.
type quotas struct {
	base   *quota
	exempt *quota // for a client on the allow list
	plans  map[string]*quota
	// distinct has one of base and plans for each counter that keeps anything.
	distinct []*quota

	cache  sync.Map // Limit to *quota
	cached atomic.Int32
}

func (qs *quotas) init(r *Rule) {
	qs.base, qs.exempt, qs.plans = newQuota(r, r.Limit), newQuota(r, Unlimited()), map[string]*quota{}
	qs.distinct = including(nil, qs.base)
	for _, plan := range slices.Sorted(maps.Keys(r.Plans)) {
		qs.plans[plan] = newQuota(r, r.Plans[plan])
		qs.distinct = including(qs.distinct, qs.plans[plan])
	}
}

// including returns list, with q if its counter is a new one.
func including(list []*quota, q *quota) []*quota {
	if q.form == &unlimited || slices.ContainsFunc(list, func(o *quota) bool { return o.counter.Name() == q.counter.Name() }) {
		return list
	}
	return append(slices.Clip(list), q)
}

// quotaFor returns the rule's quota for req.
func (r *rule) quotaFor(req *Request, log *logger) *quota {
	if r.LimitFor != nil {
		if limit := r.LimitFor(req); limit != (Limit{}) {
			q, err := r.quotaOf(limit)
			if err == nil {
				return q
			}
			log.invalidLimit(r, err)
		}
	}
	if len(r.Plans) > 0 {
		if q := r.quotas.plans[req.Plan]; q != nil {
			return q
		} else if req.Plan != "" {
			log.unknownPlan(r, req.Plan)
		}
	}
	return r.quotas.base
}

func (r *rule) quotaOf(limit Limit) (*quota, error) {
	qs := &r.quotas
	if q, ok := qs.cache.Load(limit); ok {
		return q.(*quota), nil
	}
	if err := r.checkLimit(limit); err != nil {
		return nil, err
	}
	q := newQuota(&r.Rule, limit)
	if qs.cached.Load() < maxCachedQuotas {
		qs.cached.Add(1)
		qs.cache.Store(limit, q)
	}
	return q, nil
}
