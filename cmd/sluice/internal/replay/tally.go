package replay

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/core"
)

// exactClients is how many clients of a rule are counted before they are sampled.
const exactClients = 250_000

// A tally adds up one rule's decisions.
type tally struct {
	rule core.Rule
	Figures
	demand    *demand // belongs to the stage that measures, until that has finished
	refused   census
	offenders map[uint64]Offender
}

func newTally(rule core.Rule, clients int) *tally {
	return &tally{rule: rule, demand: newDemand(&rule, clients), refused: newCensus(clients), offenders: map[uint64]Offender{}}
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
	if !d.Allowed {
		t.addRefusal(client, d)
	}
	rule := &t.rule
	_, planned := rule.Plans[d.Request.Plan]
	kept := rule.Refund == nil || status == 0 || !rule.Refund(status)
	measuring.put(&use{
		demand: t.demand, client: client, now: now, limited: !planned && rule.Limit != core.Unlimited(),
		kept: kept, strikes: kept && rule.Refund != nil && rule.Ban > 0,
	})
}

func (t *tally) addRefusal(client uint64, d *core.Decision) {
	o, known := t.offenders[client]
	if !known {
		if len(t.offenders) >= t.refused.size {
			t.forgetLesserOffenders()
		}
		t.refused.raise(client, 0)
		o.Client = d.Client()
	}
	o.Refused++
	t.offenders[client] = o
}

// forgetLesserOffenders keeps at most the half that have been refused most.
func (t *tally) forgetLesserOffenders() {
	counts := make([]int64, 0, len(t.offenders))
	for _, o := range t.offenders {
		counts = append(counts, o.Refused)
	}
	slices.Sort(counts)
	t.offenders = filter(t.offenders, func(_ uint64, o Offender) bool { return o.Refused > counts[len(counts)/2] })
}

// finish completes the figures, with the top most refused clients, and returns notes on them.
func (t *tally) finish(end int64, top int) (notes []string) {
	t.demand.sweep(end)
	t.Clients, t.ClientsRefused = t.demand.peaks.count(), t.refused.count()
	if t.Estimated = t.demand.peaks.halvings > 0; t.Estimated {
		t.Clients = max(t.Clients, t.ClientsRefused)
		notes = append(notes, fmt.Sprintf("it has over %s clients, so the figures on clients are estimates; those on requests are exact",
			humanize.Comma(int64(t.demand.peaks.size))))
	}
	offenders := slices.AppendSeq([]Offender{}, maps.Values(t.offenders))
	slices.SortFunc(offenders, func(a, b Offender) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Client, b.Client))
	})
	t.MostRefused = offenders[:min(top, len(offenders))]
	t.For99, t.For999 = t.demand.suggest(100), t.demand.suggest(1000)
	return notes
}
