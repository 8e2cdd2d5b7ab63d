package admin

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/diag"
)

const (
	// A summary has more of the refused than a page lists, since a client that is
	// spread over many replicas may be high in the sum and low on each.
	maxSharedRefused = 64
	maxSharedNearest = maxListed
	maxSummaryBytes  = 64 << 10
)

// A summary is what one replica shows of itself. Its JSON goes to the other replicas, which may
// run another release, so a field keeps its name and meaning.
type summary struct {
	Replica string `json:"replica"`
	// Second is the replica's age when it made the summary.
	Second int64 `json:"second"`
	// Idle says that no summary follows until the replica has a request.
	Idle    bool            `json:"idle,omitempty"`
	Memory  memoryState     `json:"memory"`
	Shared  *sharedState    `json:"shared"`
	Rules   []ruleSummary   `json:"rules"` // The deny list is first, as a rule with no name.
	Refused []refusedClient `json:"refused"`
	Nearest []nearClient    `json:"nearest"`

	id string
	at int64 // This was the reading replica's second when the summary was made.
}

type ruleSummary struct {
	Name            string `json:"name"`
	Limit           string `json:"limit,omitempty"`
	Shadow          bool   `json:"shadow,omitempty"`
	Slots           int64  `json:"slots,omitempty"`
	Waiting         int64  `json:"waiting,omitempty"`
	Shedding        bool   `json:"shedding,omitempty"`
	Allowed         uint64 `json:"allowed,omitempty"`
	Refused         uint64 `json:"refused,omitempty"`
	AllowedBySecond series `json:"allowed_by_second,omitempty"`
	RefusedBySecond series `json:"refused_by_second,omitempty"`
	// Adaptive is nil unless the rule is adaptive.
	Adaptive *shedSummary `json:"adaptive,omitempty"`
}

func (s *summary) age(now int64) int64 { return max(now-s.at, 0) }

// minutesLater returns how many minutes have begun on the replica's clock since the summary.
func (s *summary) minutesLater(now int64) int64 { return (s.Second%60 + s.age(now)) / 60 }

// ruleIn returns the named rule, or nil if it is not in force.
func ruleIn(stats *core.Stats, name string) *core.Rule {
	for i := range stats.Rules {
		if rule := &stats.Rules[i].Rule; rule.Name == name {
			return rule
		}
	}
	return nil
}

// summarize returns this replica's summary, with all the clients that it knows under the rules in force.
func (h *Handler) summarize(stats *core.Stats, now int64) *summary {
	s := &summary{
		Replica: diag.Clip(h.config.Replica), Second: now, id: h.link.ID, at: now,
		Memory: memoryOf(stats), Shared: sharedOf(stats),
	}
	inForce := map[string]bool{}
	add := func(r ruleSummary) {
		t := h.traffic.Get(r.Name).state(now)
		r.Allowed, r.AllowedBySecond = t.Allowed, trimmed(t.AllowedBySecond)
		r.Refused, r.RefusedBySecond = t.Refused, trimmed(t.RefusedBySecond)
		s.Rules = append(s.Rules, r)
		inForce[r.Name] = true
	}
	add(ruleSummary{})
	adaptive := h.shedding.summarize(stats.Rules, now)
	for _, r := range stats.Rules {
		add(ruleSummary{
			Name: r.Rule.Name, Limit: r.Rule.Limit.String(), Shadow: r.Rule.Shadow,
			Slots: r.Slots, Waiting: r.Waiting, Shedding: r.Adaptive != nil && r.Adaptive.Shedding, Adaptive: adaptive[r.Rule.Name],
		})
	}
	s.Refused = slices.DeleteFunc(h.refused.list(now), func(c refusedClient) bool { return !inForce[c.Rule] })
	s.Nearest = h.nearClients(now)
	return s
}

// summarizeForOthers is the handler's [remote.Summarizer].
func (h *Handler) summarizeForOthers(quiet bool) (data []byte, idle bool) {
	stats := h.link.LastStats()
	s := h.summarize(&stats, h.second())
	// While work is in flight, load is being shed or a server is failing, the figures can change without a request.
	working := slices.ContainsFunc(s.Rules, func(r ruleSummary) bool { return r.Slots > 0 || r.Waiting > 0 || r.Shedding })
	s.Idle = quiet && !working && !s.Shared.Degraded
	s.Refused = s.Refused[:min(len(s.Refused), maxSharedRefused)]
	s.Nearest = pickNearest(s.Nearest, maxSharedNearest)
	if !h.link.Fleet.Seals() {
		for i := range s.Rules {
			if adaptive := s.Rules[i].Adaptive; adaptive != nil {
				adaptive.conceal(&stats)
			}
		}
		for i := range s.Refused {
			s.Refused[i].conceal(ruleIn(&stats, s.Refused[i].Rule))
		}
		for i := range s.Nearest {
			s.Nearest[i].conceal(ruleIn(&stats, s.Nearest[i].Rule))
		}
	}
	return s.encode(), s.Idle
}

// encode returns the summary's JSON, after halving its largest part until that is within maxSummaryBytes.
func (s *summary) encode() []byte {
	for {
		data := marshal(s)
		switch {
		case len(data) <= maxSummaryBytes:
			return data
		case len(marshal(s.Rules)) < len(data)/2:
			s.Refused = s.Refused[:len(s.Refused)/2]
			s.Nearest = s.Nearest[:len(s.Nearest)/2]
		case !s.halveHistory():
			s.Rules = s.Rules[:len(s.Rules)/2]
		}
	}
}

// halveHistory drops the older half of each series that is longer than a rate needs, and half of
// what the adaptive rules list. It reports whether there was anything to drop.
func (s *summary) halveHistory() (found bool) {
	for i := range s.Rules {
		for _, counts := range []*series{&s.Rules[i].AllowedBySecond, &s.Rules[i].RefusedBySecond} {
			if len(*counts) >= 2*rateSeconds {
				*counts = (*counts)[len(*counts)/2:]
				found = true
			}
		}
		if adaptive := s.Rules[i].Adaptive; adaptive != nil && adaptive.halve() {
			found = true
		}
	}
	return found
}

func marshal[T *summary | []ruleSummary](v T) []byte {
	data, _ := json.Marshal(v) // These types have nothing that can fail.
	return data
}

// decodeSummary reads another replica's summary, which was made at the given time. It returns nil if it cannot.
func (h *Handler) decodeSummary(id string, data []byte, at time.Time) *summary {
	s := &summary{id: id, at: int64(at.Sub(h.started) / time.Second)}
	if json.Unmarshal(data, s) != nil || s.Second < 0 {
		return nil
	}
	return s
}
