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
	"github.com/sluice/sluice/core/internal/bounded"
	"github.com/sluice/sluice/core/internal/keypart"
)

const (
	refusedBuckets = 64
	bucketEntries  = 8
	maxListed      = 20
	maxKeptText    = 256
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
	// last is the second of the latest refusal.
	last           int64
	reason         core.Reason
	shadow         bool
	cost, capacity int64

	// client is "" until the entry is worth showing.
	rule, client string
	key          core.KeyDigest
	// user, plan and parts choose the client's limit.
	user, plan string
	// parts has the parts of the key that may be shown. The map is never changed.
	parts map[string]string
	ip    netip.Addr
	// limit is what the rule chose for the client's last refusal outside an override.
	limit core.Limit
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

func (c *refusedClients) add(d *core.Decision, now int64) {
	id := identify(d)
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
	e.last = max(e.last, now)
	e.reason = d.Reason
	e.shadow = d.Shadow
	e.cost = d.Cost
	e.capacity = d.Capacity
	e.limit = cmp.Or(d.RuleLimit(), e.limit)
	// Only this step allocates, so during a flood it waits for a client's second refusal.
	if e.client == "" && (b.candidates[i].Votes > 1 || now >= b.crowdedUntil) {
		e.rule = d.Rule
		e.client = d.Client()
		e.key = d.Key
		e.user = kept(d.Request.User)
		e.plan = kept(d.Request.Plan)
		e.ip = d.Request.IP
		e.parts = d.Parts()
		maps.DeleteFunc(e.parts, func(name, value string) bool {
			// An outgoing call's host may stand in for a part, but is not itself a part.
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

// all yields a copy of each entry that is worth showing.
func (c *refusedClients) all(now int64, yield func(entry)) {
	for i := range c.buckets {
		b := &c.buckets[i]
		b.mu.Lock()
		b.advance(now / 60)
		entries := b.entries
		b.mu.Unlock()
		for _, e := range entries {
			if e.client != "" && e.refusals() > 0 {
				yield(e)
			}
		}
	}
}

// find returns an entry that matches, if there is one.
func (c *refusedClients) find(now int64, matches func(*entry) bool) (found entry, ok bool) {
	c.all(now, func(e entry) {
		if matches(&e) {
			found = e
			ok = true
		}
	})
	return found, ok
}

// A refusal is a client's last refusal, with the cost and capacity of the real request.
type refusal struct {
	Reason     core.Reason `json:"reason"`
	Cost       int64       `json:"cost"`
	Capacity   int64       `json:"capacity"`
	SecondsAgo int64       `json:"seconds_ago"`
}

// query returns the query that names the entry's key, or nil if no key was read.
func (e *entry) query() *query {
	if e.key == (core.KeyDigest{}) {
		return nil
	}
	q := &query{Rule: e.rule, Digest: hex.EncodeToString(e.key[:]), Plan: e.plan, RuleLimit: limitText(e.limit), Key: map[string]string{}}
	maps.Copy(q.Key, e.parts)
	if e.user != "" {
		q.Key["user"] = e.user
	}
	if e.ip.IsValid() && strings.Contains(" "+e.client, " ip=") {
		q.Key["ip"] = e.ip.String()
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
	// Query names the key in a look-up, reset, ban or unban. It is nil if no key was read.
	Query *query `json:"query,omitempty"`

	key core.KeyDigest
}

// state lists the most refused clients of the rules in force, most first.
func (c *refusedClients) state(now int64, inForce map[string]bool) []refusedState {
	list := []refusedState{}
	c.all(now, func(e entry) {
		if e.rule == "" || inForce[e.rule] {
			list = append(list, refusedState{e.rule, e.client, e.refusals(), e.reason, e.shadow, max(now-e.last, 0), e.query(), e.key})
		}
	})
	slices.SortFunc(list, func(a, b refusedState) int {
		return cmp.Or(cmp.Compare(b.Refusals, a.Refusals), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Client, b.Client))
	})
	return list[:min(len(list), maxListed)]
}
