package remote

import (
	"slices"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// A call is jobs that a server applies together. It is kept between uses for its memory.
type call struct {
	driver.Call
	jobs []*job

	places   map[ID]int       // of keys
	keys     []*store.Op      // the first operation on each
	counters []*store.Counter // of Limits

	sent  uint64 // the clock of [seen] when it was sent
	epoch *epoch // of its server then, or nil
}

func (c *call) reset() {
	if c.places == nil {
		c.places = map[ID]int{}
	}
	clear(c.places)
	clear(c.jobs)
	c.jobs, c.keys, c.counters = c.jobs[:0], c.keys[:0], c.counters[:0]
	c.Call = driver.Call{Keys: c.Keys[:0], Limits: c.Limits[:0], Steps: c.Steps[:0], States: c.States, Results: c.Results}
}

// add appends a job. One that repeats the last job's lone spend shares its step, so
// the server decides once for a busy key.
func (c *call) add(j *job) {
	repeats := len(c.jobs) > 0 && j.repeats(c.jobs[len(c.jobs)-1])
	c.jobs, c.Receipt = append(c.jobs, j), j.receipt
	if repeats {
		c.Steps[len(c.Steps)-1].Times++
		return
	}
	size := len(j.ops)
	for i := range j.ops {
		op := &j.ops[i]
		c.Steps = append(c.Steps, driver.Step{
			Op: op.Op, Key: c.placeOf(op, j.keys[i]), Limit: c.limitOf(op.Counter, j.queue.store), Soft: op.Soft, Batch: size, Times: 1,
		})
		size = 0
	}
}

func (j *job) repeats(last *job) bool {
	op := &j.ops[0]
	return len(j.ops) == 1 && op.Verb == strategy.Spend && op.Cost > 0 && op.Counter.Limit.Kind.Adds() && slices.Equal(j.ops, last.ops)
}

func (c *call) placeOf(op *store.Op, key string) int {
	place, ok := c.places[IDOf(op)]
	if !ok {
		place = len(c.Keys)
		c.places[IDOf(op)], c.Keys, c.keys = place, append(c.Keys, key), append(c.keys, op)
	}
	return place
}

func (c *call) limitOf(counter *store.Counter, s *Store) int {
	if i := slices.Index(c.counters, counter); i >= 0 {
		return i
	}
	limit := counter.Limit
	if limit.Kind == strategy.Concurrency && counter != clearedCounter {
		limit.Window = min(limit.Window, s.Lease.Microseconds())
	}
	c.counters, c.Limits = append(c.counters, counter), append(c.Limits, limit)
	return len(c.counters) - 1
}

// takeResults hands an answered call's results to its jobs, and notes the states that it has shown.
func (c *call) takeResults(s *Store) {
	s.seen.record(c)
	results := c.Results
	for _, j := range c.jobs {
		results = results[copy(j.results, results):]
	}
}
