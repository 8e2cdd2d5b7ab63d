package delay

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

const (
	// maxCancels is how many cancellations go in one batch.
	maxCancels = 1024
	// maxRounds is how many times a request closes holes for other requests, before it leaves the rest
	// to a goroutine.
	maxRounds = 4
)

// cancel gives up r, which the item has reserved. The item then reads as unspent, since a plain refund
// could make two reservations coincide.
//
// A bucket can only take back its last reservation. The reservations behind r therefore move up by
// one, and the store is asked to cancel the last. The store refuses if a later reservation exists that
// this queue does not know, made by another process or by a request that is about to join. r then
// stays as a hole, and the next cancellation offers the hole again.
//
// One request at a time makes the offers for a queue. Other requests return at once.
func (qs *Queues) cancel(r *reservation, it *counters.Item) {
	spend := *it
	it.Result.Spent = false
	if !spend.Result.Spent {
		return
	}
	if r.length == 0 {
		_ = qs.counters.Complete(offer(&spend, r.receipt)) // A failed cancellation is written back.
		return
	}
	qs.mu.Lock()
	q := r.queue
	others := q.closing
	r.hole = &spend
	q.closing = true
	q.fresh = true
	qs.mu.Unlock()
	if !others {
		qs.closeHoles(q)
	}
}

func offer(spend *counters.Item, receipt int64) *counters.Item {
	return spend.Then(strategy.Op{Verb: strategy.Cancel, Cost: spend.Cost, Receipt: receipt})
}

// closeHoles offers the queue's holes to the store, until no new holes appear.
func (qs *Queues) closeHoles(q *queue) {
	for range maxRounds {
		reservations, offers := qs.offers(q)
		if offers == nil {
			return
		}
		var batch []*counters.Item
		for _, r := range reservations {
			if offers[r] != nil {
				batch = append(batch, offers[r])
			}
		}
		_ = qs.counters.Complete(batch...) // After a failure, each verdict is local or Unknown.
		qs.moveUp(q, reservations, offers)
	}
	go qs.closeHoles(q)
}

// offers returns the queue's reservations from the last to the first, and an offer for each hole. Each
// offer assumes that the store has taken back the holes behind it. If no offer is due, offers ends the
// closing and returns nil.
func (qs *Queues) offers(q *queue) ([]*reservation, map[*reservation]*counters.Item) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q.closing = q.fresh
	if !q.closing {
		return nil, nil
	}
	q.fresh = false
	reservations := slices.SortedFunc(slices.Values(q.reservations), func(a, b *reservation) int { return cmp.Compare(b.end(), a.end()) })
	offers := map[*reservation]*counters.Item{}
	var behind time.Duration
	for _, r := range reservations {
		switch {
		case r.hole == nil || r.inDoubt:
			behind += r.length
		case len(offers) == maxCancels:
			q.fresh = true
		default:
			offers[r] = offer(r.hole, r.receipt+(behind-r.shift).Microseconds())
		}
	}
	return reservations, offers
}

// moveUp closes the holes that the store has taken back.
func (qs *Queues) moveUp(q *queue, reservations []*reservation, offers map[*reservation]*counters.Item) {
	taken := func(r *reservation) bool { return offers[r] != nil && offers[r].Result.Verdict == strategy.Allowed }
	qs.mu.Lock()
	defer qs.mu.Unlock()
	var freed time.Duration
	for _, r := range slices.Backward(reservations) {
		r.inDoubt = r.inDoubt || offers[r] != nil && offers[r].Result.Verdict == strategy.Unknown
		if taken(r) {
			freed += r.length
		} else if freed > 0 {
			r.shift += freed
			select {
			case r.moved <- struct{}{}:
			default:
			}
		}
	}
	q.reservations = slices.DeleteFunc(q.reservations, taken)
	if freed == 0 && len(offers) == maxCancels {
		q.fresh = false // The store would refuse the earlier holes too.
	}
}
