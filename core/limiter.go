package core

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/access"
	"github.com/sluice/sluice/core/internal/adminlink"
	"github.com/sluice/sluice/core/internal/admit"
	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/overrides"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A Limiter identifies clients and keeps their counts for any number of gates.
// A service usually has one. It is safe for concurrent use, and has nothing to close.
type Limiter struct {
	adminHandle

	config  Config
	clients clientip.Resolver
	lists   access.Lists
	log     diag.Log
	denials diag.Sampler // This samples the refusals by a deny list.

	rpcPanics diag.Sampler

	counters  *counters.Set
	overrides *overrides.Table
	pipeline  *admit.Pipeline
	marks     *nested.Marks
	bodies    *body.Budget

	observers atomic.Pointer[[]*observer] // This is nil while there are no observers.

	mu    sync.Mutex // mu guards gates, and changes to observers.
	gates []*Gate

	updating sync.Mutex // updating is held while a gate's rules change, and guards states.
	states   map[string]*ruleState
}

type adminHandle = adminlink.Handle[Stats]

// New returns a limiter, or an error that names each invalid field of config.
func New(config Config) (*Limiter, error) {
	finder, err := clientip.New(config.TrustedProxies, config.ClientIPHeader, config.ProxyHops)
	if err != nil {
		err = fmt.Errorf("sluice: Config.TrustedProxies: %w", err)
	}
	lists, listErr := access.NewLists("sluice: Config.", config.Allow, config.Deny)
	if err := errors.Join(err, listErr, config.check()); err != nil {
		return nil, err
	}
	config.IPv6Prefix = cmp.Or(config.IPv6Prefix, defaultIPv6Prefix)
	config.MaxWaiters = cmp.Or(config.MaxWaiters, defaultMaxWaiters)
	config.MaxBody = min(config.MaxBody, strategy.MaxCount)

	log := diag.Log{To: config.Logger}
	set := counters.New(config.Store, log)
	l := &Limiter{
		config: config, clients: clientip.Resolver{Finder: finder, Log: log}, lists: lists, log: log,
		counters: set, pipeline: admit.New(set, config.MaxWaiters, config.Sleep), marks: new(nested.Marks),
		states:    map[string]*ruleState{},
		overrides: overrides.Of(set.Store(), log), bodies: body.NewBudget(cmp.Or(config.MaxBody, defaultMaxBody)),
	}
	link := adminlink.Link[Stats]{ID: rand.Text(), LastStats: func() Stats { return l.stats(false) }}
	if shared := remote.Of(config.Store); shared != nil {
		link.Fleet = shared.Fleet()
	}
	l.adminHandle = adminlink.NewHandle(link)
	if config.Observe != nil {
		l.Observe(config.Observe)
	}
	return l, nil
}

// Logger returns [Config.Logger], or its default, for an adapter or an exporter to log to.
func (l *Limiter) Logger() *slog.Logger { return l.log.Logger() }

// Identify returns r with IP, User and Plan filled in, as a gate would find them. It is for an adapter
// that asks about one client many times, as for a socket's events.
func (l *Limiter) Identify(r Request) Request {
	r.reader = nil
	l.identify(&r, true, true)
	return r
}

func (l *Limiter) identify(r *Request, user, plan bool) {
	if r.IP.IsValid() {
		r.IP = clientip.Canonical(r.IP)
	} else if r.HTTP != nil {
		r.IP = l.clients.Client(r.HTTP)
	}
	l.findUser(r, user, plan)
}

func (l *Limiter) findUser(r *Request, user, plan bool) {
	r.maxBody = l.config.MaxBody
	if user && r.User == "" && l.config.User != nil {
		r.User = l.config.User(r)
	}
	if plan && r.Plan == "" && l.config.Plan != nil {
		r.Plan = l.config.Plan(r)
	}
}

// Stats is a limiter's state at one moment, in this process.
type Stats struct {
	// Memory describes the counters in this process. Beside a shared store, these are the counters of
	// Local rules and the local copies that FailLocal falls back on.
	Memory store.Stats
	// Shared describes a store that is not in memory. It is nil if there is none.
	Shared *store.Stats
	// Rules has one entry for each name, in the order of mounting.
	Rules []RuleStats
	// FindsUsers says that [Config.User] is set. Without it, only a request that names its user has one.
	FindsUsers bool
}

// RuleStats is a rule in force, and its requests in this process.
type RuleStats struct {
	Rule    Rule
	Slots   int64 // Slots is how many slots are held.
	Waiting int64 // Waiting is how many requests wait for quota or a slot.
	// Adaptive is nil unless the rule's Limit is [Adaptive], or a request has had such a limit.
	Adaptive *AdaptiveStats
}

// AdaptiveStats is what an [Adaptive] limit has found, and what it has refused.
type AdaptiveStats struct {
	// Keys is how many keys have a limit of their own.
	Keys int
	// Limit is how many requests may be at work on Routes, over all those keys. A key
	// that is not shedding adds its [Limit.Max], or nothing. So 0 means that there is no limit.
	Limit int64
	// Baseline is the median latency when nothing queues, of the slowest route. It is 0
	// until a request has succeeded.
	Baseline time.Duration
	// Shedding says that the rule has found overload, and limits Routes. It has done so since Since.
	Shedding bool
	Since    time.Time
	// Cause is the evidence: "queueing" if latency has doubled and requests pile up, "leaving"
	// if most clients leave or time out, "latency" if it is over [Limit.Latency], or
	// "pushback" if another service rejects outbound calls.
	Cause string
	// Routes has up to 32 of the limited routes, such as "/search" or "POST /orders", or the
	// hosts of outbound calls. Requests with no route are "other".
	Routes []string
	// Shed counts the requests that were refused at each priority, or in shadow would
	// have been. It has the first 32 priorities to be refused, and ShedOther the rest.
	Shed      map[int]uint64
	ShedOther uint64
}

func statsOf(r *rule) RuleStats {
	stats := RuleStats{Rule: r.clone(), Slots: r.state.Slots.Load(), Waiting: r.state.Waiting.Load()}
	found := AdaptiveStats(r.state.adaptive.Stats(r.Limit.MaxInFlight()))
	if r.quotas.Base.IsAdaptive() || found.Keys > 0 && (r.LimitFor != nil || r.quotas.Has((*quota.Quota).IsAdaptive)) {
		stats.Adaptive = &found
	}
	return stats
}

// Stats returns the limiter's state.
func (l *Limiter) Stats() Stats { return l.stats(true) }

func (l *Limiter) stats(checkStore bool) Stats {
	stats := Stats{FindsUsers: l.config.User != nil}
	stats.Memory, stats.Shared = l.counters.Stats(checkStore)
	seen := map[*ruleState]bool{}
	for r := range l.rules {
		if !seen[r.state] {
			seen[r.state] = true
			stats.Rules = append(stats.Rules, statsOf(r))
		}
	}
	return stats
}

// RuleNames yields the name of each rule that is in force when the sequence is run, once for each gate
// that has the rule. It is for exporters: unlike [Limiter.Stats], it is cheap and does not visit the
// store.
func (l *Limiter) RuleNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		l.rules(func(r *rule, _ *compiledPolicy) bool { return yield(r.Name) })
	}
}

// rules yields the rules of every gate, each with the policy that holds it.
func (l *Limiter) rules(yield func(*rule, *compiledPolicy) bool) {
	l.mu.Lock()
	gates := l.gates
	l.mu.Unlock()
	for _, g := range gates {
		p := g.policy.Load()
		for _, r := range p.all.rules {
			if !yield(r, p) {
				return
			}
		}
	}
}
