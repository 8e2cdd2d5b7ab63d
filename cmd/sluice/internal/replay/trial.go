package replay

import (
	"context"
	"encoding/binary"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
)

// Another limit is tried by replaying the history through all of the policy's rules, because a
// request that one rule refuses is not charged to the others. Only the requests that can
// affect a client who needs more than that limit are replayed, and those are usually few.

// An outcome is what a rule refuses under a limit.
type outcome struct{ clients, requests int64 }

// affecting returns the requests that can change a verdict on the given clients of a
// rule: their own, and in turn those that share a counter with any of these.
func (r *run) affecting(t *tally, clients population) (*history, error) {
	counters := make(map[charge]bool, len(clients))
	for _, c := range clients {
		counters[charge{t.index, c.client}] = true
	}
	for {
		known := len(counters)
		everything, found := known > r.budget.clients, new(history)
		err := r.history.each(func(req *request) {
			if !everything && !slices.ContainsFunc(req.charges, func(c charge) bool { return counters[c] }) {
				return
			}
			found.add(req)
			for _, c := range req.charges {
				if len(counters) <= r.budget.clients && !r.byIndex[c.rule].rule.Shadow {
					counters[c] = true
				}
			}
		})
		if err != nil || len(counters) == known {
			return found, err
		}
		found.close()
	}
}

// try replays requests with another limit in t's rule, and adds up what that refuses to the clients.
func (r *run) try(t *tally, limit core.Limit, clients population, requests *history) (outcome, error) {
	weights, refused := make(map[uint64]int64, len(clients)), map[uint64]bool{}
	for _, c := range clients {
		weights[c.client] = c.weight
	}
	var total outcome
	current := new(request)
	limiter, err := core.New(core.Config{
		Store:  memstore.New(memstore.Config{MaxBytes: r.budget.counters, Now: func() time.Time { return time.UnixMicro(current.now) }}),
		Logger: slog.New(slog.DiscardHandler),
		Sleep:  func(context.Context, time.Duration) {},
		Observe: func(d core.Decision) {
			if d.Allowed || d.Rule != t.rule.Name || d.Reason == core.ReasonTimeout || !t.hasOwnLimit(r.plans[current.plan]) {
				return
			}
			client, _ := current.clientOf(t.index)
			if total.requests += weights[client]; !refused[client] {
				total.clients, refused[client] = total.clients+weights[client], true
			}
		},
	})
	if err != nil {
		return total, err
	}
	rules := make([]core.Rule, len(r.byIndex))
	for i, other := range r.byIndex {
		rules[i] = other.rule
		rules[i].Routes, rules[i].Except = nil, nil
		rules[i].When = func(*core.Request) bool {
			_, matches := current.clientOf(i)
			return matches
		}
		rules[i].Key = core.KeyFunc(func(*core.Request) string {
			client, _ := current.clientOf(i)
			return string(binary.LittleEndian.AppendUint64(nil, client))
		})
	}
	rules[t.index].Limit = limit
	gate, err := limiter.Gate(rules...)
	if err != nil {
		return total, err
	}
	entering := new(core.Request)
	err = requests.each(func(req *request) {
		current, *entering = req, core.Request{IP: netip.IPv4Unspecified(), Plan: r.plans[req.plan]}
		pass, _ := gate.Enter(context.Background(), entering) // that context never ends
		pass.Done(req.status)
	})
	return total, err
}
