package replay

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
)

const (
	// exactClients is how many clients of a rule are counted before they are sampled.
	exactClients = 250_000
	minSweep     = 4096
)

// A tally adds up one rule's decisions.
type tally struct {
	rule  core.Rule
	scale *scale // nil if the rule has no limit of its own
	Figures

	peaks   census // the count that each client needs; 0 if it has only used a plan
	active  map[uint64]*activity
	sweepAt int

	refused   census
	offenders map[uint64]Offender
}

// An activity is a client whose earlier requests may still count.
type activity struct {
	meter
	last, peak int64
}

func newTally(rule core.Rule, limit policy.Terms, clients int) *tally {
	t := &tally{
		rule: rule, peaks: newCensus(clients), refused: newCensus(clients),
		active: map[uint64]*activity{}, offenders: map[uint64]Offender{}, sweepAt: minSweep,
	}
	if rule.Limit != core.Unlimited() {
		t.scale = new(scaleOf(&rule, limit))
	}
	return t
}

// add counts the rule's decision on a request that was logged with status.
func (t *tally) add(d *core.Decision, now int64, status int) {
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
	if _, planned := t.rule.Plans[d.Request.Plan]; planned || t.scale == nil {
		t.peaks.raise(client, 0)
	} else if t.peaks.samples(client) {
		t.measure(client, now, status)
	}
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

func (t *tally) measure(client uint64, now int64, status int) {
	a := t.active[client]
	if a == nil {
		if len(t.active) >= t.sweepAt {
			t.sweep(now - t.scale.memory)
		}
		a = &activity{meter: t.scale.newMeter()}
		t.active[client] = a
	}
	kept := t.rule.Refund == nil || status == 0 || !t.rule.Refund(status)
	need := a.add(now, kept)
	if kept && t.rule.Refund != nil && t.rule.Ban > 0 {
		need++ // there the charge that uses up the limit starts the ban
	}
	a.last, a.peak = now, max(a.peak, need)
}

// sweep keeps only the peak of each client that has made no request after idle.
func (t *tally) sweep(idle int64) {
	maps.DeleteFunc(t.active, func(client uint64, a *activity) bool {
		done := a.last <= idle || !t.peaks.samples(client)
		if done {
			t.peaks.raise(client, a.peak)
		}
		return done
	})
	t.sweepAt = max(len(t.active)*3/2, minSweep)
}

// finish completes the figures, with the top most refused clients, and returns notes on them.
func (t *tally) finish(end int64, top int) (notes []string) {
	t.sweep(end)
	t.Clients, t.ClientsRefused = t.peaks.count(), t.refused.count()
	if t.Estimated = t.peaks.halvings > 0; t.Estimated {
		t.Clients = max(t.Clients, t.ClientsRefused)
		notes = append(notes, fmt.Sprintf("it has over %s clients, so the figures on clients are estimates; those on requests are exact",
			humanize.Comma(int64(t.peaks.size))))
	}
	offenders := slices.AppendSeq([]Offender{}, maps.Values(t.offenders))
	slices.SortFunc(offenders, func(a, b Offender) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Client, b.Client))
	})
	t.MostRefused = offenders[:min(top, len(offenders))]

	if peaks := t.peaks.numbers(); len(peaks) > 0 {
		suggest := func(touchedOneIn int) *Suggestion {
			n := peaks[len(peaks)-1-len(peaks)/touchedOneIn]
			return &Suggestion{Count: n, Limit: t.scale.limit(n).String()}
		}
		t.For99, t.For999 = suggest(100), suggest(1000)
	}
	return notes
}
