package storetest

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A timeline is the story of one key.
type timeline struct {
	name  string
	limit strategy.Limit
	steps []step
}

type step struct {
	at   time.Duration
	verb strategy.Verb
	cost int64
	span time.Duration
	of   int   // the step, from 1, whose receipt this one uses
	n    int64 // a new limit, from this step on

	verdict strategy.Verdict // Allowed if not set
	left    int64
	wait    time.Duration
}

func (line timeline) run(t *testing.T, s store.Store) {
	l := line.limit
	receipts := make([]int64, len(line.steps)+1)
	for i, st := range line.steps {
		time.Sleep(time.Until(Start.Add(st.at)))
		if st.n > 0 {
			l.N, l.Capacity = st.n, st.n
		}
		op := spend(store.NewCounter("rule", "", l), "key")
		op.Op = strategy.Op{Verb: st.verb, Cost: st.cost, Span: micros(st.span), Receipt: cmp.Or(receipts[st.of], int64(i+1))}
		d := apply(t, s, op)[0]
		receipts[i+1] = d.Receipt
		if d.Verdict != cmp.Or(st.verdict, strategy.Allowed) || d.Remaining != st.left || d.Wait != micros(st.wait) {
			t.Fatalf("step %d, %+v: got %+v", i+1, st, d)
		}
	}
}

func with(l strategy.Limit, change func(*strategy.Limit)) strategy.Limit {
	change(&l)
	return l
}

