package charges

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/bounded"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// Thresholds are the shares of one limit at which a key is warned.
//
// A warning goes by the usage that is kept, while the main counter also holds what requests in flight
// may yet get back. Such a request therefore adds its cost to a pending counter until it ends, and the
// kept usage is the difference. A counter of the kept usage itself would miss all that was spent
// before the rule had thresholds.
type Thresholds struct {
	pending *store.Counter
	marks   []mark
}

// A mark is a counter that a key holds while it has been warned of a share. It is a
// fixed window with room for one claim, and each claim gives the window's length.
type mark struct {
	share   float64
	counter *store.Counter
}

// isReached reports whether used is at least the mark's share of capacity. Dividing is exact where
// multiplying is not: 0.07 of 100 is 7.
func (m mark) isReached(used, capacity int64) bool {
	return capacity > 0 && float64(used)/float64(capacity) >= m.share
}

// lasting returns the mark's counter for a claim that lasts for span.
func (m mark) lasting(span int64) *store.Counter {
	counter := *m.counter
	counter.Limit.Window = span
	return &counter
}

// A claim's cost is a random token above half of maxToken, so only one claim fits. The mark's usage
// then says which claim has won, even to a process whose first answer was lost.
const maxToken = 1 << 32

func newToken() int64 { return maxToken - rand.Int64N(maxToken/2) }

// NewThresholds returns the thresholds of a rule's limit, for shares in rising order. lease is how
// long a pending cost outlives its process, or 0 if the counters end with the process.
func NewThresholds(rule string, limit strategy.Limit, shares []float64, lease time.Duration) *Thresholds {
	// Both kinds of counter are named after the limit, so that each limit has its own.
	counter := func(role string, counts strategy.Limit) *store.Counter {
		c := store.NewCounter(rule, role, limit)
		c.Limit = counts
		return c
	}
	t := &Thresholds{pending: counter("inflight", pendingLimit(limit, lease))}
	t.pending.InFlight = true
	once := strategy.Limit{Kind: strategy.FixedWindow, N: maxToken, Capacity: maxToken, Window: limit.Window}
	for _, share := range shares {
		t.marks = append(t.marks, mark{share, counter("warned"+strconv.FormatFloat(share, 'f', -1, 64), once)})
	}
	return t
}

// Pending returns the item that notes the cost of spend as not yet kept. The item belongs in the same
// batch as spend, so that a reading sees both or neither.
func (t *Thresholds) Pending(spend *counters.Item) *counters.Item {
	it := spend.On(t.pending, strategy.Op{Cost: min(spend.Cost, strategy.MaxCount)})
	it.Soft = spend.Soft
	return it
}

// A Reading is a key's usage at one moment.
type Reading struct {
	// Main has the answer for the limit's own counter.
	Main *counters.Item
	// Pending has the pending counter's answer from the same batch. It is nil if nothing can be
	// pending.
	Pending *counters.Item
	// Added is how much of the kept usage belongs to the request that takes the reading.
	Added int64
}

// kept returns the usage that is final. It returns 0 unless the store itself has answered, because a
// replica alone cannot tell whether another replica has warned.
func (r Reading) kept() int64 {
	sure := func(it *counters.Item) bool {
		return !it.StandIn && !it.Uncounted && it.Result.Verdict != strategy.Unknown
	}
	switch {
	case !sure(r.Main):
		return 0
	case r.Pending == nil:
		return r.Main.Result.Used
	case !sure(r.Pending):
		return 0
	}
	return r.Main.Result.Used - r.Pending.Result.Used
}

// windowLeft returns how long a warning that is given now lasts. Under a limit whose window has no
// end, a key is warned once in the window's length.
func (r Reading) windowLeft() int64 {
	l := &r.Main.Counter.Limit
	d := &r.Main.Result
	switch l.Kind {
	case strategy.Calendar:
		return l.Boundary(d.Now) - d.Now
	case strategy.FixedWindow:
		return (max(d.Reset, 1)-1)%l.Window + 1 // Reservations may lie in later windows.
	}
	return l.Window
}

// A Crossing is a threshold that a key has reached.
type Crossing struct {
	Share float64
	Kept  int64
	// Until is the time from which the key can be warned of the share again.
	Until time.Time
}

const (
	maxClaims = 1 << 14
	// trustMark is how long a mark is assumed to be held, though a reset may have cleared it.
	trustMark = time.Minute
)

// Claims caches what a process knows of one rule's marks, so that a key beyond a threshold does not
// ask the store at each request. The zero value is ready, and safe for concurrent use.
type Claims struct {
	mu    sync.Mutex
	known map[counters.Key]claim
}

type claim struct {
	// out is set while a request is asking the store.
	out bool
	// doubted is the token of a claim that got no answer, or 0.
	doubted int64
	// stands is the time, on the store's clock, until which the mark is known to be held.
	stands int64
}

// worth ranks c for eviction. The claims that would soon be repeated anyway go first.
func (c claim) worth() (_ int64, evictable bool) {
	if c.out || c.doubted != 0 {
		return math.MaxInt64, true
	}
	return c.stands, true
}

// Crossed returns the thresholds that the reading has reached, and of which no
// process has warned in this window. The caller must warn of them.
func (cs *Claims) Crossed(set *counters.Set, t *Thresholds, r Reading) (crossed []Crossing) {
	kept := r.kept()
	capacity := r.Main.Counter.Limit.Capacity
	now := r.Main.Result.Now
	var left int64
	for _, m := range t.marks {
		if !m.isReached(kept, capacity) {
			break
		}
		key := counters.Key{Counter: m.counter.Hash(), Key: r.Main.Key}
		token, ok := cs.begin(key, now, !m.isReached(kept-r.Added, capacity))
		if !ok {
			continue
		}
		if left == 0 {
			left = r.windowLeft()
		}
		it := &counters.Item{Op: store.Op{Op: strategy.Op{Cost: token}, Counter: m.lasting(left), Key: r.Main.Key, Soft: true}, Mode: r.Main.Mode}
		if set.Manage(context.Background(), []*counters.Item{it}) != nil {
			cs.end(key, claim{doubted: token}) // The key's next request asks again.
			break
		}
		d := &it.Result
		cs.end(key, claim{stands: min(d.Now+d.Reset, now+left, now+trustMark.Microseconds())})
		// Once the reading's window has closed, the mark may have expired with the window.
		if d.Used == token && d.Now < now+left {
			crossed = append(crossed, Crossing{m.share, kept, time.UnixMicro(now + left)})
		}
	}
	return crossed
}

// begin returns the token with which to claim a mark, and reports whether a claim is needed. A request
// that has itself crossed the threshold always asks, since its key may have been reset.
func (cs *Claims) begin(key counters.Key, now int64, crosses bool) (token int64, ok bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c, known := cs.known[key]
	if c.out || c.stands > now && !crosses {
		return 0, false
	}
	if cs.known == nil {
		cs.known = map[counters.Key]claim{}
	}
	if !known && len(cs.known) >= maxClaims {
		victim, _ := bounded.Victim(cs.known, claim.worth)
		delete(cs.known, victim)
	}
	cs.known[key] = claim{out: true}
	if c.doubted != 0 {
		return c.doubted, true
	}
	return newToken(), true
}

func (cs *Claims) end(key counters.Key, c claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, known := cs.known[key]; known {
		cs.known[key] = c
	}
}
