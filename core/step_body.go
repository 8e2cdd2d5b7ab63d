package core

import (
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/intercept"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/strategy"
)

// A body is read when a key or a rule's function first asks for it, in the middle
// of whichever step that is. This is what happens before, meanwhile and after.

// A reading is the state of an admission whose body has been asked for.
type reading struct {
	begun    bool
	hold     *body.Hold
	refuser  *admission // the screening, if that has refused the request
	timedOut bool
}

// priceEarly prices the items whose keys need no body, so that they can screen the request.
func (a *admission) priceEarly() {
	for i := range a.items {
		if it := &a.items[i]; !it.rule.key.ReadsBody && a.pass.Allowed {
			a.chooseLimit(it)
			it.fault, it.priced = a.price(it), true
		}
	}
}

// Await implements [body.Keeper].
func (a *admission) Await(read func()) bool {
	r := a.req.HTTP
	a.reading.begun = true
	// A small body costs less than a second trip to the store, and leaves the verdict exact.
	// An outgoing call's is the service's own, and the call waits where a screening would refuse.
	if a.pass.Allowed && a.call == nil && (r.ContentLength < 0 || r.ContentLength > body.Small) {
		a.screen()
	}
	if !a.pass.Allowed {
		return false
	}
	timed := a.soonestTimeout()
	if timed == nil {
		read()
		return true
	}
	writer, source := a.writer, r.Body
	timer := time.AfterFunc(time.Until(a.arrived.Add(timed.timeout)), func() { intercept.StopReading(writer, source) })
	defer timer.Stop()
	read()
	if !timer.Stop() {
		a.reading.timedOut, a.timed, a.pass = true, timed, refusal(timed, ReasonTimeout, 0)
	}
	return a.pass.Allowed
}

// soonestTimeout returns the rule with the shortest Timeout that applies or still may, or nil.
func (a *admission) soonestTimeout() (timed *rule) {
	consider := func(r *rule) {
		if r.hasTimeout() && !a.isExempt(r) && (timed == nil || r.timeout < timed.timeout) {
			timed = r
		}
	}
	for i := range a.items {
		consider(a.items[i].rule)
	}
	for _, i := range a.matched[a.asked:] {
		consider(a.policy.rules[i])
	}
	return timed
}

// screen refuses the request if the rules that are known so far would. It spends nothing.
func (a *admission) screen() {
	s := &admission{limiter: a.limiter, policy: a.policy, ctx: a.ctx, overridable: a.overridable, req: a.req, keys: slices.Clone(a.keys), pass: Pass{Allowed: true}}
	seen := map[*ruleState]bool{}
	for i := range a.excused {
		seen[a.excused[i].rule.state] = true
	}
	for _, it := range a.items {
		s.include(it, a.outer, seen)
	}
	for _, i := range a.matched[a.asked:] {
		if r := a.policy.rules[i]; r.When == nil {
			s.include(item{Item: counters.Item{Mode: r.mode}, rule: r, exempt: a.isExempt(r)}, a.outer, seen)
		}
	}
	if s.refuses(strategy.Check) && !a.maySitOut(s.decider) && (!slices.ContainsFunc(s.items, item.startsBan) || s.refuses(strategy.Spend)) {
		a.reading.refuser, a.pass, a.err = s, s.pass, s.err
	}
}

// include adds an item to a screening, if that takes no body and none of the user's functions.
func (a *admission) include(it item, outer *nested.Scope, seen map[*ruleState]bool) {
	r := it.rule
	if it.exempt || it.Shadow || seen[r.state] {
		return
	}
	if !it.keyed && !r.key.ReadsBody && !r.key.Peeks && r.key.Funcs == 0 {
		a.readKey(&it)
	}
	if it.keyed && it.quota == nil && r.LimitFor == nil {
		a.chooseLimit(&it)
	}
	if it.quota == nil || it.quota.IsUnlimited() || it.fault != noFault || it.unsure != nil || it.keyState == keypart.Absent || outer.Has(it.excuseID()) {
		return
	}
	if r.Cost != nil && !it.priced {
		it.Cost = 0 // only a ban or a debt refuses that
	}
	seen[r.state] = true
	a.items = append(a.items, it)
}

// refuses asks the store about a screening's items, and gives back whatever that spends.
func (a *admission) refuses(verb strategy.Verb) bool {
	a.pass, a.batch.Items = Pass{Allowed: true}, nil
	a.planSlots()
	for i := range a.items {
		a.items[i].Verb = verb
	}
	a.spend()
	a.limiter.counters.GiveBack(a.batch.Items)
	for i := range a.items {
		a.items[i].reserved.Release()
	}
	return !a.pass.Allowed
}

// startsBan reports whether the item's refusal would start a ban, which only a spend does.
func (it item) startsBan() bool {
	return it.Result.Verdict == strategy.Refused && it.Counter.Limit.BanOnRefusal
}

// Hold implements [body.Keeper].
func (a *admission) Hold() *body.Hold {
	a.reading.begun = true
	if a.reading.hold == nil {
		client := clientip.Origin(a.req.IP)
		bits := client.BitLen()
		if client.Is6() {
			bits = a.limiter.config.IPv6Prefix
		}
		a.reading.hold = a.limiter.bodies.Hold(netip.PrefixFrom(client, bits).Masked())
	}
	return a.reading.hold
}

// endReading follows the last step. A request that the screening has refused is reported
// as that saw it, and one that is allowed keeps what its body holds until its work ends.
func (a *admission) endReading() {
	if s := a.reading.refuser; s != nil {
		a.items, a.keys, a.decider = s.items, s.keys, s.decider
	} else if a.reading.timedOut {
		a.items = a.items[:0]
	}
	if hold := a.reading.hold; hold != nil && a.pass.Allowed {
		a.work().AtEnd(hold)
		a.reading.hold = nil
	}
}

// release frees what no work has taken over.
func (r *reading) release() {
	if r.hold != nil {
		r.hold.Finish(finish.Outcome{})
	}
	*r = reading{}
}

// abandonsBody reports whether a refusal leaves a body unread that the gate has asked for.
func (a *admission) abandonsBody(r *http.Request) bool {
	return a.reading.begun && body.IsPending(r)
}
