package adaptive

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A backend is workers behind one queue, and callers who each send again as soon as they may.
type backend struct {
	Controller
	rng     *rand.Rand
	clock   time.Duration
	ceiling time.Duration
	lag     float64 // the share of slots that are on their way to a caller

	waiting []time.Duration // when each was admitted
	working []job           // by their ends
}

type job struct{ admitted, ends time.Duration }

// A traffic lasts so long, and has so many callers and workers.
type traffic struct {
	length           time.Duration
	callers, workers int
	mean             time.Duration
}

// run returns the throughput as a share of what the callers could get, and the
// mean latency as a multiple of the workers'.
func (b *backend) run(t traffic) (throughput, latency float64) {
	var count, total float64
	for end := b.clock + t.length; b.clock < end; {
		b.Advance(b.clock)
		b.SetWaiting(int64(t.callers) > b.Limit())
		for b.inFlight < min(b.Limit()-int64(b.lag*float64(b.Limit())), int64(t.callers)) {
			b.Add(1)
			b.waiting = append(b.waiting, b.clock)
		}
		for ; len(b.waiting) > 0 && len(b.working) < t.workers; b.waiting = b.waiting[1:] {
			j := job{b.waiting[0], b.clock + duration(t.mean.Seconds()*math.Exp(b.rng.NormFloat64()/2-0.125))}
			i, _ := slices.BinarySearchFunc(b.working, j, func(a, b job) int { return int(a.ends - b.ends) })
			b.working = slices.Insert(b.working, i, j)
		}
		j := b.working[0]
		b.working, b.clock = b.working[1:], j.ends
		b.Advance(b.clock)
		b.Add(-1)
		b.Observe(Sample{Latency: j.ends - j.admitted, Ceiling: b.ceiling})
		count, total = count+1, total+(j.ends-j.admitted).Seconds()
	}
	return count * t.mean.Seconds() / t.length.Seconds() / float64(min(t.callers, t.workers)), total / count / t.mean.Seconds()
}

func newBackend(seed uint64) *backend {
	return &backend{rng: rand.New(rand.NewPCG(seed, 0)), clock: time.Hour + time.Duration(seed)*1700*time.Millisecond}
}

const (
	ms    = time.Millisecond
	crowd = 1 << 20
)

func TestLimitFollowsTheBackend(t *testing.T) {
	calm, busy := traffic{time.Minute, 20, 40, 50 * ms}, traffic{time.Minute, crowd, 40, 50 * ms}
	for name, stages := range map[string][]traffic{
		"cold":                    {busy},
		"a surge":                 {calm, busy},
		"many workers":            {{10 * time.Second, crowd, 1000, 200 * ms}},
		"fewer workers":           {busy, {time.Minute, crowd, 10, 50 * ms}},
		"more workers":            {busy, {5 * time.Second, crowd, 160, 50 * ms}},
		"a little slower":         {busy, {30 * time.Second, crowd, 40, 80 * ms}},
		"much slower":             {busy, {time.Minute, crowd, 40, 250 * ms}},
		"quicker":                 {busy, {15 * time.Second, crowd, 40, 10 * ms}},
		"a stall":                 {busy, {ms, crowd, 40, 50 * ms}, {100 * ms, crowd, 40, 3 * time.Second}, {30 * time.Second, crowd, 40, 50 * ms}},
		"calm again":              {busy, {5 * time.Second, 20, 40, 50 * ms}},
		"slower, with no queue":   {calm, {15 * time.Second, 200, 400, 500 * ms}},
		"health checks, and then": {{30 * time.Second, 1, 40, ms}, {5 * time.Second, 100, 400, 100 * ms}},
	} {
		for seed := range uint64(3) {
			b := newBackend(seed)
			for _, stage := range stages {
				b.run(stage)
			}
			last := stages[len(stages)-1]
			last.length = 30 * time.Second
			if throughput, latency := b.run(last); throughput < 0.93 || latency > 1.6 {
				t.Errorf("%s, seed %d: throughput %.2f, latency %.2f", name, seed, throughput, latency)
			}
		}
	}
}

func TestOverloadShowsAlthoughSlotsAreSlowToChangeHands(t *testing.T) {
	b, busy := newBackend(1), traffic{10 * time.Second, crowd, 20, 50 * ms}
	b.lag = 0.1
	b.run(busy)
	if throughput, latency := b.run(busy); throughput < 0.9 || latency > 1.6 {
		t.Errorf("throughput %.2f, latency %.2f", throughput, latency)
	}
}

func TestCeilingCostsThroughputAndIsLifted(t *testing.T) {
	b := newBackend(1)
	b.ceiling = 100 * ms
	usual, slow := traffic{30 * time.Second, crowd, 40, 50 * ms}, traffic{time.Minute, crowd, 40, 200 * ms}
	b.run(usual)
	b.run(slow)
	if b.Limit() > 2 {
		t.Errorf("above the ceiling, the limit is %d", b.Limit())
	}
	b.run(usual)
	if throughput, _ := b.run(usual); throughput < 0.93 {
		t.Errorf("below it again, throughput is %.2f", throughput)
	}
}

func TestAnySamplesLeaveAUsableLimit(t *testing.T) {
	for seed := range uint64(200) {
		rng, c, now := rand.New(rand.NewPCG(seed, 0)), new(Controller), time.Hour
		span := func() time.Duration { return time.Duration(rng.Int64N(1 << rng.IntN(20+int(seed%24)))) }
		for range 3000 {
			now += span()
			c.Advance(now)
			if c.inFlight < c.Limit() && rng.IntN(4) > 0 {
				c.Add(1 + rng.Int64N(c.Limit()-c.inFlight))
			} else if c.inFlight > 0 {
				c.Add(-1)
				c.Observe(Sample{span(), End(rng.IntN(4)), span() * time.Duration(seed%2)})
			}
			if math.IsNaN(c.limit+c.rate+c.baseline) || c.Limit() < 1 || c.Baseline() < 0 || c.Patience(true) <= 0 {
				t.Fatalf("seed %d: %+v", seed, c)
			}
		}
	}
}
