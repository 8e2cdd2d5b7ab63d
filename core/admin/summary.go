package admin

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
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
}

func (s *summary) age(now int64) int64 { return max(now-s.at, 0) }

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
	for _, r := range stats.Rules {
		add(ruleSummary{
			Name: r.Rule.Name, Limit: r.Rule.Limit.String(), Shadow: r.Rule.Shadow,
			Slots: r.Slots, Waiting: r.Waiting, Shedding: r.Adaptive != nil && r.Adaptive.Shedding,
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
	// While work is in flight or a server is failing, the figures can change without a request.
	working := slices.ContainsFunc(s.Rules, func(r ruleSummary) bool { return r.Slots > 0 || r.Waiting > 0 })
	s.Idle = quiet && !working && !s.Shared.Degraded
	s.Refused = s.Refused[:min(len(s.Refused), maxSharedRefused)]
	s.Nearest = pickNearest(s.Nearest, maxSharedNearest)
	if !h.link.Fleet.Seals() {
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

// halveHistory drops the older half of each series that is longer than a rate needs, and reports whether there was one.
func (s *summary) halveHistory() (found bool) {
	for i := range s.Rules {
		for _, counts := range []*series{&s.Rules[i].AllowedBySecond, &s.Rules[i].RefusedBySecond} {
			if len(*counts) >= 2*rateSeconds {
				*counts = (*counts)[len(*counts)/2:]
				found = true
			}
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

// A series has a count for each of the last seconds, oldest first. Its text is the counts as varints, in Base64.
type series []uint64

// trimmed returns counts without their leading zeros.
func trimmed(counts []uint64) series {
	for len(counts) > 0 && counts[0] == 0 {
		counts = counts[1:]
	}
	return counts
}

// MarshalText implements [encoding.TextMarshaler].
func (s series) MarshalText() ([]byte, error) {
	var data []byte
	for _, n := range s {
		data = binary.AppendUvarint(data, n)
	}
	return base64.RawStdEncoding.AppendEncode(nil, data), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *series) UnmarshalText(text []byte) error {
	data, err := base64.RawStdEncoding.AppendDecode(nil, text)
	for *s = nil; err == nil && len(data) > 0; {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			return errors.New("a count is cut short")
		}
		*s = append(*s, n)
		data = data[size:]
	}
	return err
}

// addTo adds the series, which ended age seconds ago, to counts that end now.
func (s series) addTo(counts []uint64, age int64) {
	start := int64(len(counts)-len(s)) - age
	for i := max(-start, 0); i < int64(len(s)); i++ {
		counts[start+i] += s[i]
	}
}

// sumOfLast returns the sum of the last n seconds.
func (s series) sumOfLast(n int64) (sum uint64) {
	for _, count := range s[int64(len(s))-min(max(n, 0), int64(len(s))):] {
		sum += count
	}
	return sum
}
