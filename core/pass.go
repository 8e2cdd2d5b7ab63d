package core

import (
	"context"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/work"
)

// A Pass is a gate's verdict on one request.
type Pass struct {
	// Allowed says that the work may go ahead.
	Allowed bool
	// Reason says why the request was refused.
	Reason Reason
	// Rule names the rule that refused, or else the rule with the least left. It is "" if there is no
	// such rule.
	Rule string
	// Capacity, Remaining and Reset are Rule's limit, remaining and reset, as the X-RateLimit headers
	// give them: the most that can be left, what is left, and the whole second at which all the quota
	// is back. If nothing limits the request, Capacity and Remaining are math.MaxInt64. Reset is then
	// zero, as it is for slots. All three are zero for a refusal that no count led to.
	Capacity, Remaining int64
	Reset               time.Time
	// RetryAfter is how long until every rule would allow the request, if there is no other traffic.
	// It is 0 if waiting will not help. For a slot or a failing store the time is unknown, and
	// RetryAfter is a second. In overload it is from one to five seconds, at random.
	RetryAfter time.Duration
	// Status and Message are a refusal's HTTP status and its text for the client.
	Status  int
	Message string

	rule *rule
	work *work.Work // The work is nil if there is nothing to finish.
}

// A Reason is why a request was refused. It is fit for a log field or a metric label.
type Reason string

// These are the reasons for a refusal.
const (
	ReasonLimit      Reason = "limit"       // The quota is used up, or the key is paused.
	ReasonNeverFits  Reason = "never_fits"  // The cost is more than the limit can ever hold.
	ReasonBanned     Reason = "banned"      // The key is banned from the rule.
	ReasonDenied     Reason = "denied"      // The client is on a deny list.
	ReasonBusy       Reason = "busy"        // No slot is free, too many requests wait, or too many bodies are held.
	ReasonDropped    Reason = "dropped"     // A newer or higher request took the request's place in the queue.
	ReasonOverloaded Reason = "overloaded"  // An Adaptive limit has shed the request.
	ReasonTimeout    Reason = "timeout"     // The rule's Timeout passed.
	ReasonStore      Reason = "store"       // The store fails, and the rule has FailClosed.
	ReasonBadRequest Reason = "bad_request" // The request's key is ambiguous, or the cost is negative.
	ReasonNoClient   Reason = "no_client"   // The request has neither its key nor an IP.
	ReasonCanceled   Reason = "canceled"    // The request's context ended before the verdict.
)

// Err returns nil if the request was allowed, and otherwise a [*RefusedError].
func (p Pass) Err() error {
	if p.Allowed {
		return nil
	}
	return &RefusedError{Pass: p}
}

// Context returns the context for the work that the pass allows. It works with
// [Settle] and [Outcome], and ends at a rule's Timeout, with a [*RefusedError]
// as its [context.Cause]. Call cancel when the work is over.
func (p Pass) Context(parent context.Context) (_ context.Context, cancel context.CancelFunc) {
	return p.work.Context(parent)
}

// Done finishes the request: it releases its slots, and refunds or resets as
// the rules say for status. Pass 0 if the outcome is not known; the charges are
// then kept. Done is safe to call twice, and on a refused pass.
func (p Pass) Done(status int) { p.work.Done(status) }

// pass returns the outcome as a caller gets it.
func (out *outcome) pass() (p Pass) {
	out.fillPass(&p)
	return p
}

// fillPass is like pass, for a caller that has memory for the result. p must be zero.
func (out *outcome) fillPass(p *Pass) {
	v, shown := &out.verdict, out.verdict.Claim
	switch c := v.check; {
	case v.Allows():
		p.Allowed, p.work = true, out.work
		p.Capacity, p.Remaining = math.MaxInt64, math.MaxInt64
		shown = out.batch.Tightest()
	case c == nil:
		p.refuse(nil, Reason(v.Reason), 0)
	default:
		p.refuse(c.rule, Reason(v.Reason), v.RetryAfter)
		if shown == nil && c.unsure != nil && v.Reason != quota.TimedOut {
			p.Status, p.Message = c.unsure.Status, "The request cannot be counted: "+c.unsure.Cause+"."
		}
	}
	if shown != nil {
		p.Rule = shown.Quota.Account.Name
		p.Capacity, p.Remaining, p.Reset = shown.Figures()
	}
}

// err returns nil if the request is allowed, and otherwise its context's error or a [*RefusedError].
func (out *outcome) err() error {
	if v := &out.verdict; v.Allows() || v.Err != nil {
		return v.Err
	}
	return &RefusedError{Pass: out.pass()}
}
