package admin

import (
	"math"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const (
	nearBuckets = 8
	// nearShare is the share of its limit from which a client counts as near it.
	nearShare = 0.5
)

// nearClients finds the clients that have used the largest share of one rule's limit, in a fixed
// number of entries. A client takes the place of the one in its bucket that has used least.
type nearClients struct{ buckets [nearBuckets]nearBucket }

type nearBucket struct {
	mu sync.Mutex
	// Each entry belongs to the place with the same index.
	places  [bucketEntries]nearPlace
	entries [bucketEntries]nearEntry
}

// A nearPlace is the part of an entry that every request reads.
type nearPlace struct {
	id    uint64
	share float64
	until int64 // At this second the whole quota is back, and the place is free.
}

func (p *nearPlace) shareAt(now int64) float64 {
	if now >= p.until {
		return 0
	}
	return p.share
}

type nearEntry struct {
	sighting
	used, capacity int64
}

// add notes how much of its limit d's client has used. Seconds count from started.
func (c *nearClients) add(id uint64, d *core.Decision, now int64, started time.Time) {
	// Slots have no reset, and a limit of one is either unused or spent.
	if d.Reset.IsZero() || d.Capacity <= 1 || d.Capacity == math.MaxInt64 || d.Allowed && !d.Admitted {
		return
	}
	used := d.Capacity - d.Remaining
	share := float64(used) / float64(d.Capacity)
	b := &c.buckets[id%nearBuckets]
	// Requests of a busy key do not wait for each other while the key is far from its limit.
	if share >= nearShare {
		b.mu.Lock()
	} else if !b.mu.TryLock() {
		return
	}
	defer b.mu.Unlock()
	i := b.placeFor(id, share, now)
	if i < 0 {
		return
	}
	place, e := &b.places[i], &b.entries[i]
	if !d.Allowed && d.Remaining <= 0 { // The client is among the refused now.
		if place.id == id {
			place.until = 0
		}
		return
	}
	if place.id != id {
		*e = nearEntry{}
		e.describe(d)
	}
	*place = nearPlace{id, share, d.Reset.Unix() - started.Unix()}
	e.see(d, now)
	e.used = used
	e.capacity = d.Capacity
}

// placeFor returns the index of id's place, or of one that id may take, or -1.
func (b *nearBucket) placeFor(id uint64, share float64, now int64) int {
	found := -1
	for i := range b.places {
		p := &b.places[i]
		if p.id == id {
			return i
		}
		if other := p.shareAt(now); other < share {
			found = i
			share = other
		}
	}
	return found
}

// list returns the clients that have some usage.
func (c *nearClients) list(now int64) (list []nearClient) {
	for i := range c.buckets {
		b := &c.buckets[i]
		b.mu.Lock()
		places, entries := b.places, b.entries
		b.mu.Unlock()
		for k, e := range entries {
			if places[k].shareAt(now) > 0 {
				list = append(list, nearClient{e.client(now), e.used, e.capacity, places[k].until - now})
			}
		}
	}
	return list
}
