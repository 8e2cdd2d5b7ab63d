// Package replay runs logged requests through a policy's real gate, on the
// log's own clock, and adds up what each rule decides.
package replay

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
	"github.com/sluice/sluice/core/store/memstore"
)

// statusDisconnected is what nginx logs when the client leaves before the answer.
const statusDisconnected = 499

// Config configures a replay.
type Config struct {
	// Disorder is how far out of order a log's lines may be.
	Disorder time.Duration
	// Routes lists the service's routes, for rules that count by route or parameter.
	Routes []string
	// Top is how many clients each list has.
	Top int
	// Memory caps the counters, the lines that are reordered and the figures
	// on clients together. The default is 1 GiB.
	Memory int64
	// Zone is that of the result's times. The default is UTC.
	Zone *time.Location

	clients int // in place of the budget's
}

// A run is one replay.
type run struct {
	gate      *core.Gate
	store     *memstore.Store
	evidence  evidence
	builder   *builder
	tallies   map[string]*tally
	byIndex   []*tally
	history   history
	plans     []string // "", and those that any rule has
	measuring *stage[use]
	budget    budget
	denied    ranking
	seed      maphash.Seed // of its digests
	timelines timelines
	result    Result

	first, now int64 // the log's clock, in Unix microseconds
	// These are about the request that is being decided.
	request request
	use     use
	delayed bool
	seen    seen
}

// Run replays logs, which must have been made with skips and the policy's [Needs].
func Run(doc *policy.Document, logs []*accesslog.Log, skips *accesslog.Skips, config Config) (*Result, error) {
	zone := cmp.Or(config.Zone, time.UTC)
	r := &run{plans: []string{""}, tallies: map[string]*tally{}, timelines: newTimelines(zone), result: Result{Rules: []RuleResult{}}}
	r.budget = newBudget(config.Memory, len(doc.Rules))
	r.budget.clients = cmp.Or(config.clients, r.budget.clients)
	r.denied, r.seed = newRanking(r.budget.clients), maphash.MakeSeed()
	defer r.history.close()
	if err := r.prepare(doc, logs, config); err != nil {
		return nil, err
	}
	// Reading, deciding and measuring take about as long as each other.
	deciding := startStage(func(entries []accesslog.Entry) {
		for i := range entries {
			r.enter(&entries[i])
		}
	})
	r.measuring = startStage(measureAll)
	reordering := accesslog.Reordering{Span: config.Disorder, MaxBytes: r.budget.lines}
	span, err := accesslog.Merge(logs, reordering, func(e *accesslog.Entry) { deciding.put(e, e.Size()) })
	deciding.finish()
	r.measuring.finish()
	if err != nil {
		return nil, err
	}

	result := &r.result
	result.Skipped, result.Skips = skips.Lines(), append(accesslog.Skips{}, *skips...)
	result.Formats = accesslog.Formats(logs...)
	result.Warnings = r.warnings(doc, logs, span, config.Disorder)
	r.gate, r.store = nil, nil // to make room for the trials
	for _, t := range r.byIndex {
		t.finish(r, config.Top)
	}
	for i := range result.Rules {
		if rule := &result.Rules[i]; rule.Judged {
			t := r.tallies[rule.Name]
			rule.Notes, rule.Figures = append(rule.Notes, t.notes...), new(t.Figures)
		}
	}
	for _, l := range logs {
		result.Logs = append(result.Logs, l.Name)
	}
	result.From, result.To = time.UnixMicro(r.first).In(zone), time.UnixMicro(r.now).In(zone)
	result.ClientsDenied, result.MostDenied, result.Timeline = r.denied.all.count(), r.denied.top(config.Top), r.timelines.finish()
	return result, nil
}

