package core

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/wait"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// maxWaitersPerKey keeps one client from taking all of Config.MaxWaiters,
// where its rule sets no queue.
const maxWaitersPerKey = 1000

func lineOf(op *store.Op) wait.Key { return wait.Key{Counter: op.Counter.Hash(), Digest: op.Key} }

// room returns how many of one key's requests may wait under c.
func (c *claim) room() int {
	switch {
	case c.quota.form == &leakyBucket:
		return int(min(c.quota.counter.Limit.Slack+1, 1<<30)) // the store keeps the count
	case c.quota.has(withQueue):
		return int(min(c.quota.queue, 1<<30))
	case c.rule.Wait > 0:
		return maxWaitersPerKey
	}
	return 0
}

// planWaiting fits the ops to the time that the request has, and reports
// whether it may have to wait.
func (a *attempt) planWaiting(ctx context.Context) (mayWait bool) {
	for i := range a.claims {
		switch c, op := &a.claims[i], &a.ops[i]; {
		case c.rule.Shadow:
		case c.quota.isSlot():
			mayWait = a.planQueue(c, op) || mayWait
		case op.Span > 0 && c.quota.isRate():
			mayWait = true
			if deadline, ok := ctx.Deadline(); ok {
				op.Span = max(min(op.Span, time.Until(deadline).Microseconds()-1), 0)
			}
			if a.timed != nil {
				op.Span = max(min(op.Span, time.Until(a.deadline()).Microseconds()-1), 0)
			}
		}
	}
	return mayWait
}

// wait waits for the request's turn, and then for its slots. It may refuse it.
func (a *attempt) wait(ctx context.Context) error {
	latest, queued := -1, -1
	for i := range a.claims {
		c, d := &a.claims[i], &a.results[i]
		if c.queues && queued < 0 && (d.Verdict == strategy.Refused || a.ops[i].Verb == strategy.Check) {
			queued = i
		}
		if a.hasTurn(i) && (latest < 0 || d.Wait > a.results[latest].Wait) {
			latest = i
		}
	}
	if latest < 0 && queued < 0 {
		return nil
	}

	// A request that waits holds no slot, or two could each wait for the other's.
	a.giveBack(&a.batch, func(c *claim) bool { return c.quota.isSlot() })
	start := time.Now()
	var err error
	defer a.waiters.Add(-1)
	if a.waiters.Add(1) > int64(a.config.MaxWaiters) {
		a.refuse(max(latest, queued), ReasonBusy, guessedRetry)
	} else if latest >= 0 {
		err = a.awaitTurn(ctx, latest)
	}
	if err == nil && a.pass.Allowed {
		err = a.awaitSlots(ctx, start)
	}
	a.waited += time.Since(start)
	if err != nil || !a.pass.Allowed && a.pass.Reason != ReasonTimeout {
		a.giveBack(&a.batch, everything)
	}
	return err
}

// hasTurn reports whether claim i was allowed for a later time.
func (a *attempt) hasTurn(i int) bool {
	c := &a.claims[i]
	return a.results[i].Wait > 0 && c.quota.isRate() && !c.rule.Shadow
}

// awaitTurn waits until the last of the request's turns, that of claim latest.
func (a *attempt) awaitTurn(ctx context.Context, latest int) error {
	if a.config.Sleep != nil {
		a.waited = micros(a.results[latest].Wait)
		a.config.Sleep(ctx, a.waited)
		return ctx.Err()
	}
	now, moved := time.Now(), make(chan struct{}, 1)
	turns := map[int]*wait.Turn{}
	for i := range a.claims {
		if !a.hasTurn(i) {
			continue
		}
		c, op, d := &a.claims[i], &a.ops[i], &a.results[i]
		turn := &wait.Turn{Due: now.Add(micros(d.Wait)), Receipt: d.Receipt, Moved: moved}
		if op.Counter.Limit.Kind.IsBucket() {
			turn.Length = time.Duration(min(float64(op.Cost)*float64(c.quota.window)/float64(c.quota.n), float64(maxSpan)))
		}
		if !a.turns.Join(lineOf(op), turn, c.room()) {
			a.refuse(i, ReasonBusy, micros(d.Wait))
			return nil
		}
		turns[i] = turn
		defer turn.Leave()
		c.rule.waiting.Add(1)
		defer c.rule.waiting.Add(-1)
	}

	if a.req.OnWait != nil {
		a.req.OnWait()
	}
	timer := time.NewTimer(micros(a.results[latest].Wait))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			return nil
		case <-moved:
			var left time.Duration
			for _, turn := range turns {
				left = max(left, turn.Left())
			}
			timer.Reset(left)
		case <-ctx.Done():
			for i, turn := range turns {
				turn.Cancel(a.canceller(i))
			}
			return ctx.Err()
		}
	}
}

// canceller returns a function that offers claim i's turn back, and reports
// whether the store took it. It may outlive the attempt.
func (a *attempt) canceller(i int) func(receipt int64) bool {
	l, c, op, spent := a.Limiter, a.claims[i], a.ops[i], a.results[i].Spent
	a.results[i].Spent = false // a plain refund could make two turns coincide
	return func(receipt int64) bool {
		if !spent {
			return false
		}
		var b batch
		b.addOp(&c, op.Counter, op.Key, strategy.Op{Verb: strategy.Cancel, Cost: op.Cost, Receipt: receipt})
		l.finish(&b)
		return b.results[0].Verdict == strategy.Allowed
	}
}
