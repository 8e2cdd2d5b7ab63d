package overload

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// spread is the σ of the lognormal time that a worker takes.
const spread = 0.6

// A stage is a span of steady traffic to a steady backend.
type stage struct {
	length  time.Duration
	load    float64 // as a multiple of this stage's capacity
	workers int
	mean    time.Duration // that a worker takes
}

func (s stage) capacity() float64 { return float64(s.workers) / s.mean.Seconds() }

// A scenario is Poisson arrivals at workers behind one queue. They serve in order, and
// finish work whose client has left. Nobody retries.
type scenario struct {
	stages   []stage
	measured time.Duration // the end of the run that counts

	replicas int     // in front of the one backend, if more than one
	mixed    bool    // a tenth of the requests take a hundred times as long as the rest
	streams  float64 // the share of requests that stay for streamLength, and need no worker
	critical float64 // the share of requests with a higher priority
	tenants  bool    // one tenant sends nine requests in ten, and ten others the rest
}

const (
	streamLength = 30 * time.Second
	clockSkew    = 200 * time.Millisecond // between the first replica and the last
)

// deadline returns how long a client waits: a second, or more for a slow service.
func (s *scenario) deadline() time.Duration {
	if s.mixed {
		return 3 * time.Second
	}
	return max(time.Second, 20*s.stages[0].mean)
}

// work returns the time that a worker takes over one request.
func (s *scenario) work(rng *rand.Rand, mean time.Duration) time.Duration {
	scale := math.Exp(spread*rng.NormFloat64() - spread*spread/2)
	if s.mixed {
		scale /= 0.9 + 0.1*100
		if rng.IntN(10) == 0 {
			scale *= 100
		}
	}
	return time.Duration(scale * float64(mean))
}

// A request is what a limiter may know of one.
type request struct {
	critical bool
	tenant   int // 0 is the large one
}

// A result is what came of the measured part of a run. Shares are in percent.
type result struct {
	goodput  float64 // answered within the deadline, as a share of capacity
	latency  float64 // the median of those, as a multiple of that without load
	refused  float64
	favoured float64 // of the critical or small tenants' requests, those answered in time
}

// A run is one scenario behind one kind of limiter.
type run struct {
	*scenario
	from, to time.Time // the measured part
	pending  sync.WaitGroup

	mu      sync.Mutex
	rng     *rand.Rand // for the workers
	stage   stage
	busy    int
	backlog []func() // called when a worker has served each

	latencies                                   []time.Duration
	arrived, refused, favoured, favouredAnswers float64
}

// simulate runs the scenario in a bubble of virtual time.
func (s scenario) simulate(t *testing.T, c contestant, seed uint64) (r result) {
	synctest.Test(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(seed, 0))
		time.Sleep(time.Duration(rng.Int64N(int64(time.Hour)))) // so that no stage starts at a round time
		replicas := make([]limiter, max(s.replicas, 1))
		for i := range replicas {
			replicas[i] = c.make(t, &s, clockSkew*time.Duration(i)/time.Duration(max(len(replicas)-1, 1)))
		}
		run := &run{scenario: &s, rng: rand.New(rand.NewPCG(seed, 1)), to: time.Now()}
		for _, stage := range s.stages {
			run.to = run.to.Add(stage.length)
		}
		run.from = run.to.Add(-s.measured)
		for _, stage := range s.stages {
			run.enter(stage)
			for end := time.Now().Add(stage.length); time.Now().Before(end); {
				run.arrive(rng, replicas[rng.IntN(len(replicas))])
				time.Sleep(time.Duration(rng.ExpFloat64() / (stage.load * stage.capacity()) * float64(time.Second)))
			}
		}
		run.pending.Wait()
		r = run.result()
	})
	return r
}

func (r *run) enter(s stage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stage = s
}

func (r *run) arrive(rng *rand.Rand, l limiter) {
	req, isStream, arrived := request{critical: rng.Float64() < r.critical}, rng.Float64() < r.streams, time.Now()
	if r.tenants && rng.IntN(10) == 0 {
		req.tenant = 1 + rng.IntN(10)
	}
	r.pending.Add(1)
	l(req, func(done func()) {
		switch {
		case done == nil:
			r.record(req, arrived, false)
		case isStream:
			time.AfterFunc(streamLength, func() {
				done()
				r.record(req, arrived, true)
			})
		default:
			r.submit(func() {
				done()
				r.record(req, arrived, true)
			})
		}
	})
}

// submit calls served once a worker has served the request.
func (r *run) submit(served func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.backlog = append(r.backlog, served)
	r.dispatch()
}

func (r *run) dispatch() {
	for r.busy < r.stage.workers && len(r.backlog) > 0 {
		served := r.backlog[0]
		r.backlog = r.backlog[1:]
		r.busy++
		time.AfterFunc(r.work(r.rng, r.stage.mean), func() {
			r.mu.Lock()
			r.busy--
			r.dispatch()
			r.mu.Unlock()
			served()
		})
	}
}

func (r *run) record(req request, arrived time.Time, admitted bool) {
	defer r.pending.Done()
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	inTime := admitted && now.Sub(arrived) <= r.deadline()
	if inTime && now.After(r.from) && now.Before(r.to) {
		r.latencies = append(r.latencies, now.Sub(arrived))
	}
	if arrived.Before(r.from) {
		return
	}
	r.arrived++
	if !admitted {
		r.refused++
	}
	if req.critical || req.tenant > 0 {
		r.favoured++
		if inTime {
			r.favouredAnswers++
		}
	}
}

func (r *run) result() result {
	unloaded := make([]time.Duration, 10_000)
	for i := range unloaded {
		unloaded[i] = r.work(r.rng, r.stage.mean)
	}
	return result{
		goodput:  100 * float64(len(r.latencies)) / (r.stage.capacity() * r.measured.Seconds()),
		latency:  median(r.latencies) / median(unloaded),
		refused:  100 * r.refused / r.arrived,
		favoured: 100 * r.favouredAnswers / r.favoured,
	}
}

func median(ds []time.Duration) float64 {
	if len(ds) == 0 {
		return math.NaN()
	}
	slices.Sort(ds)
	return ds[len(ds)/2].Seconds()
}
