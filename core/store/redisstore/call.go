package redisstore

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/luascripts"
)

// A script is Lua source with the digest by which Redis knows it.
type script struct{ source, sha string }

func newScript(source string) *script { return &script{source, redis.NewScript(source).Hash()} }

var plainScript = newScript(luascripts.Source())

const (
	maxRequestOps = 4096 // Lua can unpack fewer than 8,000 keys
	decisionSize  = 2 + 6*8
	allSpent      = 2
)

var errReply = errors.New("the script's reply is cut short")

// A call is one run of the script, in the layout that luascripts/driver.lua gives.
type call struct {
	jobs []*job
	cmd  once
	err  error

	// Kept between calls for their memory.
	args     []any
	keys     map[string]int
	counters []*store.Counter
	ops      []byte
	input    input
}

// An input is a command's argument. go-redis marshals it only as it writes the
// command, so a call that fails before that has not run.
type input struct {
	bytes   []byte
	written bool
	onWrite func() // or nil
}

func (in *input) MarshalBinary() ([]byte, error) {
	if in.written = true; in.onWrite != nil {
		in.onWrite()
	}
	return in.bytes, nil
}

// String keeps the bytes out of a hook's log.
func (in *input) String() string { return "<operations>" }

// arguments returns the command that applies the call's jobs. command is "eval" or "evalsha".
func (c *call) arguments(command string, lease time.Duration) []any {
	script, receipt := plainScript, c.jobs[0].receipt
	if receipt != "" {
		script = receiptScript
	}
	text := script.sha
	if command == "eval" {
		text = script.source
	}
	if c.keys == nil {
		c.keys = map[string]int{}
	}
	clear(c.keys)
	c.args, c.counters, c.ops = append(c.args[:0], command, text, 0), c.counters[:0], c.ops[:0]
	count, lastVerb := 0, strategy.Spend
	for run := range c.runs {
		j, size := run[0], len(run[0].ops)
		count += size
		for i := range j.ops {
			op := &j.ops[i]
			c.ops = appendShorts(c.ops, size, c.keyIndex(j.keys[i]), c.counterIndex(op.Counter))
			c.ops = append(c.ops, byte(op.Verb), flag(op.Soft))
			c.ops = appendShorts(appendDoubles(c.ops, op.Cost, op.Span, op.Receipt), len(run))
			size, lastVerb = 0, max(lastVerb, op.Verb)
		}
	}
	b := append(appendShorts(c.input.bytes[:0], len(c.counters), count), byte(lastVerb))
	for _, counter := range c.counters {
		b = appendLimit(b, &counter.Limit, lease)
	}
	b = append(b, c.ops...)
	c.input.bytes, c.input.written = b, false
	if receipt != "" {
		c.keyIndex(receipt)
	}
	c.args[2] = len(c.keys)
	c.args = append(c.args, &c.input)
	return c.args
}

// runs yields the call's jobs in order: one at a time, or together where they
// are the same lone spend. The script then decides once for a busy key.
func (c *call) runs(yield func([]*job) bool) {
	for jobs := c.jobs; len(jobs) > 0; {
		first, n := jobs[0].ops, 1
		if op := &first[0]; len(first) == 1 && op.Verb == strategy.Spend && op.Cost > 0 && op.Counter.Limit.Kind.Adds() {
			for n < len(jobs) && slices.Equal(first, jobs[n].ops) {
				n++
			}
		}
		if !yield(jobs[:n]) {
			return
		}
		jobs = jobs[n:]
	}
}

// keyIndex and counterIndex count from 1, as Lua does.

func (c *call) keyIndex(key string) int {
	i, ok := c.keys[key]
	if !ok {
		i = len(c.keys) + 1
		c.keys[key], c.args = i, append(c.args, key)
	}
	return i
}

func (c *call) counterIndex(counter *store.Counter) int {
	if i := slices.Index(c.counters, counter); i >= 0 {
		return i + 1
	}
	c.counters = append(c.counters, counter)
	return len(c.counters)
}

func appendLimit(b []byte, l *strategy.Limit, lease time.Duration) []byte {
	window := l.Window
	if l.Kind == strategy.Concurrency {
		window = min(window, lease.Microseconds())
	}
	var bounds [4]int64
	if l.Kind == strategy.Calendar {
		t := time.Now().UnixMicro() - window
		for i := range bounds {
			t = l.Boundary(t)
			bounds[i] = t
		}
	}
	b = append(append(b, l.Kind.String()...), 0)
	more := l.Ban > 0 || l.Kind == strategy.Calendar || l.Kind.IsBucket() && l.Kind != strategy.TokenBucket
	if b = append(appendDoubles(b, l.N, window, l.Capacity), flag(more)); !more {
		return b
	}
	b = appendDoubles(b, l.Slack, l.WarmUp, l.Ban, l.BanMax)
	return appendDoubles(append(b, flag(l.BanOnRefusal)), bounds[:]...)
}

func appendShorts(b []byte, values ...int) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint16(b, uint16(v))
	}
	return b
}

func appendDoubles(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(v)))
	}
	return b
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// decode fills in the results of the call's jobs.
func (c *call) decode(reply string) error {
	if len(reply) < 8 {
		return errReply
	}
	now, reply := cutDouble(reply)
	for run := range c.runs {
		for n, j := range run {
			if len(reply) < len(j.results)*decisionSize {
				return errReply
			}
			together := reply[1] == allSpent
			for i := range j.results {
				reply = cutDecision(reply, now, &j.results[i])
			}
			if together {
				all, op := j.results[0], &j.ops[0]
				for i, each := range run[n:] {
					each.results[0] = all.Before(&op.Counter.Limit, int64(len(run)-1-i)*op.Cost)
				}
				break
			}
		}
	}
	return nil
}

func cutDecision(reply string, now int64, d *strategy.Decision) (rest string) {
	d.Now, d.Verdict, d.Spent, rest = now, strategy.Verdict(reply[0]), reply[1] != 0, reply[2:]
	for _, field := range [...]*int64{&d.Used, &d.Remaining, &d.Wait, &d.Reset, &d.Ban, &d.Receipt} {
		*field, rest = cutDouble(rest)
	}
	d.Paused, d.Ban = d.Ban < 0, max(d.Ban, -d.Ban)
	return rest
}

func cutDouble(reply string) (int64, string) {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(reply[:8])))), reply[8:]
}
