package core

import "time"

// A Charge is the final cost of one request under one rule, for [Config.OnCharge].
// It may be kept after the call.
type Charge struct {
	Rule string
	// Client describes the key for a person, as [Decision.Client] does. Parts has the same values for
	// a program, by name and uncut, without the values that are only digests.
	Client string
	Parts  map[string]string
	// Key is the digest of the key. It is zero under an [Unlimited] limit.
	Key KeyDigest
	// User and Plan are the request's, if it gave them or a rule of the gate needed them.
	User, Plan string

	// Cost is what the request has used, after settling. It is 0 after a refund
	// or a reset, and if a shadow rule would have refused.
	Cost int64
	// Used is the key's usage with this charge, when the request was let in, or else when it was settled
	// or refunded. It includes other requests in flight, and may be above Capacity. It is 0 if the
	// charge is Uncounted. Capacity is as in [Usage].
	Used, Capacity int64
	// Uncounted says that the key's usage lacks the cost: the limit is [Unlimited],
	// or the store had failed and the rule does not have [FailLocal].
	Uncounted bool
	Shadow    bool
	// Limit is the limit that applied.
	Limit Limit
	// Time is when the request was charged, on the store's clock. It tells which
	// period of a [Calendar] the cost belongs to.
	Time time.Time
	// Status is what the client got or [Outcome] set. It is 0 if the status is not known, as after a
	// panic or a timeout, or if the client left before the status was written.
	Status int
}

// A Warning says that a key has used one of the shares in [Rule.WarnAt], for
// [Config.OnWarn]. It may be kept after the call.
type Warning struct {
	// Rule, Client, Parts, Key, User and Plan are as in a [Charge], for the request
	// that has found the share used.
	Rule       string
	Client     string
	Parts      map[string]string
	Key        KeyDigest
	User, Plan string

	// Threshold is the share, as WarnAt has it.
	Threshold float64
	// Used is how much of Capacity is used for good. It leaves out what requests
	// in flight may still get back.
	Used, Capacity int64
	Shadow         bool
	// Limit is the limit that applied.
	Limit Limit
	// Until is when the window ends, and the key can get this warning again.
	Until time.Time
}
