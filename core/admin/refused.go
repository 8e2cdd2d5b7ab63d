package admin

import (
	"cmp"
	"encoding/hex"
	"hash/maphash"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/keypart"
)

const (
	refusedBuckets = 64
	bucketPlaces   = 8
	maxListed      = 20
	maxKeptText    = 256
)

// refusedClients finds the clients with the most recent refusals, in a fixed
// number of places. Each bucket is a Misra-Gries summary: a refusal adds a vote
// to its client's place or, if there is none to be had, takes a vote from every
// place. So a flood of new keys cancels itself out, and a client with over a
// ninth of its bucket's refusals keeps its place.
type refusedClients struct{ buckets [refusedBuckets]bucket }

type bucket struct {
	mu           sync.Mutex
	minute       int64 // the latest that the places count
	crowdedUntil int64 // a second
	places       [bucketPlaces]place
}

// A place is one client under one rule. It is free if it has no votes.
type place struct {
	id, votes      uint64
	minutes        [historyMinutes]uint64 // refusals since it took the place
	last           int64                  // a second
	reason         core.Reason
	shadow         bool
	cost, capacity int64

	rule, client string // client is "" until the place is worth showing
	key          core.KeyDigest
	user, plan   string            // with parts, what chooses its limit
	parts        map[string]string // those of the key that may be shown; never changed
	ip           netip.Addr
	limit        core.Limit // that the rule chose for its last refusal outside an override
}

var seed = maphash.MakeSeed()

// identify returns a number for d's rule and client, which no client can choose.
func identify(d *core.Decision) uint64 {
	id := struct {
		rule, user string
		key        [16]byte
	}{rule: d.Rule, key: d.Key}
	if d.Key == (core.KeyDigest{}) {
		id.user, id.key = d.Request.User, d.Request.IP.As16()
	}
	return maphash.Comparable(seed, id)
}

func (c *refusedClients) add(d *core.Decision, now int64) {
	id := identify(d)
	b := &c.buckets[id%refusedBuckets]
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance(now / 60)
	p := b.placeFor(id)
	if p == nil {
		for i := range b.places {
			b.places[i].votes--
		}
		b.crowdedUntil = now + 2
		return
	}
	p.votes++
	p.minutes[b.minute%historyMinutes]++
	p.last, p.reason, p.shadow = max(p.last, now), d.Reason, d.Shadow
	p.cost, p.capacity = d.Cost, d.Capacity
	p.limit = cmp.Or(d.RuleLimit(), p.limit)
	// Only this allocates, so in a crowd it waits for a client's second refusal.
	if p.client == "" && (p.votes > 1 || now >= b.crowdedUntil) {
		p.rule, p.client, p.key = d.Rule, d.Client(), d.Key
		p.user, p.plan, p.ip = kept(d.Request.User), kept(d.Request.Plan), d.Request.IP
		p.parts = d.Parts()
		maps.DeleteFunc(p.parts, func(name, value string) bool {
			// An outgoing call's host may stand in for a part without being one.
			return value == "" || len(value) > maxKeptText || name == keypart.Callee
		})
	}
}

// kept returns a copy of s that pins no request in memory, or "" if s is too long.
func kept(s string) string {
	if len(s) > maxKeptText {
		return ""
	}
	return strings.Clone(s)
}

// placeFor returns id's place, a new one, or nil if the bucket is full.
func (b *bucket) placeFor(id uint64) (free *place) {
	for i := range b.places {
		if p := &b.places[i]; p.id == id {
			return p
		} else if p.votes == 0 {
			free = p
		}
	}
	if free != nil {
		*free = place{id: id}
	}
	return free
}

// advance forgets the refusals, and their votes, that are too old at minute.
func (b *bucket) advance(minute int64) {
	if minute <= b.minute {
		return
	}
	for i := range b.places {
		p := &b.places[i]
		for m := max(b.minute, minute-historyMinutes) + 1; m <= minute; m++ {
			p.minutes[m%historyMinutes] = 0
		}
		p.votes = min(p.votes, p.refusals())
	}
	b.minute = minute
}

func (p *place) refusals() (n uint64) {
	for _, count := range p.minutes {
		n += count
	}
	return n
}

// all yields a copy of each place that is worth showing.
func (c *refusedClients) all(now int64, yield func(place)) {
	for i := range c.buckets {
		b := &c.buckets[i]
		b.mu.Lock()
		b.advance(now / 60)
		places := b.places
		b.mu.Unlock()
		for _, p := range places {
			if p.client != "" && p.refusals() > 0 {
				yield(p)
			}
		}
	}
}

// find returns a place that matches, if there is one.
func (c *refusedClients) find(now int64, matches func(*place) bool) (found place, ok bool) {
	c.all(now, func(p place) {
		if matches(&p) {
			found, ok = p, true
		}
	})
	return found, ok
}

// A refusal is a client's last, with the figures of the real request.
type refusal struct {
	Reason     core.Reason `json:"reason"`
	Cost       int64       `json:"cost"`
	Capacity   int64       `json:"capacity"`
	SecondsAgo int64       `json:"seconds_ago"`
}

// query returns what names the place's key, or nil if no key was read.
func (p *place) query() *query {
	if p.key == (core.KeyDigest{}) {
		return nil
	}
	q := &query{Rule: p.rule, Digest: hex.EncodeToString(p.key[:]), Plan: p.plan, RuleLimit: limitText(p.limit), Key: map[string]string{}}
	maps.Copy(q.Key, p.parts)
	if p.user != "" {
		q.Key["user"] = p.user
	}
	if p.ip.IsValid() && strings.Contains(" "+p.client, " ip=") {
		q.Key["ip"] = p.ip.String()
	}
	return q
}

type refusedState struct {
	Rule       string      `json:"rule"`
	Client     string      `json:"client"`
	Refusals   uint64      `json:"refusals"`
	Reason     core.Reason `json:"reason"`
	Shadow     bool        `json:"shadow"`
	SecondsAgo int64       `json:"seconds_ago"`
	// Query names the key to lookup and its kin. It is nil if no key was read.
	Query *query `json:"query,omitempty"`

	key core.KeyDigest
}

// state lists the most refused clients of the rules in force, most first.
func (c *refusedClients) state(now int64, inForce map[string]bool) []refusedState {
	list := []refusedState{}
	c.all(now, func(p place) {
		if p.rule == "" || inForce[p.rule] {
			list = append(list, refusedState{p.rule, p.client, p.refusals(), p.reason, p.shadow, max(now-p.last, 0), p.query(), p.key})
		}
	})
	slices.SortFunc(list, func(a, b refusedState) int {
		return cmp.Or(cmp.Compare(b.Refusals, a.Refusals), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Client, b.Client))
	})
	return list[:min(len(list), maxListed)]
}
