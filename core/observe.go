package core

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/keypart"
)

// A Decision is one rule's verdict on one request. A request that times out
// gets a second, with [ReasonTimeout], from the rule that has the Timeout.
type Decision struct {
	// Rule is "" for a refusal by a deny list.
	Rule string
	// Allowed says that the rule had no objection. Reason and RetryAfter give one.
	Allowed    bool
	Reason     Reason
	RetryAfter time.Duration
	// Shadow says that the rule's objection changes nothing.
	Shadow bool
	// Admitted says that the gate as a whole allowed the request. If it did
	// not, the cost was not spent, unless the request timed out in a queue.
	Admitted        bool
	Cost, Remaining int64
	// Waited is how long the request waited under this rule, for quota or a slot.
	Waited time.Duration
	// Key is the digest of the key. It is zero if no key was read.
	Key KeyDigest
	// Request, like the Client method, is valid only during the call.
	Request *Request

	key []byte
}

// A KeyDigest stands for a key without showing it. With a store in memory, it
// holds only within the process.
type KeyDigest [16]byte

// Client describes the key for a person, as in "ip=192.0.2.1 json:email=#1f3c…".
// It shows an IP, a user, a route or an event, and only a digest of anything
// else. It can hold any text that a user's name can.
func (d Decision) Client() string {
	if d.Key != (KeyDigest{}) {
		return keypart.Label(d.key)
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
	l.observers.Store(new(change(list)))
}

// publish hands d to the observers, and a refusal to the log if it is worth a line.
func (l *Limiter) publish(r *rule, d *Decision, log bool) {
	if list := l.observers.Load(); list != nil {
		for _, o := range *list {
			o.observe(*d)
		}
	}
	if log {
		l.log.refusal(r, d, l.finder)
	}
}

// report publishes the claims' decisions.
func (a *attempt) report() {
	observed := a.observers.Load() != nil
	timedOut := a.pass.Reason == ReasonTimeout
	for i := range a.claims {
		c := &a.claims[i]
		decides := !a.pass.Allowed && i == a.decider && !timedOut
		if !observed && !decides && !c.rule.Shadow || c.quota == c.rule.quotas.exempt {
			continue
		}
		d := a.decision(i)
		if d.Reason, d.RetryAfter = a.why(i); decides {
			d.Reason, d.RetryAfter = a.pass.Reason, a.pass.RetryAfter
		} else if c.queues && d.Reason == ReasonBusy {
			d.Reason, d.RetryAfter = "", 0 // it would have let the request wait
		}
		d.Allowed = d.Reason == ""
		if c.queues || a.hasTurn(i) {
			d.Waited = a.waited
		}
		a.publish(c.rule, &d, decides || c.rule.Shadow && !d.Allowed)
	}
	if timedOut {
		a.publish(a.timed, new(a.timeoutDecision()), true)
	}
}

func (a *attempt) decision(i int) Decision {
	c := &a.claims[i]
	return Decision{
		Rule: c.rule.Name, Shadow: c.rule.Shadow, Admitted: a.pass.Allowed,
		Cost: a.ops[i].Cost, Remaining: a.results[i].Remaining,
		Key: KeyDigest(a.ops[i].Key), Request: &a.req, key: a.keys[c.from:c.to],
	}
}

func (a *attempt) timeoutDecision() Decision {
	d := Decision{Rule: a.timed.Name, Admitted: a.pass.Allowed, Request: &a.req}
	if i := slices.IndexFunc(a.claims, func(c claim) bool { return c.rule == a.timed }); i >= 0 {
		d = a.decision(i)
	}
	d.Reason = ReasonTimeout
	return d
}

// reportOutright publishes a refusal for which the store was not asked.
func (a *attempt) reportOutright(r *rule, reason Reason) {
	d := Decision{Reason: reason, Request: &a.req}
	if r != nil {
		d.Rule, d.Shadow = r.Name, r.Shadow
	}
	a.publish(r, &d, true)
}
