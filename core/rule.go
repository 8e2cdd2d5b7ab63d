package core

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
)

// A Rule applies a limit to a key. Only Name and Limit are required.
type Rule struct {
	// Name names the counter, in every store and across deploys. A rule that is
	// mounted twice shares its counter and charges a request once. A limiter's
	// rules that share a name must agree on limits, Key, FairBy, Shadow and Local.
	Name string

	// Limit applies unless Plans or LimitFor gives another.
	Limit Limit
	// Plans gives the limit for each [Request.Plan]. Limits with the same
	// strategy and window share a count, so a new plan applies at once.
	Plans map[string]Limit
	// LimitFor wins over Plans and Limit, unless it returns an unset or invalid limit. It is called
	// again while a request waits for a slot.
	LimitFor func(*Request) Limit

	// Key says whose counter a request spends. The default is [ByIP], or
	// [Global] if Limit is [Adaptive].
	Key Key

	// Cost is what a request spends; the default is 1. Zero spends nothing, and
	// is refused only by a ban or a debt. A negative cost is refused with 400; to
	// explain a malformed request, return 0 and let the handler reject it.
	Cost func(*Request) int64
	// Settle makes the cost a reservation, which the handler corrects with [Settle].
	Settle bool

	// Routes limits the rule to requests that match one of these patterns, such as "POST /login",
	// "/api/*", "/users/{id}" or "/users/:id". GET covers HEAD. Except lifts the rule from requests
	// that match one of its patterns.
	Routes, Except []string
	// Events limits the rule to these socket events.
	Events []string
	// When limits the rule to requests for which it returns true.
	When func(*Request) bool

	// Wait is how long a request may wait for quota or a slot, in order of
	// arrival. If quota cannot come by then, or by its context's deadline, it is
	// refused at once. An [Adaptive] limit chooses its own wait, which this can shorten.
	Wait time.Duration
	// Priority orders the requests that wait for a slot of [Adaptive], or of
	// [Concurrency] with a queue: higher goes first, and lower is refused first.
	// The default is 0. A priority that fills every slot starves those below it.
	Priority func(*Request) int
	// FairBy makes the values of a key share those slots evenly, within a priority: the next slot goes
	// to the value that holds the fewest in this process.
	FairBy Key
	// Timeout cancels the handler's context and answers 503 this long after the
	// request reached the gate, even if the handler goes on. A request that times
	// out keeps its charges, and its slots until the handler returns.
	Timeout time.Duration

	// Refund gives the cost back, and ResetOn clears the key, if it returns true
	// for the status that the client gets or that [Outcome] sets. After a panic,
	// Refund gets 500 and ResetOn is not asked. Neither is asked after a timeout,
	// or if the client disconnects before the status is written.
	// ResetOn never clears a key in which the IP stands in for a part.
	// The request's own headers were set before its handler ran, and count it.
	Refund, ResetOn func(status int) bool

	// WarnAt lists shares of the limit, such as 0.8. [Config.OnWarn] is called when a key has used
	// such a share: once in each window, whichever replica notices. A cost that may still be refunded
	// or settled counts only when its request ends.
	WarnAt []float64

	// Ban bans a key from this rule when it goes over the limit. With Refund, the
	// ban starts instead when the charges that are kept use up the limit. If
	// BanMax is set, each repeat doubles the ban, up to BanMax.
	Ban, BanMax time.Duration

	// Shadow makes the rule count and report, but never refuse, delay or set a header.
	Shadow bool
	// Local makes the rule count in this process, whatever the limiter's store.
	Local bool
	// IgnoreAllow applies the rule to clients on the allow list too.
	IgnoreAllow bool

	// Advance lets a replica prefetch a busy key's quota from a shared store this far ahead, and
	// decide without a call until the prefetched quota is spent. The limit is never exceeded.
	// Remaining and [Limiter.Peek] become approximate, and another replica's ban, pause or reset
	// applies within Advance. It suits windows and token buckets, without Wait, WarnAt or ResetOn, and
	// in a bucket without Refund or Settle. In memory it changes nothing.
	Advance time.Duration

	// OnStoreError says what happens while the store fails. The default is [FailLocal].
	OnStoreError FailureMode

	// Status and Message replace the status, 429 or for overload 503, and the text of a refusal for
	// want of quota or a slot, or for a ban.
	Status  int
	Message string
	// OnRefuse writes the rule's refusals, in place of [Config.OnRefuse].
	OnRefuse func(http.ResponseWriter, *http.Request, Pass)

	// Header gives the rule its own headers, for a unit that must not mix with
	// others: "X-Tokens" sets X-Tokens-Limit, X-Tokens-Remaining and X-Tokens-Reset.
	Header string
}

// A FailureMode is what a rule does while its store fails. In every mode, a
// ban that this process has seen holds.
type FailureMode uint8

const (
	// FailLocal goes on counting in memory, from the last usage that this process saw.
	FailLocal = FailureMode(counters.FailLocal)
	// FailOpen allows every request.
	FailOpen = FailureMode(counters.FailOpen)
	// FailClosed refuses every request, with 503.
	FailClosed = FailureMode(counters.FailClosed)
)

// Succeeded reports whether status is 2xx. It suits [Rule.Refund] and [Rule.ResetOn].
func Succeeded(status int) bool { return status/100 == 2 }

// A RuleError is a validation error in a rule. [Limiter.Gate] and [Gate.Update] join a RuleError for
// each problem that they find.
type RuleError struct {
	Rule  string // Rule is the rule's name.
	Index int    // Index is the rule's position among the rules, from 0.
	Field string // Field is a name such as "Limit", "Routes" or `Plans["pro"]`.
	Err   error  // Err says what is wrong, and how to fix it.

	// InPlans says that the error is in the limit of Plan.
	InPlans bool
	Plan    string
	// Conflict names another field, if the error is that the limit cannot go with that field.
	Conflict string
}

func (e *RuleError) Error() string {
	if e.Rule == "" {
		return fmt.Sprintf("sluice: rule %d: %s: %v", e.Index+1, e.Field, e.Err)
	}
	return fmt.Sprintf("sluice: rule %q: %s: %v", e.Rule, e.Field, e.Err)
}

func (e *RuleError) Unwrap() error { return e.Err }
