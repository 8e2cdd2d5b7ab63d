package admin

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/diag"
)

// maxShedGroups is how many pairs of a route and a plan are counted apart in a minute, under one rule.
const maxShedGroups = 32

var adaptiveStrategy = core.Adaptive().Strategy()

// shedding keeps the last five minutes of each adaptive rule: its limit, and what it has shed.
// The first adaptive request of each second samples the limits, so no goroutine is needed.
type shedding struct {
	due atomic.Int64 // The limits are next sampled in this second.

	mu    sync.Mutex
	rules map[string]*shedHistory
}

type shedHistory struct {
	sampled int64 // The last sample is of this second.
	limits  [historySeconds]int64
	minutes [historyMinutes]shedMinute
}

type shedMinute struct {
	minute int64
	counts map[shedGroup]uint64
	other  uint64
}

type shedGroup struct{ route, plan string }

func (s *shedding) add(limiter *core.Limiter, d *core.Decision, now int64) {
	if due := s.due.Load(); now >= due && mayBeAdaptive(d) && s.due.CompareAndSwap(due, now+1) {
		s.sample(limiter.Stats().Rules, now)
	}
	if d.Reason != core.ReasonOverloaded {
		return
	}
	group := shedGroup{diag.Clip(d.Request.Route()), diag.Clip(d.Request.Plan)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history(d.Rule).count(group, now/60)
}

// mayBeAdaptive reports whether d's limit is adaptive, or is an override, which d does not describe.
func mayBeAdaptive(d *core.Decision) bool {
	strategy := d.RuleLimit().Strategy()
	return strategy == adaptiveStrategy || strategy == "" && d.Rule != ""
}

// history returns the named rule's history. s is locked.
func (s *shedding) history(rule string) *shedHistory {
	if s.rules == nil {
		s.rules = map[string]*shedHistory{}
	}
	if s.rules[rule] == nil {
		s.rules[rule] = new(shedHistory)
	}
	return s.rules[rule]
}

// sample files the limits of the adaptive rules, and forgets the rules that have gone.
func (s *shedding) sample(rules []core.RuleStats, now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := map[string]*shedHistory{}
	for i := range rules {
		if r := &rules[i]; r.Adaptive != nil {
			history := s.history(r.Rule.Name)
			history.file(r.Adaptive.Limit, now)
			kept[r.Rule.Name] = history
		}
	}
	s.rules = kept
}

// file records the limit at now. The seconds since the last sample had no traffic. They keep that
// sample's limit, unless shedding has ended at some time among them.
func (h *shedHistory) file(limit, now int64) {
	if now < h.sampled {
		return
	}
	between := h.limits[h.sampled%historySeconds]
	if limit == 0 {
		between = 0
	}
	for second := max(h.sampled+1, now-historySeconds); second < now; second++ {
		h.limits[second%historySeconds] = between
	}
	h.limits[now%historySeconds] = limit
	h.sampled = now
}

func (h *shedHistory) count(group shedGroup, minute int64) {
	m := &h.minutes[minute%historyMinutes]
	if m.counts == nil || m.minute != minute {
		*m = shedMinute{minute: minute, counts: map[shedGroup]uint64{}}
	}
	if _, known := m.counts[group]; known || len(m.counts) < maxShedGroups {
		m.counts[group]++
	} else {
		m.other++
	}
}

// shedState is an adaptive rule's last five minutes, in api/state.
type shedState struct {
	Rule   string `json:"rule"`
	Shadow bool   `json:"shadow,omitempty"`
	// Cause and Routes are set while the rule finds overload.
	Cause  string   `json:"cause,omitempty"`
	Routes []string `json:"routes,omitempty"`
	// LimitBySecond ends with the present second. It has 0 where there was no limit.
	LimitBySecond []int64     `json:"limit_by_second"`
	Shed          []shedCount `json:"shed"` // The largest count is first.
	ShedOther     uint64      `json:"shed_other,omitempty"`
}

type shedCount struct {
	Route    string `json:"route"`
	Plan     string `json:"plan"`
	Requests uint64 `json:"requests"`
}

// state describes those of the rules that are adaptive.
func (s *shedding) state(rules []core.RuleStats, now int64) []shedState {
	s.sample(rules, now)
	s.mu.Lock()
	defer s.mu.Unlock()
	states := []shedState{}
	for i := range rules {
		if r := &rules[i]; r.Adaptive != nil {
			history := s.history(r.Rule.Name)
			state := shedState{Rule: r.Rule.Name, Shadow: r.Rule.Shadow, Cause: r.Adaptive.Cause, Routes: r.Adaptive.Routes}
			next := (history.sampled + 1) % historySeconds
			state.LimitBySecond = slices.Concat(history.limits[next:], history.limits[:next])
			state.Shed, state.ShedOther = history.totals(now / 60)
			states = append(states, state)
		}
	}
	return states
}

// totals adds up what has been shed in the five minutes that end with the given one.
func (h *shedHistory) totals(minute int64) (counts []shedCount, other uint64) {
	sums := map[shedGroup]uint64{}
	for _, m := range h.minutes {
		if minute-m.minute >= historyMinutes {
			continue
		}
		other += m.other
		for group, n := range m.counts {
			sums[group] += n
		}
	}
	counts = make([]shedCount, 0, len(sums))
	for group, n := range sums {
		counts = append(counts, shedCount{group.route, group.plan, n})
	}
	slices.SortFunc(counts, func(a, b shedCount) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Route, b.Route), cmp.Compare(a.Plan, b.Plan))
	})
	return counts, other
}
