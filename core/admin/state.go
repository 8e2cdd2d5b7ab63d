package admin

import (
	"reflect"
	"time"

	"github.com/sluice/sluice/core"
)

// state is the answer of api/state. It describes only this process.
type state struct {
	Replica string         `json:"replica"`
	Started time.Time      `json:"started"`
	Now     time.Time      `json:"now"`
	Memory  memoryState    `json:"memory"`
	Shared  *sharedState   `json:"shared"`
	Rules   []ruleState    `json:"rules"`
	Denied  trafficState   `json:"denied"`
	Refused []refusedState `json:"most_refused"`
	Changes []change       `json:"changes"`
}

type memoryState struct {
	Keys      int64  `json:"keys"`
	Bytes     int64  `json:"bytes"`
	Evictions uint64 `json:"evictions"`
}

type sharedState struct {
	Degraded    bool    `json:"degraded"`
	Errors      uint64  `json:"errors"`
	Calls       uint64  `json:"calls"`
	CallSeconds float64 `json:"call_seconds"`
}

type ruleState struct {
	Name         string            `json:"name"`
	Limit        string            `json:"limit"`
	Plans        map[string]string `json:"plans,omitempty"`
	LimitFor     bool              `json:"limit_for,omitempty"`
	Key          string            `json:"key"`
	Parts        []string          `json:"parts"`
	Routes       []string          `json:"routes,omitempty"`
	Except       []string          `json:"except,omitempty"`
	Events       []string          `json:"events,omitempty"`
	Wait         string            `json:"wait,omitempty"`
	Timeout      string            `json:"timeout,omitempty"`
	Ban          string            `json:"ban,omitempty"`
	BanMax       string            `json:"ban_max,omitempty"`
	Advance      string            `json:"advance,omitempty"`
	Shadow       bool              `json:"shadow"`
	Local        bool              `json:"local"`
	OnStoreError string            `json:"on_store_error"`
	Slots        int64             `json:"slots"`
	Waiting      int64             `json:"waiting"`
	Priority     bool              `json:"priority,omitempty"`
	FairBy       string            `json:"fair_by,omitempty"`
	Adaptive     *adaptiveState    `json:"adaptive,omitempty"`
	trafficState
}

type adaptiveState struct {
	Keys            int            `json:"keys"`
	Limit           int64          `json:"limit"`
	BaselineSeconds float64        `json:"baseline_seconds"`
	Shed            map[int]uint64 `json:"shed,omitempty"`
	ShedOther       uint64         `json:"shed_other,omitempty"`
	Cause           string         `json:"cause,omitempty"`
	Routes          []string       `json:"routes,omitempty"`
}

var failureModes = map[core.FailureMode]string{core.FailLocal: "local", core.FailOpen: "open", core.FailClosed: "closed"}

func (h *Handler) state() *state {
	stats := h.limiter.Stats()
	now := h.second()
	s := &state{
		Replica: h.config.Replica, Started: h.started, Now: time.Now(),
		Memory:  memoryOf(&stats),
		Shared:  sharedOf(&stats),
		Rules:   []ruleState{},
		Denied:  h.traffic.Get("").state(now),
		Changes: h.changes.recent(),
	}
	for _, r := range stats.Rules {
		s.Rules = append(s.Rules, describeRule(&r, h.traffic.Get(r.Rule.Name).state(now)))
	}
	s.Refused = h.mostRefused(addRefusals([]*summary{h.summarize(&stats, now)}, now))
	return s
}

func memoryOf(stats *core.Stats) memoryState {
	return memoryState{stats.Memory.Keys, stats.Memory.Bytes, stats.Memory.Evictions}
}

func sharedOf(stats *core.Stats) *sharedState {
	shared := stats.Shared
	if shared == nil {
		return nil
	}
	return &sharedState{shared.Degraded, shared.Errors, shared.Latency.Count, shared.Latency.Sum}
}

func describeRule(stats *core.RuleStats, traffic trafficState) ruleState {
	r := &stats.Rule
	plans := map[string]string{}
	for plan, limit := range r.Plans {
		plans[plan] = limit.String()
	}
	s := ruleState{
		Name: r.Name, Limit: r.Limit.String(), Plans: plans, LimitFor: r.LimitFor != nil,
		Key: r.Key.String(), Parts: append([]string{}, r.Key.Parts()...),
		Routes: r.Routes, Except: r.Except, Events: r.Events,
		Wait: span(r.Wait), Timeout: span(r.Timeout), Ban: span(r.Ban), BanMax: span(r.BanMax), Advance: span(r.Advance),
		Shadow: r.Shadow, Local: r.Local, OnStoreError: failureModes[r.OnStoreError],
		Slots: stats.Slots, Waiting: stats.Waiting, Priority: r.Priority != nil, trafficState: traffic,
	}
	if !reflect.ValueOf(r.FairBy).IsZero() {
		s.FairBy = r.FairBy.String()
	}
	if a := stats.Adaptive; a != nil {
		s.Adaptive = &adaptiveState{a.Keys, a.Limit, a.Baseline.Seconds(), a.Shed, a.ShedOther, a.Cause, a.Routes}
	}
	return s
}

// span returns d as text, or "" if d is not set.
func span(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}
