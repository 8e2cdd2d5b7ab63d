package replay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/core"
)

const (
	maxCandidates = 7
	// fewClients is too few to tell what an ordinary one does.
	fewClients = 20
)

// suggest fills in the suggested limit and the outliers. It returns the counts that must be tried.
func (t *tally) suggest(p population, top int) (counts []int64) {
	t.For99, t.For999 = t.suggestion(p.enough(100)), t.suggestion(p.enough(1000))
	most, lower := p.ordinary(t.demand.pageView)
	switch {
	case most == 0:
		t.notes = append(t.notes, "no limit is suggested, because nearly every request of every client has failed; replay a log with ordinary traffic")
		return nil
	case lower > 0:
		t.notes = append(t.notes, fmt.Sprintf(
			"no limit is suggested, because %s of %s clients need over three times the %d that the others do, and may be attackers; choose from the table",
			humanize.Comma(p.over(lower).count()), humanize.Comma(p.count()), lower))
		return []int64{p.withSpare(lower), p.withSpare(most)}
	}
	t.Suggested = t.suggestion(p.withSpare(most))
	outliers := p.over(most)
	t.OutlierCount = outliers.count()
	heaviest := min(top, len(outliers))
	for i := range heaviest {
		t.Outliers = append(t.Outliers, outliers[i].outlier())
	}
	for i := max(len(outliers)-top, heaviest); i < len(outliers); i++ {
		t.JustOver = append(t.JustOver, outliers[i].outlier())
	}
	if p.count() < fewClients && len(t.rule.Key.Sources()) > 0 {
		t.notes = append(t.notes, "it has few clients, so the suggestion is rough")
	}
	return []int64{t.Suggested.Count}
}

// compare fills in the table of limits, which has the given counts and others that are worth trying.
func (r *run) compare(t *tally, p population, counts []int64) error {
	own := t.rule.Limit
	onScale := t.demand.scale.limit(own.Count()).Strategy() == own.Strategy() && own.Count() > 0
	needed := len(counts)
	counts = t.withCandidates(counts, p)
	t.OwnClients, t.OwnMatched = p.count(), t.demand.uses
	// The replay itself has tried the rule's limit, unless plans are in its figures.
	if len(t.rule.Plans) == 0 {
		t.OwnClients, t.OwnMatched = t.Clients, t.Matched
		t.Candidates = append(t.Candidates, Candidate{Suggestion: describe(own, own), Current: true, ClientsRefused: t.ClientsRefused, Refused: t.Refused})
	} else if onScale && !slices.Contains(counts, own.Count()) {
		counts, needed = slices.Insert(counts, 0, own.Count()), needed+1
	}
	requests, err := r.affecting(t, p.over(slices.Min(counts)))
	defer requests.close()
	work := max(r.history.requests/2, 1_000_000)
	for i, n := range counts {
		current := onScale && n == own.Count()
		var refused outcome
		if err != nil || current && len(t.rule.Plans) == 0 {
			continue
		} else if clients := p.over(n); len(clients) > 0 {
			if work -= requests.requests; work < 0 && i >= needed {
				continue
			}
			refused, err = r.try(t, t.demand.scale.limit(n), clients, requests)
		}
		t.Candidates = append(t.Candidates, Candidate{Suggestion: *t.suggestion(n), Current: current, ClientsRefused: refused.clients, Refused: refused.requests})
	}
	for i := range t.Candidates {
		c := &t.Candidates[i]
		c.Suggested = t.Suggested != nil && c.Count == t.Suggested.Count && (onScale || !c.Current)
	}
	slices.SortStableFunc(t.Candidates, func(a, b Candidate) int { return cmp.Compare(a.Count, b.Count) })
	return err
}

// withCandidates adds to counts those that are worth trying. Trying one replays
// every client that needs more, so a long log gets fewer of the low ones.
func (t *tally) withCandidates(counts []int64, p population) []int64 {
	if !slices.Contains(counts, p[0].peak) {
		counts = append(counts, p[0].peak)
	}
	first, work := counts[0], max(t.demand.uses/20, 50_000)
	for _, n := range []int64{
		t.For99.Count, t.For999.Count, p.enough(20), p.enough(10),
		roundCount(2 * first), roundCount(p[0].peak * 2 / 3), roundCount(first / 2), p.enough(4), roundCount(first / 4),
	} {
		var uses int64
		for _, c := range p.over(n) {
			uses += c.uses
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