// prepare makes a gate of the rules that the logs can judge.
func (r *run) prepare(doc *policy.Document, logs []*accesslog.Log, config Config) error {
	routes := config.Routes
	if len(routes) == 0 {
		routes = patterns(doc.Policy.Rules)
	}
	router, err := newRouter(routes)
	if err != nil {
		return err
	}
	r.evidence = evidence{slices.DeleteFunc(slices.Clone(logs), (*accesslog.Log).Empty), router, len(config.Routes) == 0}

	judged := doc.Policy
	judged.Rules = []core.Rule{}
	for i, rule := range doc.Policy.Rules {
		summary := &doc.Rules[i]
		result := RuleResult{Name: rule.Name, Description: summary.Text(), Shadow: rule.Shadow, Notes: r.evidence.obstacles(&rule, summary)}
		if result.Judged = len(result.Notes) == 0; result.Judged {
			result.Notes = []string{}
			judged.Rules = append(judged.Rules, rule)
			if r.tallies[rule.Name] == nil {
				r.tallies[rule.Name] = newTally(rule, doc.Policy.Rules, len(r.byIndex), r.budget)
				r.byIndex, r.plans = append(r.byIndex, r.tallies[rule.Name]), slices.AppendSeq(r.plans, maps.Keys(rule.Plans))
			} else {
				result.Notes = append(result.Notes, "it shares its counter, and so its figures, with the earlier rule of this name")
			}
		}
		r.result.Rules = append(r.result.Rules, result)
	}
	if !slices.ContainsFunc(judged.Rules, needsRouter) {
		router = nil
	}
	if r.builder, err = newBuilder(doc, router); err != nil {
		return err
	}

	r.store = memstore.New(memstore.Config{MaxBytes: r.budget.counters, Now: func() time.Time { return time.UnixMicro(r.now) }})
	settings := doc.Limiter
	settings.Store, settings.Observe, settings.Logger = r.store, r.observe, slog.New(slog.DiscardHandler)
	// A turn is booked before the wait, so the clock need not move for it.
	settings.Sleep = func(context.Context, time.Duration) { r.delayed = true }
	limiter, err := core.New(settings)
	if err != nil {
		return err
	}
	if r.gate, err = limiter.Gate(); err != nil {
		return err
	}
	return r.gate.Update(judged)
}

// CheckRoute returns what is wrong with a pattern for [Config.Routes].
func CheckRoute(pattern string) error {
	_, err := newRouter([]string{pattern})
	if ruleErr, ok := errors.AsType[*core.RuleError](err); ok {
		return ruleErr.Err
	}
	return err
}

func (r *run) enter(e *accesslog.Entry) {
	r.first, r.now = cmp.Or(r.first, e.Time), e.Time
	status := e.Status
	if status == statusDisconnected {
		status = 0
	}
	built := r.builder.build(e)
	r.request = request{now: r.now, status: status, plan: max(slices.Index(r.plans, built.Plan), 0), charges: r.request.charges[:0]}
	r.use, r.delayed = use{now: r.now, status: status, path: built.HTTP.URL.Path, agent: r.builder.agent, isGet: e.Method == http.MethodGet}, false
	r.seen.add(e)
	r.checkClient(e, built)
	pass, _ := r.gate.Enter(context.Background(), built) // that context never ends
	pass.Done(status)
	r.history.add(&r.request)

	r.result.Requests++
	step := r.timelines.at(r.now)
	if pass.Allowed {
		step.Allowed++
	} else {
		step.Refused++
		r.result.Refused++
	}
	switch pass.Reason {
	case core.ReasonDenied:
		r.result.Denied++
	case core.ReasonNoClient:
		r.seen.noClient++
	}
	if r.delayed {
		r.result.Delayed++
	}
}

type deniedClient struct {
	ip   netip.Addr
	user string
}

func (r *run) observe(d core.Decision) {
	if d.Reason == core.ReasonDenied {
		r.denied.add(maphash.Comparable(r.seed, deniedClient{d.Request.IP, d.Request.User}), &d)
	}
	// A timeout goes by the real clock, so it would only say that this process was held up.
	if t := r.tallies[d.Rule]; t != nil && d.Reason != core.ReasonTimeout {
		t.add(&d, r)
	}
}
