package core

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
)

// A Decision is one rule's verdict on one request. A request that times out gets a second decision,
// with [ReasonTimeout], from the rule that has the Timeout.
type Decision struct {
	// Rule is "" for a refusal by a deny list.
	Rule string
	// Allowed says that the rule had no objection. Otherwise Reason and RetryAfter describe the
	// objection.
	Allowed    bool
	Reason     Reason
	RetryAfter time.Duration
	// Shadow says that the rule's objection changes nothing.
	Shadow bool
	// Admitted says that the gate as a whole allowed the request. If the gate did not, the cost was
	// not spent, unless the request timed out in a queue.
	Admitted bool
	Cost     int64
	// Capacity, Remaining and Reset describe the rule's quota, as in a [Pass].
	Capacity, Remaining int64
	Reset               time.Time
	// Waited is how long the request waited under this rule, for quota or a slot.
	Waited time.Duration
	// Key is the digest of the key. It is zero if no key was counted.
	Key KeyDigest
	// Request, like the Client and Parts methods, is valid only during the call.
	Request *Request
	// Context is the request's, for its values and its trace. It may have ended.
	Context context.Context

	key    []byte
	reader *keypart.Reader[*Request] // This reader has read the key.
	quota  *quota.Quota              // The quota is nil under an override.
}

// A KeyDigest stands for a key without showing it. With a store in memory, it
// holds only within the process.
type KeyDigest [16]byte

// Client describes the key for a person, as in "ip=192.0.2.1 json:email=#1f3c…".
// It shows an IP, a user, a route, an event or what has [ShownAs], and only a digest
// of anything else. It can hold any text that a user's name can.
func (d Decision) Client() string {
	if d.Key != (KeyDigest{}) {
		return d.reader.Label(d.key)
	}
	var key []byte
	if ip := d.Request.IP; ip.IsValid() {
		key = keypart.AppendIP(key, ip, ip.BitLen())
	}
	if d.Request.User != "" {
		key = keypart.Append(key, keypart.User, d.Request.User)
	}
	if key == nil {
		return "unknown"
	}
	return keypart.Label(key)
}

// Parts returns the parts of the key that [Decision.Client] shows, uncut and by their
// names in [Key.Parts]. It is nil if no key was counted.
func (d Decision) Parts() map[string]string {
	if d.Key == (KeyDigest{}) {
		return nil
	}
	return d.reader.Values(d.key)
}

// RuleLimit returns the limit that the rule chose for the request, for [WithRuleLimit]. It is zero if
// an override took the limit's place, or if the request was refused before a limit was chosen.
func (d Decision) RuleLimit() Limit {
	if d.quota == nil {
		return Limit{}
	}
	return Limit{d.quota.Terms}
}

type observer struct{ observe func(Decision) }

// Observe adds a function like [Config.Observe], until stop is called.
func (l *Limiter) Observe(f func(Decision)) (stop func()) {
	o := &observer{f}
	l.changeObservers(func(list []*observer) []*observer { return append(list, o) })
	return func() {
		l.changeObservers(func(list []*observer) []*observer {
			return slices.DeleteFunc(list, func(other *observer) bool { return other == o })
		})
	}
}

func (l *Limiter) changeObservers(change func([]*observer) []*observer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var list []*observer
	if old := l.observers.Load(); old != nil {
		list = slices.Clone(*old)
	}
	list = change(list)
	if len(list) == 0 {
		l.observers.Store(nil)
		return
	}
	l.observers.Store(&list)
}