func timelines() []timeline {
	const (
		us, ms, sec, minute, hour, day = time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour, 24 * time.Hour

		refused, banned, never = strategy.Refused, strategy.Banned, strategy.Never
		refund, cancel, charge = strategy.Refund, strategy.Cancel, strategy.Charge
	)
	lines := []timeline{
		{"sliding window", limit(strategy.SlidingWindow, 3, minute), []step{
			{at: 0, cost: 1, left: 2},
			{at: 20 * sec, cost: 2, left: 0},
			{at: minute - us, cost: 1, verdict: refused, wait: us},
			{at: minute, cost: 2, verdict: refused, left: 1, wait: 20 * sec},
			{at: minute, cost: 1, left: 0},
		}},
		{"a large sliding window is at most a slice late", limit(strategy.SlidingWindow, 200, 128*sec), []step{
			{at: 0, cost: 100, left: 100},
			{at: 900 * ms, cost: 50, left: 50},
			{at: sec, cost: 50, left: 0},
			{at: 128 * sec, cost: 1, verdict: refused, wait: 900 * ms},
			{at: 128*sec + 900*ms, cost: 150, left: 0},
		}},
		{"token bucket", limit(strategy.TokenBucket, 3, minute), []step{
			{at: 0, cost: 3, left: 0},
			{at: 19 * sec, cost: 1, verdict: refused, wait: sec},
			{at: 20 * sec, cost: 1, left: 0},
			{at: hour, cost: 1, left: 2},
		}},
		{"burst", with(limit(strategy.TokenBucket, 5, sec), func(l *strategy.Limit) { l.Capacity = 10 }), []step{
			{cost: 11, verdict: never, left: 10},
			{cost: 10, left: 0},
			{cost: 0, left: 0},
			{cost: 1, verdict: refused, wait: 200 * ms},
		}},
		{"fixed window", limit(strategy.FixedWindow, 10, minute), []step{
			{at: 7 * sec, cost: 1, left: 9},
			{at: 20 * sec, cost: 9, left: 0},
			{at: 27 * sec, cost: 1, verdict: refused, wait: 40 * sec},
			{at: 67 * sec, cost: 10, left: 0},
		}},
		{"calendar", with(limit(strategy.Calendar, 1, day), func(l *strategy.Limit) { l.Zone = time.FixedZone("west", -5*3600) }), []step{
			{at: hour, cost: 1},
			{at: 2 * hour, cost: 1, verdict: refused, wait: 3 * hour},
			{at: 5 * hour, cost: 1},
			{at: 5 * hour, cost: 1, verdict: refused, wait: day},
		}},
		{"calendar month", with(limit(strategy.Calendar, 1, 31*day), func(l *strategy.Limit) { l.Zone = time.UTC }), []step{
			{at: 31 * day, cost: 1},
			{at: 31 * day, cost: 1, verdict: refused, wait: 29 * day},
		}},
		{"cooldown", limit(strategy.Cooldown, 1, minute), []step{
			{at: 0, cost: 1},
			{at: 59 * sec, cost: 1, verdict: refused, wait: sec},
			{at: minute, cost: 1},
		}},
		{"unlimited", limit(strategy.Unlimited, strategy.MaxCount, sec), []step{
			{cost: strategy.MaxCount, left: strategy.MaxCount},
			{cost: strategy.MaxCount, left: strategy.MaxCount},
		}},
		{"a bucket reserves turns in order", limit(strategy.TokenBucket, 1, sec), []step{
			{cost: 1},
			{cost: 1, span: 2 * sec, wait: sec},
			{cost: 1, span: 2 * sec, wait: 2 * sec},
			{cost: 1, span: 2 * sec, verdict: refused, wait: 3 * sec},
			{verb: cancel, of: 2, cost: 1, verdict: refused},
			{verb: cancel, of: 3, cost: 1},
			{cost: 1, span: 2 * sec, wait: 2 * sec},
		}},
		{"leaky bucket", with(limit(strategy.LeakyBucket, 10, sec), func(l *strategy.Limit) { l.Slack = 2 }), []step{
			{cost: 1, span: hour, left: 2},
			{cost: 1, span: hour, left: 1, wait: 100 * ms},
			{cost: 1, span: hour, left: 0, wait: 200 * ms},
			{at: 30 * ms, cost: 1, span: hour, verdict: refused, wait: 70 * ms},
			{at: 100 * ms, cost: 1, span: hour, wait: 200 * ms},
		}},
		{"warm-up", with(limit(strategy.WarmUp, 2, sec), func(l *strategy.Limit) { l.WarmUp = micros(4 * sec) }), []step{
			{cost: 1, span: hour},
			{cost: 1, span: hour, wait: 1375 * ms},
			{cost: 1, span: hour, wait: 2500 * ms},
			{cost: 1, span: hour, wait: 3375 * ms},
			{cost: 1, span: hour, wait: 4000 * ms},
			{cost: 1, span: hour, wait: 4500 * ms},
			{at: 8 * sec, cost: 1},
			{at: 8 * sec, cost: 1, verdict: refused, wait: 1375 * ms},
		}},
		{"slots", limit(strategy.Concurrency, 2, 15*sec), []step{
			{cost: 1, left: 1},
			{cost: 1, left: 0},
			{cost: 1, verdict: refused, wait: sec},
			{verb: refund, of: 1, cost: 1, left: 1},
			{verb: refund, of: 1, cost: 1, verdict: refused, left: 1},
			{cost: 1, left: 0},
			{at: 10 * sec, verb: charge, of: 2, cost: 1, left: 0},
			{at: 15 * sec, verb: strategy.Check, cost: 1, left: 1},
			{at: 25 * sec, verb: strategy.Check, cost: 1, left: 2},
		}},
		{"bans double and expire", with(limit(strategy.FixedWindow, 1, minute), func(l *strategy.Limit) {
			l.Ban, l.BanMax, l.BanOnRefusal = micros(40*sec), micros(100*sec), true
		}), []step{
			{cost: 1},
			{cost: 1, verdict: banned, wait: minute},
			{at: 39 * sec, cost: 1, verdict: banned, wait: 21 * sec},
			{at: 40 * sec, cost: 1, verdict: banned, wait: 80 * sec},
			{at: 2 * minute, cost: 1},
			{at: 2 * minute, cost: 1, verdict: banned, wait: 100 * sec},
			{at: hour, cost: 1},
			{at: hour + 50*sec, cost: 1, verdict: banned, wait: 40 * sec},
			{at: hour + 51*sec, verb: strategy.Reset},
			{at: hour + 51*sec, cost: 1, verdict: banned, wait: 39 * sec},
			{at: hour + 51*sec, verb: strategy.Unban, left: 1},
			{at: hour + 51*sec, verb: strategy.Ban, span: day},
			{at: hour + 51*sec, cost: 1, verdict: banned, wait: day},
		}},
	}
	for _, kind := range []strategy.Kind{strategy.SlidingWindow, strategy.FixedWindow} {
		lines = append(lines, timeline{fmt.Sprint(kind, " reserves turns in order"), limit(kind, 2, sec), []step{
			{cost: 2},
			{cost: 1, span: sec, wait: sec},
			{cost: 2, span: 2 * sec, wait: 2 * sec},
			{cost: 1, span: 2 * sec, verdict: refused, wait: 3 * sec},
			{verb: cancel, of: 3, cost: 2},
			{cost: 1, span: sec, wait: sec},
		}})
	}
	for _, kind := range []strategy.Kind{strategy.TokenBucket, strategy.SlidingWindow, strategy.FixedWindow} {
		add := func(name string, l strategy.Limit, steps ...step) {
			lines = append(lines, timeline{fmt.Sprint(kind, " ", name), l, steps})
		}
		add("of zero", limit(kind, 0, sec), step{cost: 0, verdict: never}, step{cost: 1, verdict: never})
		add("takes a new limit at once", limit(kind, 5, day),
			step{cost: 5},
			step{cost: 1, n: 1000, left: 994},
			step{verb: strategy.Check, n: 6, left: 0},
		)
		add("refunds only the window that was charged", limit(kind, 100, minute),
			step{cost: 60, left: 40},
			step{verb: refund, of: 1, cost: 35, left: 75},
			step{at: minute, cost: 100},
			step{at: minute, verb: refund, of: 1, cost: 25, verdict: refused},
		)
		add("keeps a debt", limit(kind, 10, 10*sec),
			step{verb: charge, cost: 19},
			step{cost: 1, verdict: refused, wait: 10 * sec},
			step{verb: strategy.Reset, left: 10},
		)
		for _, n := range []int64{3, 2000, 65535, 3_000_000, strategy.MaxCount} {
			wait := sec
			if kind == strategy.TokenBucket {
				wait = time.Duration((1e6+n-1)/n) * us
			}
			add(fmt.Sprint("of ", n, " on a still clock"), limit(kind, n, sec),
				step{cost: n - 1, left: 1},
				step{cost: 1},
				step{cost: 1, verdict: refused, wait: wait},
			)
		}
	}
	return lines
}
