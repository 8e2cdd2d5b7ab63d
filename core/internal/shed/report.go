package shed

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/diag"
)

const (
	// maxListed bounds the routes in a log line, and in the metrics' labels.
	maxListed = 32
	// A rule that starts and stops shedding gets this many lines, and then one in each period.
	burstOfLines = 8
)

// Stats is a set's state. core.AdaptiveStats describes the fields.
type Stats struct {
	Keys      int
	Limit     int64
	Baseline  time.Duration
	Shedding  bool
	Since     time.Time
	Cause     string
	Routes    []string
	Shed      map[int]uint64
	ShedOther uint64
}

// Stats returns the set's state. most is the limit's own bound on a key's slots, or 0.
func (s *Group) Stats(most int64) Stats {
	s.mu.Lock()
	shedders := slices.Collect(maps.Values(s.byKey))
	stats := Stats{Keys: len(shedders), Shed: maps.Clone(s.shed), ShedOther: s.shedOther}
	s.mu.Unlock()
	for _, l := range shedders {
		l.lock()
		for _, r := range l.routes {
			l.controller.Advance(&r.state, l.now) // Shedding also ends when the traffic does.
			stats.Baseline = max(stats.Baseline, r.baseline())
		}
		limit, cause, routes := l.status()
		stats.Limit += min(cmp.Or(limit, most), cmp.Or(most, limit))
		stats.Routes = append(stats.Routes, routes...)
		if since := l.unlockAndReport(); cause != "" && (!stats.Shedding || since.Before(stats.Since)) {
			stats.Shedding, stats.Since, stats.Cause = true, since, string(cause)
		}
	}
	if stats.Keys == 0 {
		stats.Limit = most
	}
	stats.Routes = firstSorted(stats.Routes)
	return stats
}

// status returns the sum of l's limits, their cause, and the routes that they bind. l is locked.
func (l *shedder) status() (limit int64, cause adaptive.Cause, routes []string) {
	size, cause := l.controller.Limit()
	for _, r := range l.routes {
		if ceiling := r.state.Ceiling(); ceiling > 0 {
			size += math.Floor(ceiling)
			cause = adaptive.Pushback
		} else if !l.controller.Binds(&r.state) {
			continue
		}
		routes = append(routes, r.label())
	}
	return int64(math.Round(size)), cause, firstSorted(routes)
}

func (r *Route) label() string {
	return diag.Clip(strings.TrimSpace(r.name.Method + " " + cmp.Or(r.name.Pattern, "other")))
}

func firstSorted(routes []string) []string {
	slices.Sort(routes)
	routes = slices.Compact(routes)
	return routes[:min(len(routes), maxListed)]
}

// unlockAndReport unlocks l, and logs it if shedding has started or ended. It returns when the last began.
func (l *shedder) unlockAndReport() (since time.Time) {
	limit, cause, routes := l.status()
	starts, ends := l.cause == "" && cause != "", l.cause != "" && cause == ""
	l.cause = cause
	if starts {
		l.since = time.Now()
	}
	since = l.since
	l.mu.Unlock()
	if !starts && !ends {
		return since
	}
	skipped, ok := l.set.lines.Take(diag.Period, burstOfLines)
	switch log := l.set.Log.Logger(); {
	case ok && starts:
		log.Warn("sluice: load shedding has started", "rule", l.set.Rule, "cause", string(cause), "routes", routes, "limit", limit, "skipped", skipped)
	case ok:
		log.Info("sluice: load shedding has ended", "rule", l.set.Rule, "lasted", time.Since(since).Round(time.Millisecond), "skipped", skipped)
	}
	return since
}
