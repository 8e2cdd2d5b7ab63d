package core

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/wait"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// The first in a queue is woken when this limiter frees a slot. It learns of
// other replicas' slots by asking, at first soon and then less often.
const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = 200 * time.Millisecond
)

// planQueue reports whether c can queue for its slot. If so, its op does not
// stop the batch, and takes no slot ahead of those that wait.
func (a *attempt) planQueue(c *claim, op *store.Op) bool {
	room := c.room()
	if room == 0 {
		return false
	}
	waiting := a.queues.Len(lineOf(op))
	c.queues = waiting < room || c.quota.has(withDropOldest)
	if op.Soft = c.queues; c.queues && waiting > 0 {
		op.Verb = strategy.Check
	}
	return c.queues
}

// awaitSlots takes all of the request's slots at once, queueing for whichever
// is lacking. It may refuse the request.
func (a *attempt) awaitSlots(ctx context.Context, start time.Time) error {
	var slots batch
	var places []int // of the slots among the claims
	lacking := -1
	for i := range a.claims {
		if c, op := &a.claims[i], &a.ops[i]; c.quota.isSlot() {
			if lacking < 0 && c.queues && a.queues.Len(lineOf(op)) > 0 {
				lacking = i
			}
			op.Verb, op.Soft = strategy.Spend, c.rule.Shadow
			slots.add(c, op)
			places = append(places, i)
		}
	}
	q := queueing{attempt: a, start: start}
	defer q.leave()
	for {
		if lacking >= 0 {
			if err := q.await(ctx, lacking); err != nil || !a.pass.Allowed {
				return err
			}
		}
		if err := a.apply(ctx, &slots); err != nil {
			return err
		}
		lacking, a.failure = -1, cmp.Or(a.failure, slots.failure)
		for n, i := range places {
			a.claims[i], a.results[i] = slots.claims[n], slots.results[n]
			if a.claims[i].queues && a.results[i].Verdict == strategy.Refused && (lacking < 0 || i == q.claim) {
				lacking = i
			}
		}
		if a.judge(); lacking < 0 || !a.pass.Allowed {
			return nil
		}
	}
}

// queueing is a request's stay in the queue of one of its claims.
type queueing struct {
	*attempt
	start time.Time
	claim int
	place *wait.Place
	poll  time.Duration // 0 until it is first
}

func (q *queueing) leave() {
	if q.place != nil {
		q.place.Leave()
		q.claims[q.claim].rule.waiting.Add(-1)
		q.place, q.poll = nil, 0
	}
}

// await waits until it is worth asking for claim i's slot, or refuses the request.
func (q *queueing) await(ctx context.Context, i int) error {
	c := &q.claims[i]
	if q.place == nil || q.claim != i {
		q.leave()
		if q.claim, q.place = i, q.queues.Join(lineOf(&q.ops[i]), c.room(), c.quota.has(withDropOldest)); q.place == nil {
			q.refuse(i, ReasonBusy, guessedRetry)
			return nil
		}
		c.rule.waiting.Add(1)
		if q.req.OnWait != nil {
			q.req.OnWait()
		}
	}
	var poll, patience, timeout <-chan time.Time
	if q.poll > 0 {
		poll = time.After(q.poll)
	}
	if c.rule.Wait > 0 {
		patience = time.After(time.Until(q.start.Add(c.rule.Wait)))
	}
	if q.timed != nil {
		timeout = time.After(time.Until(q.deadline()))
	}
	select {
	case <-q.place.Wake:
		q.poll = firstPoll
	case <-poll:
		q.poll = min(2*q.poll, lastPoll)
	case <-q.place.Dropped:
		q.refuse(i, ReasonDropped, guessedRetry)
	case <-patience:
		q.refuse(i, ReasonBusy, guessedRetry)
	case <-timeout:
		q.decider, q.pass = i, refusal(q.timed, ReasonTimeout, 0)
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// wakeQueues tells the queues of the slots that b has released.
func (l *Limiter) wakeQueues(b *batch) {
	for i := range b.claims {
		if c := &b.claims[i]; c.quota.isSlot() && c.rule.waiting.Load() > 0 {
			l.queues.Wake(lineOf(&b.ops[i]))
		}
	}
}
