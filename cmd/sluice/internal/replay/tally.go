package replay

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sluice/sluice/core"
)

// alwaysMeasured is how many of the most refused clients are added to a sample,
// which would otherwise miss a flood or count it many times.
const alwaysMeasured = 1000

// A tally adds up one rule's decisions.
type tally struct {
	rule  core.Rule
	index int // among the run's tallies
	Figures
	notes []string
	// The demand and the needs belong to the stage that measures, until that has finished.
	demand    *demand
	clients   census[*need]
	unlimited bool
	refused   ranking
}

func newTally(rule core.Rule, all []core.Rule, index int, b budget) *tally {
	return &tally{
		rule: rule, index: index, demand: newDemand(&rule, all, b.meters), unlimited: rule.Limit == core.Unlimited(),
		clients: newCensus[*need](b.clients), refused: newRanking(b.clients),
	}
}

// add counts the rule's decision on the request that the run is deciding.
func (t *tally) add(d *core.Decision, r *run) {
	t.Matched++
	if d.Admitted && d.Waited > 0 {
		t.Delayed++
	}
	if !d.Allowed {
		t.Refused++
	}
	if d.Key == (core.KeyDigest{}) { // no limit applies, or there is no client
		return
	}
	client := binary.LittleEndian.Uint64(d.Key[:])
	r.request.charges = append(r.request.charges, charge{t.index, client})
	var n *need
	if t.clients.samples(client) {
		if n = t.clients.values[client]; n == nil {
			n = &need{client: client, name: d.Client()}
			t.clients.add(client, n)
			t.agreeOnSample()
		}
	}
	if !d.Allowed {
		t.refused.add(client, d)
	}
	if t.hasOwnLimit(d.Request.Plan) {
		u := r.use
		u.demand, u.need, u.client = t.demand, n, client
		r.measuring.put(&u, len(u.path)+len(u.agent))
	}
}

func (t *tally) hasOwnLimit(plan string) bool {
	_, planned := t.rule.Plans[plan]
	return !planned && !t.unlimited
}

// agreeOnSample gives the census and the demand the smaller of their samples.
func (t *tally) agreeOnSample() {
	wanted := t.demand.halvings.Load()
	for t.clients.halvings < int(wanted) {
		t.clients.halve()
	}
	if t.clients.halvings > int(wanted) {
		t.demand.halvings.CompareAndSwap(wanted, int32(t.clients.halvings))
	}
}

// finish completes the figures, with top clients in each list, and the notes on them.
func (t *tally) finish(r *run, top int) {
	t.notes = append(r.evidence.assumptions(&t.rule), r.seen.notes(&t.rule)...)
	t.agreeOnSample()
	t.Clients, t.ClientsRefused = t.clients.count(), t.refused.all.count()
	if t.Estimated = t.clients.halvings > 0; t.Estimated {
		t.Clients = max(t.Clients, t.ClientsRefused)
		t.notes = append(t.notes, "it has too many clients to follow each, so the figures on clients and on other limits are estimates")
	}
	t.MostRefused, t.Outliers, t.JustOver, t.Candidates = t.refused.top(top), []Outlier{}, []Outlier{}, []Candidate{}
	d := t.demand
	switch {
	case t.Matched == 0:
		t.notes = append(t.notes, "it matches no request; check its routes against the log's paths and methods")
	case t.rule.Refund != nil && t.rule.Refund(http.StatusOK) && d.uses > 0 && (d.failed == 0 || 100*d.kept <= d.uses):
		t.notes = append(t.notes, "hardly any request has a status of failure; if a failed login answers 200 it is refunded, so call core.Outcome for it")
	}
	p := t.population(r)
	if len(p) == 0 {
		return
	}
	if err := r.compare(t, p, t.suggest(p, top)); err != nil {
		t.Candidates = t.Candidates[:0]
		t.notes = append(t.notes, fmt.Sprintf("no other limit could be tried: %v; set TMPDIR to a folder with room", err))
	}
}

// population returns the sampled clients, with the most refused ones if the sample is not everyone.
func (t *tally) population(r *run) population {
	for _, n := range t.demand.active {
		t.demand.endVisit(n)
	}
	needs := t.clients.values
	for _, n := range needs {
		n.weight, n.meter = 1<<t.clients.halvings, nil
	}
	t.clients.values, t.demand.active = nil, nil // to make room for the trials
	if t.Estimated {
		maps.Copy(needs, t.measureMostRefused(r))
	}
	p := population(slices.DeleteFunc(slices.Collect(maps.Values(needs)), func(n *need) bool { return n.uses == 0 }))
	p.sort()
	return p
}

// measureMostRefused finds the needs of the most refused clients from the run's history.
func (t *tally) measureMostRefused(r *run) map[uint64]*need {
	needs := map[uint64]*need{}
	for _, client := range t.refused.first(alwaysMeasured) {
		needs[client] = &need{name: t.refused.offenders[client].Client, client: client, weight: 1}
	}
	err := r.history.each(func(req *request) {
		if client, matches := req.clientOf(t.index); matches && needs[client] != nil && t.hasOwnLimit(r.plans[req.plan]) {
			t.demand.raise(needs[client], &use{now: req.now, status: req.status})
		}
	})
	if err != nil { // A trial reports the error.
		return nil
	}
	return needs
}
