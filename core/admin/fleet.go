package admin

import (
	"context"
	"net/http"
	"slices"
	"time"
)

const (
	// rateSeconds is the time over which a rate is measured.
	rateSeconds = 10
	// silentAfter is the age, in seconds, beyond which the summary of a replica with requests is overdue.
	silentAfter = 10
)

// fleetState is the answer of api/fleet.
type fleetState struct {
	// Replica has answered.
	Replica string    `json:"replica"`
	Now     time.Time `json:"now"`
	// Shared says that replicas share summaries, and Names that they share clients' names.
	Shared bool `json:"shared"`
	Names  bool `json:"names"`
	// Problem says why replicas may be missing, or their figures old.
	Problem  string         `json:"problem,omitempty"`
	Replicas []replicaState `json:"replicas"`

	// The rest is the sum of the chosen replicas.
	Rules    []fleetRule    `json:"rules"`
	Denied   fleetRule      `json:"denied"`
	Refused  []refusedState `json:"most_refused"`
	Nearest  []nearState    `json:"nearest_limit"`
	Shedding []shedState    `json:"shedding"`
}

type replicaState struct {
	ID      string `json:"id"`
	Replica string `json:"replica"`
	Self    bool   `json:"self,omitempty"`
	// Status is "active", "idle" or "silent".
	Status string `json:"status"`
	// SecondsAgo is the age of its summary.
	SecondsAgo int64        `json:"seconds_ago"`
	Started    time.Time    `json:"started"`
	Memory     memoryState  `json:"memory"`
	Shared     *sharedState `json:"shared"`
	rates
}

// rates are decisions a second, over the last rateSeconds that each replica has reported.
type rates struct {
	AllowedPerSecond float64 `json:"allowed_per_second"`
	RefusedPerSecond float64 `json:"refused_per_second"`
}

type fleetRule struct {
	Name    string `json:"name"`
	Limit   string `json:"limit"`
	Shadow  bool   `json:"shadow"`
	Slots   int64  `json:"slots"`
	Waiting int64  `json:"waiting"`
	// Shedding is how many replicas have found overload under the rule.
	Shedding int `json:"shedding_replicas"`
	rates
	trafficState
}

// fleet returns the fleet's figures, or those of the replicas whose name or ID is chosen.
func (h *Handler) fleet(ctx context.Context, chosen string) (*fleetState, *problem) {
	others, trouble := h.readOthers(ctx)
	stats, now := h.limiter.Stats(), h.second()
	shared := h.link.Fleet != nil
	f := &fleetState{Replica: h.config.Replica, Now: time.Now(), Shared: shared, Names: !shared || h.link.Fleet.Seals(), Problem: trouble}
	summaries := append([]*summary{h.summarize(&stats, now)}, others...)
	for _, s := range summaries {
		f.Replicas = append(f.Replicas, h.describeReplica(s, now))
	}
	if chosen != "" {
		summaries = slices.DeleteFunc(summaries, func(s *summary) bool { return s.id != chosen && s.Replica != chosen })
		if len(summaries) == 0 {
			return nil, problemf(http.StatusNotFound, "no replica in the fleet has the name or ID %.128q", chosen)
		}
	}
	rules := addRules(summaries, now)
	f.Denied = rules[0]
	f.Rules = rules[1:]
	refused := addRefusals(summaries, now)
	f.Refused = h.mostRefused(refused)
	f.Nearest = h.nearestLimit(ctx, mergeNearest(summaries, now), refused, &stats)
	f.Shedding = addShedding(summaries, now)
	return f, nil
}

func (h *Handler) describeReplica(s *summary, now int64) replicaState {
	r := replicaState{
		ID: s.id, Replica: s.Replica, Self: s.id == h.link.ID, Status: "active", SecondsAgo: s.age(now),
		Started: h.started.Add(time.Duration(s.at-s.Second) * time.Second), Memory: s.Memory, Shared: s.Shared,
	}
	if s.Idle {
		r.Status = "idle"
	} else if r.SecondsAgo > silentAfter {
		r.Status = "silent"
	}
	for i := range s.Rules {
		if !s.Rules[i].Shadow {
			r.add(s, &s.Rules[i], now)
		}
	}
	return r
}

// add adds one replica's rates under a rule. A replica that is still reporting is taken to
// go on as it was. Any other has had no requests since its summary, as far as is known.
func (r *rates) add(s *summary, rule *ruleSummary, now int64) {
	var since int64
	if age := s.age(now); s.Idle || age > silentAfter {
		since = age
	}
	seconds := float64(min(max(s.Second+since, 1), rateSeconds))
	r.AllowedPerSecond += float64(rule.AllowedBySecond.sumOfLast(rateSeconds-since)) / seconds
	r.RefusedPerSecond += float64(rule.RefusedBySecond.sumOfLast(rateSeconds-since)) / seconds
}

// addRules adds up each rule's traffic in the summaries. The deny list is first.
func addRules(summaries []*summary, now int64) []fleetRule {
	var rules []fleetRule
	index := map[string]int{}
	totalOf := func(r *ruleSummary) *fleetRule {
		if _, known := index[r.Name]; !known {
			index[r.Name] = len(rules)
			traffic := trafficState{AllowedBySecond: make([]uint64, historySeconds), RefusedBySecond: make([]uint64, historySeconds)}
			rules = append(rules, fleetRule{Name: r.Name, Limit: r.Limit, Shadow: r.Shadow, trafficState: traffic})
		}
		return &rules[index[r.Name]]
	}
	totalOf(new(ruleSummary))
	for _, s := range summaries {
		for i := range s.Rules {
			r := &s.Rules[i]
			total := totalOf(r)
			total.Slots += r.Slots
			total.Waiting += r.Waiting
			if r.Shedding {
				total.Shedding++
			}
			total.Allowed += r.Allowed
			total.Refused += r.Refused
			r.AllowedBySecond.addTo(total.AllowedBySecond, s.age(now))
			r.RefusedBySecond.addTo(total.RefusedBySecond, s.age(now))
			total.add(s, r, now)
		}
	}
	return rules
}
