package quota

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A Claim is what one request asks of one quota, and what it has got.
type Claim struct {
	counters.Item
	Quota *Quota
	Index int // Index is the position among the request's claims.

	Rank  Rank
	Route Route
	Slot  Slot

	// BanCheck looks for a ban on a counter that an override has replaced. It may be nil.
	BanCheck *counters.Item
	// Pending keeps the cost from counting towards a warning until the work ends. It may be nil.
	Pending  *counters.Item
	Reserved charges.Reservation
}

// Init makes c a new claim of cost on the key's quota.
func (c *Claim) Init(q *Quota, key *store.Digest, cost int64) {
	*c = Claim{}
	c.Quota = q
	c.Op.Op = q.Op
	c.Counter = q.Account.Main
	c.Key = *key
	c.Cost = cost
	c.Mode = q.Mode
	c.Soft = q.Mode.Shadow
}

// A Rank decides a request's place in a queue, apart from its arrival.
type Rank struct {
	// Priority is higher for a request that goes sooner.
	Priority int
	// Tenant identifies the party that shares the slots evenly with others. It is 0 if the rule has no
	// FairBy.
	Tenant uint64
}

// A Route is a router's pattern, with the method if the method writes, or else the host of an outbound
// call. The zero Route stands for all requests that have neither.
type Route struct{ Method, Pattern string }

// A Slot is the plan for a claim that is taken in a queue.
type Slot struct {
	MayQueue bool
	Queued   bool
	// Sizer is nil if the quota has a fixed number of slots.
	Sizer Sizer
}

// A Sizer finds the number of slots while the service runs.
type Sizer interface {
	// Slots returns the counter most, changed to the present number of slots, and the queue's lane.
	Slots(most *store.Counter) (_ *store.Counter, lane int64)
	// Queue counts a request that has to wait, and returns q as it is for that request.
	Queue(q Queue, priority int) Queue
	// Missed notes that a request has left the queue without a slot.
	Missed(priority int)
	// Shed counts a request that has been refused, or in shadow would have been.
	Shed(priority int)
}

// IsDelayed reports whether the claim was allowed for a later time, or would have been.
func (c *Claim) IsDelayed() bool { return c.Result.Wait > 0 && c.Quota.Delays() }

// Figures returns the claim's limit, remaining and reset, as the headers give them.
func (c *Claim) Figures() (capacity, remaining int64, reset time.Time) {
	switch {
	case c.Quota.IsUnlimited():
		return math.MaxInt64, math.MaxInt64, reset
	case c.Uncounted:
		return 0, 0, reset
	case c.Quota.IsRate() || c.Result.Ban > 0:
		reset = time.Unix(respond.Reset(&c.Item), 0)
	}
	return c.Counter.Limit.Capacity, c.Result.Remaining, reset
}

// A Reason is why a request is refused. Package core lists and explains the values.
type Reason string

// These are the reasons that follow from a claim.
const (
	OverLimit   Reason = "limit"
	NeverFits   Reason = "never_fits"
	Banned      Reason = "banned"
	Busy        Reason = "busy"
	Dropped     Reason = "dropped"
	Overloaded  Reason = "overloaded"
	StoreFailed Reason = "store"
	TimedOut    Reason = "timeout"
	Canceled    Reason = "canceled"
)

// GuessedRetry is the RetryAfter of a refusal whose end is unknown.
const GuessedRetry = time.Second

// A Verdict is a refusal. The zero Verdict allows the request.
type Verdict struct {
	Reason     Reason
	RetryAfter time.Duration
	// Claim is the claim that refuses. It is nil if no claim does, as after a timeout.
	Claim *Claim
	// Err is the context's error, if the reason is Canceled.
	Err error
}

// Allows reports whether v allows the request.
func (v *Verdict) Allows() bool { return v.Reason == "" }

// Cancel returns the verdict on a request whose context has ended with err.
func Cancel(err error) Verdict { return Verdict{Reason: Canceled, Err: err} }

// Refuse returns the claim's refusal. An adaptive limit gives the same reason whenever it has no slot,
// and adds jitter to its clients' retries.
func (c *Claim) Refuse(reason Reason, retryAfter time.Duration) Verdict {
	if c.Slot.Sizer != nil && (reason == Busy || reason == Dropped) {
		reason, retryAfter = Overloaded, GuessedRetry+rand.N(4*GuessedRetry)
	}
	return Verdict{Reason: reason, RetryAfter: retryAfter, Claim: c}
}

// Verdict returns what the store's answer to the claim amounts to.
func (c *Claim) Verdict() Verdict {
	if c.Result.Verdict == strategy.Allowed {
		return Verdict{}
	}
	return c.Refuse(Objection(&c.Item))
}

// Objection explains the result of an item that was not allowed.
func Objection(it *counters.Item) (_ Reason, retryAfter time.Duration) {
	switch verdict := it.Result.Verdict; {
	case verdict == strategy.Never:
		return NeverFits, 0
	case verdict == strategy.Banned:
		return Banned, it.Wait()
	case verdict == strategy.Refused && it.IsSlot():
		return Busy, it.Wait()
	case verdict == strategy.Refused || verdict == strategy.Paused:
		return OverLimit, it.Wait()
	}
	return StoreFailed, GuessedRetry
}
