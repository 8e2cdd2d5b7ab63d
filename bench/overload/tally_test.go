package overload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// lawful returns the number of services in which no law was broken.
func lawful(verdicts []verdict) int {
	n := 0
	for _, v := range verdicts {
		if len(v.breaches) == 0 {
			n++
		}
	}
	return n
}

// tally says how often each law has held.
func tally(verdicts []verdict) string {
	var b strings.Builder
	fmt.Fprintf(&b, "ALL %d/%d", lawful(verdicts), len(verdicts))
	for _, l := range laws {
		var held, applied float64
		for _, v := range verdicts {
			applied += oneIf(v.applied[l])
			held += oneIf(v.applied[l] && !v.broken[l])
		}
		fmt.Fprintf(&b, ", %s %.0f/%.0f", l, held, applied)
	}
	var goodputs, latencies []float64
	for _, v := range verdicts {
		goodputs = append(goodputs, v.goodputs...)
		latencies = append(latencies, v.latencies...)
	}
	if len(latencies) > 0 {
		fmt.Fprintf(&b, "; in overload, median goodput %.0f%%, latency %.1fx (p90 %.1fx)",
			100*median(goodputs), median(latencies), quantile(latencies, 0.9))
	}
	return b.String()
}

// failingKinds says how many services of each kind broke a law, the worst kind first.
func failingKinds(verdicts []verdict) string {
	drawn := map[string]float64{}
	failed := map[string]float64{}
	for _, v := range verdicts {
		for _, kind := range v.service.kinds() {
			drawn[kind]++
			if len(v.breaches) > 0 {
				failed[kind]++
			}
		}
	}
	kinds := slices.SortedFunc(maps.Keys(failed), func(a, b string) int {
		return cmp.Or(cmp.Compare(failed[b]/drawn[b], failed[a]/drawn[a]), cmp.Compare(a, b))
	})
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%s %.0f/%.0f", kind, failed[kind], drawn[kind])
	}
	return cmp.Or(strings.Join(kinds, ", "), "none")
}

// kinds returns the service's story and its notable features.
func (s *service) kinds() []string {
	kinds := []string{s.story}
	for kind, is := range map[string]bool{
		"two-humped":  s.work.humped,
		"unbounded":   s.unbounded,
		"sharing":     s.sharing && !s.unbounded,
		"replicas":    s.replicas > 1,
		"many routes": len(s.costs) >= 10,
		"cached":      s.cached > 0,
		"hanging":     s.hanging > 0,
		"following":   s.follows,
		"retrying":    s.retries > 0,
		"looping":     s.loopers > 0,
		"quiet":       slices.ContainsFunc(s.phases, func(p phase) bool { return p.name == quietPhase }),
	} {
		if is {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
