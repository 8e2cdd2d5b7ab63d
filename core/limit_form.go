package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

const (
	maxCount = strategy.MaxCount
	maxSpan  = strategy.MaxSpan * time.Microsecond
)

// A form is what the limits of one constructor have in common.
type form struct {
	name      string
	kind      strategy.Kind
	modifiers modifier // that it takes
}

var (
	slidingWindow = form{"sliding-window", strategy.SlidingWindow, 0}
	tokenBucket   = form{"token-bucket", strategy.TokenBucket, withBurst | withWarmUp}
	leakyBucket   = form{"leaky-bucket", strategy.LeakyBucket, withQueue}
	fixedWindow   = form{"fixed-window", strategy.FixedWindow, 0}
	calendar      = form{"calendar", strategy.Calendar, 0}
	cooldown      = form{"cooldown", strategy.Cooldown, 0}
	concurrency   = form{"concurrency", strategy.Concurrency, withQueue | withDropOldest}
	bandwidth     = form{"bandwidth", strategy.TokenBucket, withUpload}
	unlimited     = form{"unlimited", strategy.Unlimited, 0}
)

type modifier uint8

const (
	withBurst modifier = 1 << iota
	withWarmUp
	withQueue
	withDropOldest
	withUpload
)

var modifierNeeds = [...]string{
	"Burst needs strategy token-bucket",
	"WarmUp needs strategy token-bucket",
	"Queue needs strategy leaky-bucket or concurrency",
	"DropOldest needs strategy concurrency",
	"Upload needs strategy bandwidth",
}

func (l Limit) has(m modifier) bool { return l.modifiers&m != 0 }

// check returns what is wrong with l.
func (l Limit) check() error {
	if l.form == nil {
		return errors.New("it is not set; use one such as core.SlidingWindow(100, time.Minute), or core.Unlimited()")
	}
	for i, need := range modifierNeeds {
		if l.has(1 << i &^ l.form.modifiers) {
			return fmt.Errorf("%s, but this limit is %s", need, l.form.name)
		}
	}
	switch {
	case l.n < 0 || l.n > maxCount:
		return fmt.Errorf("the count is %d; it must be from 0 to 10^15", l.n)
	case l.form == &calendar && l.window == 0:
		return errors.New("the period is unknown; use one from core.Second to core.Month")
	case l.form == &calendar && l.zone == nil:
		return errors.New("the zone is nil; use time.UTC, or one from time.LoadLocation")
	case l.has(withBurst) && (l.burst < 1 || l.burst > maxCount):
		return fmt.Errorf("the burst is %d; it must be from 1 to 10^15", l.burst)
	case l.queue < 0 || l.queue > maxCount:
		return fmt.Errorf("the queue is %d; it must be from 0 to 10^15", l.queue)
	case l.has(withDropOldest) && l.queue == 0:
		return errors.New("DropOldest needs a queue to drop from; add one with Queue")
	case l.has(withWarmUp) && checkSpan(l.warmUp) != nil:
		return fmt.Errorf("the warm-up %w", checkSpan(l.warmUp))
	case checkSpan(l.window) != nil:
		return fmt.Errorf("the window %w", checkSpan(l.window))
	}
	return nil
}

func checkSpan(d time.Duration) error {
	if d < time.Millisecond || d > maxSpan {
		return fmt.Errorf("is %v; it must be from 1ms to ten years", d)
	}
	return nil
}

// parameters returns a valid limit as its strategy takes it.
func (l Limit) parameters() strategy.Limit {
	p := strategy.Limit{Kind: l.form.kind, N: l.n, Window: l.window.Microseconds(), Capacity: l.n, Zone: l.zone}
	switch {
	case l.has(withWarmUp):
		p.Kind, p.WarmUp = strategy.WarmUp, l.warmUp.Microseconds()
		p.Slack, p.Capacity = max(l.burst-1, 0), max(l.burst, l.n)
	case l.has(withBurst):
		p.Capacity = l.burst
	case l.form == &leakyBucket:
		if p.Slack = l.n; l.has(withQueue) {
			p.Slack, p.Capacity = l.queue, max(l.queue, l.n)
		}
	case l.form == &bandwidth:
		p.Capacity = l.amountIn(time.Second)
	}
	if l.n == 0 {
		p.Capacity = 0
	}
	return p
}

// amountIn returns the limit's share of d: at least 1, and at most its count.
func (l Limit) amountIn(d time.Duration) int64 {
	return max(int64(float64(l.n)*min(d.Seconds()/l.window.Seconds(), 1)), 1)
}
