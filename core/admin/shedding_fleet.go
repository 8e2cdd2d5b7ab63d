package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

const (
	maxShedRoutes = 32
	// hidden replaces a plan or a host that could name a client, in a summary that is not sealed.
	hidden = "(hidden)"
)

// A shedSummary is an adaptive rule's last five minutes on one replica.
type shedSummary struct {
	// Cause and Routes are set while the rule finds overload.
	Cause  string   `json:"cause,omitempty"`
	Routes []string `json:"routes,omitempty"`
	// LimitBySecond ends with the second of the summary. It has 0 where there was no limit.
	LimitBySecond series        `json:"limit_by_second,omitempty"`
	Shed          []shedMinutes `json:"shed,omitempty"` // The largest count is first.
	Other         minuteCounts  `json:"other"`
}

type shedMinutes struct {
	shedGroup
	Minutes minuteCounts `json:"minutes"`
}

// keep counts all but the n largest groups as others.
func (s *shedSummary) keep(n int) {
	n = min(n, len(s.Shed))
	for _, group := range s.Shed[n:] {
		s.Other.add(group.Minutes)
	}
	s.Shed = s.Shed[:n]
}

// halve drops half of the groups, the routes and the history, and reports whether there was anything to drop.
func (s *shedSummary) halve() bool {
	found := len(s.Shed) > 0 || len(s.Routes) > 0 || len(s.LimitBySecond) > 1
	s.keep(len(s.Shed) / 2)
	s.Routes = s.Routes[:len(s.Routes)/2]
	s.LimitBySecond = s.LimitBySecond[len(s.LimitBySecond)/2:]
	return found
}

// conceal hides the plans that no rule in force lists, and the hosts of outbound calls.
func (s *shedSummary) conceal(stats *core.Stats) {
	for i, route := range s.Routes {
		s.Routes[i] = concealHost(route)
	}
	for i := range s.Shed {
		group := &s.Shed[i]
		group.Route = concealHost(group.Route)
		listed := slices.ContainsFunc(stats.Rules, func(r core.RuleStats) bool { return r.Rule.Plans[group.Plan] != (core.Limit{}) })
		if group.Plan != "" && !listed {
			group.Plan = hidden
		}
	}
}

// concealHost returns route if it is a router's pattern, which names no client.
func concealHost(route string) string {
	if route == "" || strings.Contains(route, "/") {
		return route
	}
	return hidden
}

// shedState is an adaptive rule's last five minutes, in api/fleet.
type shedState struct {
	Rule   string `json:"rule"`
	Shadow bool   `json:"shadow,omitempty"`
	// Cause and Routes are set while any replica finds overload.
	Cause  string   `json:"cause,omitempty"`
	Routes []string `json:"routes,omitempty"`
	// LimitBySecond adds up the limits of the replicas that had one, and ends with the present second.
	LimitBySecond []uint64 `json:"limit_by_second"`
	// Limited is how many replicas have a limit now.
	Limited   int         `json:"limited_replicas"`
	Shed      []shedCount `json:"shed"` // The largest count is first.
	ShedOther uint64      `json:"shed_other,omitempty"`

	counts map[shedGroup]uint64
}

type shedCount struct {
	shedGroup
	Requests uint64 `json:"requests"`
}

// addShedding adds up each adaptive rule's history in the summaries.
func addShedding(summaries []*summary, now int64) []shedState {
	states := []shedState{}
	for _, s := range summaries {
		for k := range s.Rules {
			r := &s.Rules[k]
			if r.Adaptive == nil {
				continue
			}
			i := slices.IndexFunc(states, func(state shedState) bool { return state.Rule == r.Name })
			if i < 0 {
				i = len(states)
				states = append(states, shedState{Rule: r.Name, Shadow: r.Shadow, LimitBySecond: make([]uint64, historySeconds), counts: map[shedGroup]uint64{}})
			}
			states[i].add(r.Adaptive, s.age(now), s.minutesLater(now))
		}
	}
	for i := range states {
		states[i].rank()
	}
	return states
}

// add adds a summary of the given age. Its replica is taken to have kept its last limit since.
func (t *shedState) add(s *shedSummary, age, minutesLater int64) {
	t.Cause = cmp.Or(t.Cause, s.Cause)
	t.Routes = append(t.Routes, s.Routes...)
	s.LimitBySecond.addTo(t.LimitBySecond, age)
	if last := s.LimitBySecond.sumOfLast(1); last > 0 {
		t.Limited++
		for second := max(historySeconds-age, 0); second < historySeconds; second++ {
			t.LimitBySecond[second] += last
		}
	}
	t.ShedOther += s.Other.total(minutesLater)
	for _, group := range s.Shed {
		if n := group.Minutes.total(minutesLater); n > 0 {
			t.counts[group.shedGroup] += n
		}
	}
}

// rank sorts and bounds the routes and the groups.
func (t *shedState) rank() {
	slices.Sort(t.Routes)
	t.Routes = slices.Compact(t.Routes)
	t.Routes = t.Routes[:min(len(t.Routes), maxShedRoutes)]

	all := make([]shedCount, 0, len(t.counts))
	for group, n := range t.counts {
		all = append(all, shedCount{group, n})
	}
	slices.SortFunc(all, func(a, b shedCount) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), a.compare(b.shedGroup)) })
	t.Shed = all[:min(len(all), maxShedGroups)]
	for _, group := range all[len(t.Shed):] {
		t.ShedOther += group.Requests
	}
}
