package admin

import (
	"cmp"
	"slices"
)

// A nearClient is what a client had used after its last request to one replica.
type nearClient struct {
	client
	Used     int64 `json:"used"`
	Capacity int64 `json:"capacity"`
	// ResetIn is in how many seconds the whole quota is back.
	ResetIn int64 `json:"reset_in"`
}

func (c *nearClient) share() float64 { return float64(c.Used) / float64(max(c.Capacity, 1)) }

func nearerFirst(a, b nearClient) int {
	return cmp.Or(cmp.Compare(b.share(), a.share()), a.compare(&b.client))
}

// pickNearest returns at most n of the clients, and reorders the slice. Those that are near their limit
// come first. Within either group the rules take turns, because shares of different limits do not
// compare: a crowd that has used two of three logins must not hide a tenant at 60% of its month.
func pickNearest(clients []nearClient, n int) []nearClient {
	type group struct {
		rule string
		tier int // This is 0 for a client that is near its limit, and 1 for any other.
	}
	type turn struct{ tier, round, index int }
	slices.SortFunc(clients, nearerFirst)
	rounds := map[group]int{}
	turns := make([]turn, len(clients))
	for i := range clients {
		g := group{rule: clients[i].Rule}
		if clients[i].share() < nearShare {
			g.tier = 1
		}
		turns[i] = turn{g.tier, rounds[g], i}
		rounds[g]++
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Or(a.tier-b.tier, a.round-b.round, a.index-b.index) })
	picked := make([]nearClient, min(len(clients), n))
	for i := range picked {
		picked[i] = clients[turns[i].index]
	}
	return picked
}

// nearClients returns the clients that have some usage on this replica, under the rules in force.
func (h *Handler) nearClients(now int64) (list []nearClient) {
	for _, rule := range slices.Compact(slices.Sorted(h.limiter.RuleNames())) { // Gates may share a rule.
		list = append(list, h.nearest.Get(rule).list(now)...)
	}
	return list
}

// mergeNearest returns each client's latest figures in the summaries.
func mergeNearest(summaries []*summary, now int64) []nearClient {
	var list []nearClient
	index := map[clientID]int{}
	for _, s := range summaries {
		age := s.age(now)
		for _, c := range s.Nearest {
			if c.ResetIn <= age {
				continue
			}
			i, known := index[c.id()]
			if !known {
				i = len(list)
				index[c.id()] = i
				list = append(list, nearClient{})
			}
			if merged := &list[i]; merged.merge(c.client, age) {
				*merged = nearClient{merged.client, c.Used, c.Capacity, c.ResetIn - age}
			}
		}
	}
	return list
}
