package replay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

const (
	maxCandidates = 7
	// fewClients is too few to tell what an ordinary one does.
	fewClients = 20
)

// suggest fills in the figures on other limits, and returns notes on them.
func (t *tally) suggest(p population, top int, counterBytes int64) (notes []string) {
	if len(p) == 0 {
		return nil
	}
	t.For99, t.For999, t.Suggested = t.suggestion(p.enough(100)), t.suggestion(p.enough(1000)), t.suggestion(p.ordinary())
	outliers := p.outliers()
	t.OutlierCount = outliers.count()
	for _, m := range outliers[:min(top, len(outliers))] {
		t.Outliers = append(t.Outliers, Outlier{m.name, m.peak})
	}
	if p.count() < fewClients && len(t.rule.Key.Sources()) > 0 {
		notes = append(notes, "it has few clients, so the suggestion is rough")
	}

	// The replay itself has tried the rule's limit, unless plans are in its figures.
	own := t.rule.Limit
	scaled := t.demand.scale.limit(own.Count())
	onScale := scaled.Strategy() == own.Strategy() && own.Count() > 0
	counts := t.candidateCounts(p)
	if len(t.rule.Plans) == 0 {
		t.Candidates = append(t.Candidates, Candidate{Suggestion: describe(own, own), Current: true, ClientsRefused: t.ClientsRefused, Refused: t.Refused})
		counts = slices.DeleteFunc(counts, func(n int64) bool { return onScale && n == own.Count() })
	} else if onScale && !slices.Contains(counts, own.Count()) {
		counts = append(counts, own.Count())
	}
	outcomes, err := t.demand.try(counts, p, counterBytes)
	if err != nil {
		t.Candidates = t.Candidates[:0]
		return append(notes, fmt.Sprintf("no other limit could be tried: %v; set TMPDIR to a folder with room", err))
	}
	for i, n := range counts {
		t.Candidates = append(t.Candidates, Candidate{
			Suggestion: *t.suggestion(n), Current: onScale && n == own.Count(), ClientsRefused: outcomes[i].clients, Refused: outcomes[i].requests,
		})
	}
	for i := range t.Candidates {
		c := &t.Candidates[i]
		c.Suggested = c.Count == t.Suggested.Count && (onScale || !c.Current)
	}
	slices.SortStableFunc(t.Candidates, func(a, b Candidate) int { return cmp.Compare(a.Count, b.Count) })
	t.OwnClients, t.OwnMatched = p.count(), t.demand.uses
	if len(t.rule.Plans) == 0 {
		t.OwnClients, t.OwnMatched = t.Clients, t.Matched
	}
	return notes
}

// candidateCounts returns the counts that are worth trying. Trying one replays
// every client that needs more, so a long log gets fewer of the low ones.
func (t *tally) candidateCounts(p population) []int64 {
	suggested := t.Suggested.Count
	counts := slices.Compact(slices.Sorted(slices.Values([]int64{suggested, p[0].peak})))
	work := max(t.demand.uses/20, 50_000)
	for _, n := range []int64{
		t.For99.Count, t.For999.Count, p.enough(20), p.enough(10),
		roundCount(2 * suggested), roundCount(p[0].peak * 2 / 3), roundCount(suggested / 2), p.enough(4), roundCount(suggested / 4),
	} {
		var uses int64
		for _, m := range p.over(n) {
			uses += m.uses
		}
		idle := uses == 0 // the highest count shows as much
		if len(counts) < maxCandidates && !idle && !slices.Contains(counts, n) && uses <= work {
			counts, work = append(counts, n), work-uses
		}
	}
	return counts
}

func (t *tally) suggestion(count int64) *Suggestion {
	l, own := t.demand.scale.limit(count), t.rule.Limit
	s := describe(l, own)
	for _, plan := range t.rule.Plans {
		if l.Strategy() != own.Strategy() && plan.Strategy() == own.Strategy() { // it would inherit the new one
			s.YAML += " # in each plan that names no strategy, add strategy: " + own.Strategy()
			break
		}
	}
	return &s
}

// A policy file refuses 1.125s, as the point could mark thousands.
var threeDecimals = regexp.MustCompile(`(\.\d{3})(m?s)$`)

// describe writes the fields that turn the limit own into l.
func describe(l, own core.Limit) Suggestion {
	amount, _, _ := strings.Cut(l.String(), " (")
	amount, _, _ = strings.Cut(amount, " in ") // a calendar keeps its zone
	fields := []string{"limit: " + threeDecimals.ReplaceAllString(strings.Replace(amount, " per ", "/", 1), "${1}0$2")}
	switch {
	case l.Strategy() != own.Strategy() && own.WarmUpTime() > 0:
		fields = append(fields, "strategy: "+l.Strategy()+" # with no warm_up or burst")
	case l.Strategy() != own.Strategy():
		fields = append(fields, "strategy: "+l.Strategy())
	case l.BurstSize() > 0:
		fields = append(fields, fmt.Sprint("burst: ", l.BurstSize()))
	case l.Strategy() == "leaky-bucket":
		fields = append(fields, fmt.Sprint("queue: ", l.QueueSize()))
	}
	return Suggestion{Count: l.Count(), Limit: l.String(), YAML: strings.Join(fields, "\n")}
}
