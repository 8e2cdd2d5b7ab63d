package modeltest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// A model knows what the manual says should happen. Its methods take in what did happen,
// and return an error if the two differ.
type model struct {
	rules    []rule
	replicas int
	shared   bool // The store is not in memory.
	// banEnd asks the limiter when an item's ban ends. It decides only where an exception leaves a choice.
	banEnd func(*item) time.Time

	accounts  map[[2]string]*account // By rule and key.
	overrides map[string]override    // For every client, by rule.
	denied    map[string]time.Time   // When each user's denial ends.
	flights   []*flight
	refusals  []*flight // Those that a replica may still repeat.
}

func newModel(rules []rule, replicas int, shared bool) *model {
	return &model{
		rules: rules, replicas: replicas, shared: shared,
		accounts: map[[2]string]*account{}, overrides: map[string]override{},
		denied: map[string]time.Time{},
	}
}

// An item is one request under one rule.
type item struct {
	*account
	request request
	limit   core.Limit
	cost    int64
	charge  *charge // It is nil if the rule has not counted the request.
}

func (m *model) item(r rule, req request, now time.Time) *item {
	id := [2]string{r.name, req.user}
	if r.global {
		id[1] = ""
	}
	if m.accounts[id] == nil {
		m.accounts[id] = &account{rule: r, counters: map[countName]*counter{}}
	}
	it := &item{account: m.accounts[id], request: req, cost: 1}
	var plan core.Limit
	if req.plan == "pro" {
		plan = r.pro
	}
	it.limit = cmp.Or(m.overrides[r.name].at(now), it.override.at(now), plan, r.limit)
	if r.costs {
		it.cost = req.cost
	}
	return it
}

func (m *model) used(a *account, l core.Limit, t time.Time) (least, most int64) {
	least, most = a.counter(l).used(l, t)
	return least, most + m.prefetchedQuota(a, l, t, m.replicas-1)
}

func fits(l core.Limit, used, cost int64) bool { return used+cost*unit(l) <= capacity(l)*unit(l) }

// passes reports whether the item's rule may allow it at t, and whether it must.
func (m *model) passes(it *item, t time.Time) (may, must bool) {
	least, most := m.used(it.account, it.limit, t)
	free := !t.Before(it.heldUntil())
	return free && fits(it.limit, least, it.cost), free && fits(it.limit, most, it.cost)
}

// An answer is what a gate said to a request.
type answer struct {
	at        time.Time
	pass      core.Pass
	decisions map[string]core.Decision // By rule.
	delay     time.Duration
}

// enter checks a gate's answer, and counts the request if that was allowed.
func (m *model) enter(req request, got answer) error {
	if denied := got.at.Before(m.denied[req.user]); denied || got.pass.Reason == core.ReasonDenied {
		if !denied || got.pass.Reason != core.ReasonDenied {
			return fmt.Errorf("the reason is %q, and the user's denial is in force: %t", got.pass.Reason, denied)
		}
		return nil
	}
	f := &flight{request: req, answer: got}
	for _, r := range m.rules {
		it := m.item(r, req, got.at)
		f.items = append(f.items, it)
		if err := m.checkDecision(it, got); err != nil && !m.isRepeat(req, got) {
			return fmt.Errorf("rule %s %w; %s", r.name, err, m.describe(it, got.at))
		}
	}
	if err := checkVerdict(m.rules, got); err != nil {
		return err
	}
	if !got.pass.Allowed {
		m.refusals = slices.DeleteFunc(m.refusals, func(old *flight) bool { return got.at.Sub(old.at) >= refusalLife })
		m.refusals = append(m.refusals, f)
		return nil
	}
	if err := checkDelay(f); err != nil {
		return err
	}
	m.admit(f)
	return nil
}

// forgetRefusals notes that the item's replica has changed its key, and must ask the store again.
func (m *model) forgetRefusals(it *item) {
	m.refusals = slices.DeleteFunc(m.refusals, func(f *flight) bool {
		return f.replica == it.request.replica && slices.ContainsFunc(f.items, func(other *item) bool { return other.account == it.account })
	})
}

func (m *model) describe(it *item, now time.Time) string {
	least, most := m.used(it.account, it.limit, now)
	one := float64(unit(it.limit))
	text := fmt.Sprintf("the cost is %d, and the key has used %g of %v", it.cost, float64(least)/one, it.limit)
	if most != least {
		text += fmt.Sprintf(", or with the exceptions %g", float64(most)/one)
	}
	if it.heldUntil().After(now) {
		text += fmt.Sprintf(", and is banned or paused for %v", it.heldUntil().Sub(now))
	}
	return text
}

// checkDecision checks one rule's decision, and starts the ban that a refusal earns.
func (m *model) checkDecision(it *item, got answer) error {
	now := got.at
	d, decided := got.decisions[it.name]
	may, must := m.passes(it, now)
	want := core.ReasonLimit
	switch strategy := it.limit.Strategy(); {
	case !decided:
		return errors.New("has given no decision")
	case strategy == unlimited:
		want = ""
	case it.limit.Count() == 0 || it.cost > capacity(it.limit):
		want = core.ReasonNeverFits
	case d.Allowed && m.mayMissBan(it.account, it.limit, now):
		want = ""
	case now.Before(it.bannedUntil):
		want = core.ReasonBanned
	case now.Before(it.pausedUntil):
	case must || d.Allowed && (may || m.mayOverspend(it.account, it.limit, now)):
		want = ""
	case strategy == concurrency:
		want = core.ReasonBusy
	case it.ban > 0 && !it.refunds:
		want = core.ReasonBanned
		if d.Reason == want && (!m.isRepeat(it.request, got) || m.banEnd(it).After(now)) {
			m.strike(it, now)
		}
	}
	if d.Reason != want || d.Allowed != (want == "") {
		return fmt.Errorf("has %s the request, which should be %s", verdict(d.Reason), verdict(want))
	}
	return m.checkRetryAfter(it, d, now)
}

