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
	limits  [historySeconds]uint64
	minutes [historyMinutes]shedMinute
}

type shedMinute struct {
	minute int64
	counts map[shedGroup]uint64
	other  uint64
}

type shedGroup struct {
	Route string `json:"route"`
	Plan  string `json:"plan"`
}

func (g shedGroup) compare(other shedGroup) int {
	return cmp.Or(cmp.Compare(g.Route, other.Route), cmp.Compare(g.Plan, other.Plan))
}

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
			history.file(uint64(r.Adaptive.Limit), now)
			kept[r.Rule.Name] = history
		}
	}
	s.rules = kept
}

// file records the limit at now. The seconds since the last sample had no traffic. They keep that
// sample's limit, unless shedding has ended at some time among them.
func (h *shedHistory) file(limit uint64, now int64) {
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

// summarize describes those of the rules that are adaptive, by name.
func (s *shedding) summarize(rules []core.RuleStats, now int64) map[string]*shedSummary {
	s.sample(rules, now)
	s.mu.Lock()
	defer s.mu.Unlock()
	summaries := map[string]*shedSummary{}
	for i := range rules {
		if r := &rules[i]; r.Adaptive != nil {
			summary := s.history(r.Rule.Name).summarize(now / 60)
			summary.Cause = r.Adaptive.Cause
			summary.Routes = slices.Clone(r.Adaptive.Routes)
			summaries[r.Rule.Name] = summary
		}
	}
	return summaries
}

// summarize describes the five minutes that end with the given one.
func (h *shedHistory) summarize(minute int64) *shedSummary {
	next := (h.sampled + 1) % historySeconds
	s := &shedSummary{LimitBySecond: trimmed(slices.Concat(h.limits[next:], h.limits[:next]))}
	groups := map[shedGroup]minuteCounts{}
	for _, m := range h.minutes {
		age := max(minute-m.minute, 0)
		if age >= historyMinutes {
			continue
		}
		s.Other[age] += m.other
		for group, n := range m.counts {
			counts := groups[group]
			counts[age] += n
			groups[group] = counts
		}
	}
	for group, counts := range groups {
		s.Shed = append(s.Shed, shedMinutes{group, counts})
	}
	slices.SortFunc(s.Shed, func(a, b shedMinutes) int {
		return cmp.Or(cmp.Compare(b.Minutes.total(0), a.Minutes.total(0)), a.compare(b.shedGroup))
	})
	s.keep(maxShedGroups)
	return s
}
