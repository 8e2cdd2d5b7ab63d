package admin

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/bounded"
	"github.com/sluice/sluice/core/internal/keypart"
)

const (
	refusedBuckets = 64
	bucketEntries  = 8
	maxListed      = 20
)

// refusedClients finds the clients with the most recent refusals, in a fixed number of entries.
// Each refusal is a vote in its client's bucket: see [bounded.Vote]. A client with over a ninth of
// its bucket's refusals keeps its entry.
type refusedClients struct{ buckets [refusedBuckets]bucket }

type bucket struct {
	mu sync.Mutex
	// minute is the latest minute that the entries count.
	minute int64
	// crowdedUntil is the second until which the bucket counts as flooded.
	crowdedUntil int64
	// Each entry belongs to the candidate with the same index.
	candidates [bucketEntries]bounded.Candidate
	entries    [bucketEntries]entry
}

// An entry counts one client under one rule.
type entry struct {
	// minutes counts the refusals since the client got the entry.
	minutes [historyMinutes]uint64
	sighting
	reason         core.Reason
	shadow         bool
	cost, capacity int64
}

var seed = maphash.MakeSeed()

// identify returns a hash of d's rule and client, which no client can choose.
func identify(d *core.Decision) uint64 {
	id := struct {
		rule, user string
		key        [16]byte
	}{rule: d.Rule, key: d.Key}
	if d.Key == (core.KeyDigest{}) {
		id.user = d.Request.User
		id.key = d.Request.IP.As16()
	}
	return maphash.Comparable(seed, id)
}

func (c *refusedClients) add(id uint64, d *core.Decision, now int64) {
	b := &c.buckets[id%refusedBuckets]
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance(now / 60)
	i, fresh := bounded.Vote(b.candidates[:], id)
	if i < 0 {
		b.crowdedUntil = now + 2
		return
	}
	e := &b.entries[i]
	if fresh {
		*e = entry{}
	}
	e.minutes[b.minute%historyMinutes]++
	e.see(d, now)
	e.reason = d.Reason
	e.shadow = d.Shadow
	e.cost = d.Cost
	e.capacity = d.Capacity
	// Only this step allocates, so during a flood it waits for a client's second refusal.
	if e.name == "" && (b.candidates[i].Votes > 1 || now >= b.crowdedUntil) {
		e.describe(d)
	}
}

// advance forgets the refusals, and their votes, that are too old at minute.
func (b *bucket) advance(minute int64) {
	if minute <= b.minute {
		return
	}
	for i := range b.entries {
		e := &b.entries[i]
		for m := max(b.minute, minute-historyMinutes) + 1; m <= minute; m++ {
			e.minutes[m%historyMinutes] = 0
		}
		b.candidates[i].Votes = min(b.candidates[i].Votes, e.refusals())
	}
	b.minute = minute
}

func (e *entry) refusals() (n uint64) {
	for _, count := range e.minutes {
		n += count
	}
	return n
}

// isShedCrowd reports whether the entry counts what an adaptive rule has shed under a key that all
// clients share. That is no client to act on, and the shedding history has its routes and plans.
func (e *entry) isShedCrowd() bool {
	return e.reason == core.ReasonOverloaded && e.name == keypart.Label(nil)
}

// A refusedClient is a client's recent refusals under one rule, on one replica.
type refusedClient struct {
	client
	Minutes  minuteCounts `json:"minutes"`
	Reason   core.Reason  `json:"reason"`
	Shadow   bool         `json:"shadow,omitempty"`
	Cost     int64        `json:"cost"`
	Capacity int64        `json:"capacity"`
}

// list returns the clients that are worth showing, the most refused first.
func (c *refusedClients) list(now int64) (list []refusedClient) {
	for i := range c.buckets {
		b := &c.buckets[i]
		b.mu.Lock()
		b.advance(now / 60)
		entries, minute := b.entries, b.minute
		b.mu.Unlock()
		for _, e := range entries {
			if e.name == "" || e.refusals() == 0 || e.isShedCrowd() {
				continue
			}
			listed := refusedClient{client: e.client(now), Reason: e.reason, Shadow: e.shadow, Cost: e.cost, Capacity: e.capacity}
			for age := range int64(historyMinutes) {
				listed.Minutes[age] = e.minutes[(minute+historyMinutes-age)%historyMinutes]
			}
			list = append(list, listed)
		}
	}
	slices.SortFunc(list, func(a, b refusedClient) int {
		return cmp.Or(cmp.Compare(b.Minutes.total(0), a.Minutes.total(0)), cmp.Compare(a.Digest, b.Digest))
	})
	return list
}

// A refusal is a client's last refusal, with the cost and capacity of the real request.
type refusal struct {
	Reason     core.Reason `json:"reason"`
	Cost       int64       `json:"cost"`
	Capacity   int64       `json:"capacity"`
	SecondsAgo int64       `json:"seconds_ago"`
}

type refusedState struct {
	Rule       string      `json:"rule"`
	Client     string      `json:"client"`
	Refusals   uint64      `json:"refusals"`
	Reason     core.Reason `json:"reason"`
	Shadow     bool        `json:"shadow"`
	SecondsAgo int64       `json:"seconds_ago"`
	// Replicas is how many replicas have refused the client.
	Replicas int `json:"replicas"`
	// Query names the key in a look-up, reset, ban or unban. It is nil if no key was read.
	Query *query `json:"query,omitempty"`
}

// A refusedTotal is a client's refusals on several replicas.
type refusedTotal struct {
	client   client
	latest   *refusedClient
	refusals uint64
	replicas int
}

// addRefusals adds up each client's refusals in the summaries.
func addRefusals(summaries []*summary, now int64) map[clientID]*refusedTotal {
	totals := map[clientID]*refusedTotal{}
	for _, s := range summaries {
		age := s.age(now)
		for i := range s.Refused {
			c := &s.Refused[i]
			n := c.Minutes.total(s.minutesLater(now))
			if n == 0 {
				continue
			}
			t := totals[c.id()]
			if t == nil {
				t = new(refusedTotal)
				totals[c.id()] = t
			}
			if t.client.merge(c.client, age) {
				t.latest = c
			}
			t.refusals += n
			t.replicas++
		}
	}
	return totals
}

// mostRefused lists the clients with the highest totals, most first.
func (h *Handler) mostRefused(totals map[clientID]*refusedTotal) []refusedState {
	ranked := slices.SortedFunc(maps.Values(totals), func(a, b *refusedTotal) int {
		return cmp.Or(cmp.Compare(b.refusals, a.refusals), a.client.compare(&b.client))
	})
	list := []refusedState{}
	for _, t := range ranked[:min(len(ranked), maxListed)] {
		c := &t.client
		list = append(list, refusedState{c.Rule, h.names.ofClient(c), t.refusals, t.latest.Reason, t.latest.Shadow, c.SecondsAgo, t.replicas, c.query()})
	}
	return list
}