func verdict(reason core.Reason) string {
	if reason == "" {
		return "allowed"
	}
	return fmt.Sprintf("refused (%s)", reason)
}

// checkRetryAfter checks that a rule's RetryAfter is the first microsecond at which it passes.
func (m *model) checkRetryAfter(it *item, d core.Decision, now time.Time) error {
	var ok bool
	switch {
	case d.Allowed || d.Reason == core.ReasonNeverFits:
		ok = d.RetryAfter == 0
	case it.limit.Strategy() == concurrency:
		held := it.heldUntil().Sub(now)
		ok = d.RetryAfter == max(held, guessedRetry) || held > 0 && d.RetryAfter == held
	default:
		then := now.Add(d.RetryAfter)
		passesThen, _ := m.passes(it, then)
		_, passesSooner := m.passes(it, then.Add(-m.retryPrecision(it, now)))
		early := !then.Before(it.heldUntil()) && m.mayRetryEarly(it, now)
		ok = d.RetryAfter > 0 && (!passesSooner || it.mayRetryLate(now, then)) && (passesThen || early)
	}
	if !ok {
		return fmt.Errorf("has %s the request with a RetryAfter of %v, which is not when it first passes", verdict(d.Reason), d.RetryAfter)
	}
	return nil
}

// checkVerdict checks that the pass follows from the decisions of the live rules.
func checkVerdict(rules []rule, got answer) error {
	allowed, hopeless := true, false
	var retryAfter time.Duration
	for _, r := range rules {
		if d := got.decisions[r.name]; !r.shadow {
			allowed = allowed && d.Allowed
			hopeless = hopeless || d.Reason == core.ReasonNeverFits
			retryAfter = max(retryAfter, d.RetryAfter)
		}
	}
	if hopeless {
		retryAfter = 0
	}
	p := got.pass
	if p.Allowed != allowed || p.RetryAfter != retryAfter {
		return fmt.Errorf("the request is %s with a RetryAfter of %v, but the rules' decisions make it allowed: %t, and %v", verdict(p.Reason), p.RetryAfter, allowed, retryAfter)
	}
	if d := got.decisions[p.Rule]; !allowed && (d.Shadow || d.Reason != p.Reason) {
		return fmt.Errorf("the request is %s by rule %q, which is in shadow or has %s it", verdict(p.Reason), p.Rule, verdict(d.Reason))
	}
	return nil
}

// checkDelay checks that a request has waited for its turn in each leaky bucket, and no longer.
func checkDelay(f *flight) error {
	var shortest, longest time.Duration
	for _, it := range f.items {
		if it.limit.Strategy() == leakyBucket && !it.shadow {
			least, most := it.counter(it.limit).used(it.limit, f.at)
			slowest, fastest := it.counter(it.limit).rates(it.limit)
			shortest = max(shortest, time.Duration(least/fastest)*time.Microsecond)
			longest = max(longest, time.Duration((most+slowest-1)/slowest)*time.Microsecond)
		}
	}
	if f.delay < shortest || f.delay > longest {
		return fmt.Errorf("the request has waited %v, and should wait from %v to %v", f.delay, shortest, longest)
	}
	return nil
}

// peek checks a key's usage.
func (m *model) peek(r rule, req request, now time.Time, got core.Usage) error {
	it := m.item(r, req, now)
	if got.Limit != it.limit {
		return fmt.Errorf("Peek has the limit %v, and should have %v", got.Limit, it.limit)
	}
	if it.limit.Count() == 0 { // Neither Unlimited nor a limit of 0 has a usage.
		return nil
	}
	least, most := m.used(it.account, it.limit, now)
	most += m.prefetchedQuota(it.account, it.limit, now, 1) // Peek counts its own replica's too.
	one := unit(it.limit)
	if got.Used < least/one || got.Used > (most+one-1)/one {
		return fmt.Errorf("Peek under rule %s has %d used; %s", r.name, got.Used, m.describe(it, now))
	}
	if held := later(got.BannedUntil, got.PausedUntil); !later(held, now).Equal(later(it.heldUntil(), now)) {
		return fmt.Errorf("Peek under rule %s has a ban or pause of %v; %s", r.name, later(held, now).Sub(now), m.describe(it, now))
	}
	return nil
}

// operate takes in an operator's change.
func (m *model) operate(r rule, s step, now time.Time) {
	it := m.item(r, s.request, now)
	if slices.Contains([]action{reset, unban, ban, pause}, s.action) {
		m.forgetRefusals(it)
	}
	switch s.action {
	case reset:
		it.clear()
		it.unban()
	case unban:
		it.unban()
	case ban, pause:
		it.hold(s.action, now, s.span)
	case deny:
		m.denied[s.user] = now.Add(s.span)
	case setLimit, clearLimit:
		o := override{limit: s.limit}
		if s.span > 0 {
			o.until = now.Add(s.span)
		}
		if s.everyone {
			m.overrides[r.name] = o
		} else {
			it.override = o
		}
	}
}
