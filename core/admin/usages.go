package admin

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const (
	// maxLookedUp is how many of the clients nearest their limit are looked up, to choose those to list.
	maxLookedUp = 2 * maxListed
	// usageLife is how long the result is used, however many pages are open.
	usageLife = 2 * time.Second
)

type nearState struct {
	Rule      string `json:"rule"`
	Client    string `json:"client"`
	Used      int64  `json:"used"`
	Capacity  int64  `json:"capacity"`
	Remaining int64  `json:"remaining"`
	// ResetSeconds is how soon the whole quota is back.
	ResetSeconds int64 `json:"reset_seconds"`
	// SecondsAgo is the age of the client's last request.
	SecondsAgo int64  `json:"seconds_ago"`
	Query      *query `json:"query"`
}

// nearestLimit lists the clients that have used most of their limit, and are not being refused for that.
// A replica knows only what a client had used when its last request began. So the store is asked
// for the present figures, which reflect settled costs, refunds, refills and operators' changes.
func (h *Handler) nearestLimit(ctx context.Context, clients []nearClient, refused map[clientID]*refusedTotal, stats *core.Stats) []nearState {
	clients = pickNearest(clients, maxLookedUp)
	if stats.Shared == nil || !stats.Shared.Degraded {
		var looking sync.WaitGroup // The store batches look-ups that are made together.
		for i := range clients {
			c := &clients[i]
			// A Local rule's count is on the replica that has reported it.
			if rule := ruleIn(stats, c.Rule); rule != nil && (!rule.Local || stats.Shared == nil) {
				looking.Go(func() { h.update(ctx, c, rule) })
			}
		}
		looking.Wait()
	}
	clients = slices.DeleteFunc(clients, func(c nearClient) bool {
		return c.Used <= 0 || c.Used >= c.Capacity && refused[c.id()] != nil
	})
	list := []nearState{}
	for _, c := range pickNearest(clients, maxListed) {
		list = append(list, nearState{c.Rule, h.names.ofClient(&c.client), c.Used, c.Capacity, max(c.Capacity-c.Used, 0), c.ResetIn, c.SecondsAgo, c.query()})
	}
	return list
}

// update gives c the store's figures. It leaves c as it is if those cannot be had.
func (h *Handler) update(ctx context.Context, c *nearClient, rule *core.Rule) {
	usage, ok := h.usages.get(c)
	if !ok {
		if usage, ok = h.lookUp(ctx, c.query(), rule); !ok {
			return
		}
		h.usages.put(c, usage)
	}
	c.Used = usage.Used
	c.Capacity = usage.Capacity
	c.ResetIn = max(int64(math.Ceil(time.Until(usage.Reset).Seconds())), 0)
	if usage.Capacity == math.MaxInt64 {
		c.Used = 0
	}
}

// lookUp returns the usage of a listed client, and false if the store fails or the limit would be a guess.
func (h *Handler) lookUp(ctx context.Context, q *query, rule *core.Rule) (_ core.Usage, ok bool) {
	// The service's own functions may panic without a real request. An action on the client reports that.
	defer func() { _ = recover() }()
	req, err := q.request(rule)
	k := &key{rule: rule, request: req}
	if err != nil || k.ruleLimit.UnmarshalText([]byte(q.RuleLimit)) != nil {
		return core.Usage{}, false
	}
	k.usage, err = h.limiter.Peek(core.WithRuleLimit(ctx, k.ruleLimit), rule.Name, req)
	return k.usage, err == nil && k.checkSure() == nil
}

// usages keeps the results of look-ups for usageLife, or until a replica reports other figures.
type usages struct {
	mu    sync.Mutex
	since time.Time
	known map[usageID]core.Usage
}

type usageID struct {
	clientID
	reported int64
}

func (u *usages) get(c *nearClient) (core.Usage, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.since) >= usageLife {
		u.known = nil
	}
	usage, ok := u.known[usageID{c.id(), c.Used}]
	return usage, ok
}

func (u *usages) put(c *nearClient, usage core.Usage) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.known == nil {
		u.known = map[usageID]core.Usage{}
		u.since = time.Now()
	}
	u.known[usageID{c.id(), c.Used}] = usage
}

// forget drops every result, as an operator may have changed it.
func (u *usages) forget() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.known = nil
}
