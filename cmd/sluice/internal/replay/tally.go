package replay

import (
	"encoding/binary"

	"github.com/sluice/sluice/core"
)

// alwaysMeasured is how many of the most refused clients are added to a sample,
// which would otherwise miss a flood or count it many times.
const alwaysMeasured = 1000

// A tally adds up one rule's decisions.
type tally struct {
	rule core.Rule
	Figures
	// The demand and the needs belong to the stage that measures, until that has finished.
	demand    *demand
	clients   census[*need]
	unlimited bool
	refused   ranking
}

func newTally(rule core.Rule, b budget) *tally {
	return &tally{
		rule: rule, demand: newDemand(&rule, b.meters), unlimited: rule.Limit == core.Unlimited(),
		clients: newCensus[*need](b.clients), refused: newRanking(b.clients),
	}
}

// add counts the rule's decision on a request that was logged with status.
func (t *tally) add(d *core.Decision, now int64, status int, measuring *stage[use]) {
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
	if _, planned := t.rule.Plans[d.Request.Plan]; !planned && !t.unlimited {
		measuring.put(&use{t.demand, n, client, now, status}, 0)
	}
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

// finish completes the figures, with top clients in each list, and returns notes on them.
func (t *tally) finish(top int, counterBytes int64) (notes []string) {
	t.agreeOnSample()
	t.Clients, t.ClientsRefused = t.clients.count(), t.refused.all.count()
	if t.Estimated = t.clients.halvings > 0; t.Estimated {
		t.Clients = max(t.Clients, t.ClientsRefused)
		notes = append(notes, "it has too many clients to follow each, so the figures on clients and on other limits are estimates")
	}
	t.MostRefused, t.Outliers, t.Candidates = t.refused.top(top), []Outlier{}, []Candidate{}
	return append(notes, t.suggest(t.population(), top, counterBytes)...)
}

func (t *tally) population() (p population) {
	certain := map[uint64]*need{}
	if t.Estimated {
		for _, client := range t.refused.first(alwaysMeasured) {
			certain[client] = &need{name: t.refused.offenders[client].Client}
		}
		if t.demand.remeasure(certain) != nil { // a trial reports the error
			clear(certain)
		}
	}
	p = make(population, 0, len(certain)+len(t.clients.values))
	for client, n := range certain {
		if n.uses > 0 {
			p = append(p, member{client, n.name, n.peak, n.uses, 1})
		}
	}
	for client, n := range t.clients.values {
		if n.uses > 0 && certain[client] == nil {
			p = append(p, member{client, n.name, n.peak, n.uses, 1 << t.clients.halvings})
		}
	}
	t.clients.values, t.demand.active = nil, nil // to make room for the trials
	p.sort()
	return p
}
