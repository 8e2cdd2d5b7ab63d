package redisstore_test

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/bulk"
	"github.com/sluice/sluice/internal/redistest"
)

// Every story holds whatever the mishap loses.
func TestLostData(t *testing.T) {
	t.Parallel()
	for name, prepare := range mishaps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tell(t, prepare(t), stories)
		})
	}
}

var stories = map[string]func(*story){
	"every strategy":            everyStrategyIsRestored,
	"older state first":         func(s *story) { latestStateWins(s, 0, 1, 2) },
	"later state first":         func(s *story) { latestStateWins(s, 2, 1, 0) },
	"spent by a new replica":    laterUsageStays,
	"bans and pauses":           bansAreRestored,
	"strikes":                   strikesAreRestored,
	"overrides":                 overridesAreRestored,
	"an operator reads first":   operatorMeetsTheNewServerFirst,
	"many overrides":            manyOverridesAreRestored,
	"cleared by a closed one":   func(s *story) { clearedBeforeStaysSo(s, true) },
	"cleared by an idle one":    func(s *story) { clearedBeforeStaysSo(s, false) },
	"cleared by a new one":      clearedAfterStaysSo,
	"unbanned by a new one":     unbanAfterKeepsUsage,
	"ResetOn by an idle one":    resetOnStaysSo,
	"ResetOn seen by another":   resetOnOutranksTheSurvivor,
	"a short denial has lapsed": lapsedDenialStaysSo,
	"refunds":                   refundsStillWork,
	"slots":                     heldSlotsAreRestored,
	"Advance":                   prefetchedQuotaIsRestored,
}

func api(n int64) core.Rule { return perUser("api", core.SlidingWindow(n, year)) }

func everyStrategyIsRestored(s *story) {
	var replicas []*replica
	for _, subject := range subjects() {
		r := s.start(perUser(subject.name, subject.limit))
		replicas = append(replicas, r)
		r.admitted(s.user, int(subject.most/4))
	}
	s.awaitCut()
	var before []core.Usage
	for i, subject := range subjects() {
		want(s, subject.name+", admitted before", replicas[i].admitted(s.user, 1), 1)
		before = append(before, s.peek(replicas[i], subject.name))
	}
	s.awaitMishap(replicas...)
	for i, subject := range subjects() {
		left := int(subject.most - subject.most/4 - 1)
		if left == 0 {
			want(s, subject.name+", full at", s.peek(replicas[i], subject.name).Reset.Sub(before[i].Reset).Abs() < time.Millisecond, true)
		}
		want(s, subject.name+", admitted after", replicas[i].admitted(s.user, left+2), left)
		want(s, subject.name+", used", s.peek(s.start(perUser(subject.name, subject.limit)), subject.name).Used, subject.most*subject.weight)
	}
	s.wantWarnings(replicas...)
}

// Three replicas have seen 3, 5 and 7 used, and each spends one more in the given order.
func latestStateWins(s *story, order ...int) {
	rules := []core.Rule{api(20), perUser("fixed", core.FixedWindow(20, year)), perUser("bucket", core.TokenBucket(20, year)), perUser("large", core.SlidingWindow(1000, year))}
	replicas := []*replica{s.start(rules...), s.start(rules...), s.start(rules...)}
	replicas[0].admitted(s.user, 1)
	s.awaitCut()
	for _, r := range replicas {
		r.admitted(s.user, 2)
	}
	s.awaitMishap(replicas...)
	for _, i := range order {
		replicas[i].admitted(s.user, 1)
	}
	for _, rule := range rules {
		want(s, rule.Name, replicas[0].used(rule.Name, s.user), 10)
	}
	s.wantWarnings(replicas...)
}

func laterUsageStays(s *story) {
	rules := []core.Rule{api(20), perUser("fixed", core.FixedWindow(20, year)), perUser("bucket", core.TokenBucket(20, year))}
	a := s.start(rules...)
	a.admitted(s.user, 2)
	s.awaitCut()
	a.admitted(s.user, 5)
	s.awaitMishap(a)
	fresh := s.start(rules...)
	s.reconnect(fresh)
	fresh.admitted(s.user, 3)
	for _, rule := range rules {
		// Where a part has survived, nothing tells that part from what has been spent since.
		if used := a.used(rule.Name, s.user); used != 10 && (!s.partial || used != 7) {
			s.Errorf("%s: %d used, of 7 before and 3 after", rule.Name, used)
		}
	}
	fresh.wantWarnings(0, 0)
}

func bansAreRestored(s *story) {
	rules := []core.Rule{api(20), perUser("paused", core.TokenBucket(20, year))}
	a := s.start(rules...)
	s.awaitCut()
	s.must(a.limiter.Ban(s.Context(), "api", user(s.user), time.Hour))
	s.must(a.limiter.Pause(s.Context(), "paused", user(s.user), 2*time.Hour))
	ban, pause := s.peek(a, "api").BannedUntil, s.peek(a, "paused").PausedUntil
	s.awaitMishap(a)
	want(s, "allowed", a.enter(s.user).Allowed, false)
	fresh := s.start(rules...)
	s.reconnect(fresh)
	want(s, "banned until", s.peek(fresh, "api").BannedUntil, ban)
	want(s, "paused until", s.peek(fresh, "paused").PausedUntil, pause)
	s.wantWarnings(a)
}

func strikesAreRestored(s *story) {
	const first = 500 * time.Millisecond
	rule := api(1)
	rule.Ban, rule.BanMax = first, time.Hour
	a := s.start(rule)
	s.awaitCut()
	want(s, "admitted", a.admitted(s.user, 2), 1)
	s.awaitMishap(a)
	redistest.Eventually(s, "the first ban is over", func() bool { return s.peek(a, "api").BannedUntil.IsZero() })
	start := time.Now()
	want(s, "the reason", a.enter(s.user).Reason, core.ReasonBanned)
	if until := s.peek(a, "api").BannedUntil; !until.IsZero() && until.Sub(start) < 2*first || until.IsZero() && time.Since(start) < 2*first {
		s.Errorf("the second ban lasts until %v, from %v", until, start)
	}
}

// overridesOf returns the end of each override that a new replica finds.
func (s *story) overridesOf(r *replica) map[string]time.Time {
	s.Helper()
	var list []core.Override
	redistest.Eventually(s, "the overrides can be read", func() bool {
		var err error
		list, err = r.limiter.Overrides(s.Context())
		return err == nil
	})
	ends := map[string]time.Time{}
	for _, o := range list {
		ends[cmp.Or(o.Rule, o.Client)] = o.Until
	}
	return ends
}

// awaitOverrides gives r traffic until the server has n overrides, and returns them.
func (s *story) awaitOverrides(r *replica, n int) (ends map[string]time.Time) {
	s.Helper()
	fresh := s.start(api(1))
	redistest.Eventually(s, fmt.Sprint("there are ", n, " overrides"), func() bool {
		r.enter("passer-by")
		ends = s.overridesOf(fresh)
		return len(ends) == n
	})
	return ends
}

func overridesAreRestored(s *story) {
	a, b := s.start(api(1)), s.start(api(1))
	s.must(a.limiter.Deny(s.Context(), "user:early", 0))
	s.must(a.limiter.SetLimit(s.Context(), "api", user(s.user), core.SlidingWindow(3, year), 0))
	s.overridesOf(b)
	s.awaitCut()
	s.must(b.limiter.Deny(s.Context(), "user:late", time.Hour))
	s.overridesOf(a)
	s.must(a.limiter.SetLimit(s.Context(), "api", user(s.user), core.SlidingWindow(5, year), 2*time.Hour))
	before := s.overridesOf(a)
	s.awaitMishap(a, b)
	want(s, "the reason", b.enter("late").Reason, core.ReasonDenied)
	s.awaitOverrides(b, 3)
	want(s, "admitted", a.admitted(s.user, 6), 5)
	s.overridesOf(a)
	for name, end := range s.awaitOverrides(a, 3) {
		if end.Sub(before[name]).Abs() > time.Second || end.IsZero() != before[name].IsZero() {
			s.Errorf("%s ends at %v, and did at %v", name, end, before[name])
		}
	}
	s.overridesOf(b)
	want(s, "the limit on the replica that knew the older one", s.peek(b, "api").Limit, core.SlidingWindow(5, year))
	s.wantWarnings(a, b)
}

// In a cluster, no request has told the replica which keys the promoted node has.
func operatorMeetsTheNewServerFirst(s *story) {
	a := s.start(api(20))
	s.awaitCut()
	s.must(a.limiter.Deny(s.Context(), "user:denied", 0))
	a.admitted(s.user, 3)
	s.awaitMishap()
	want(s, "overrides", len(s.overridesOf(a)), 1)
	s.reconnect(a)
	want(s, "used", a.used("api", s.user), 3)
}

func manyOverridesAreRestored(s *story) {
	n := bulk.Size(3000, 30)
	a, b := s.start(api(1)), s.start(api(1))
	s.awaitCut()
	for i := range n {
		s.must(a.limiter.Deny(s.Context(), fmt.Sprint("user:", i), time.Hour))
	}
	s.overridesOf(b)
	s.awaitMishap(a, b)
	together(2, func(i int) { []*replica{a, b}[i].enter("passer-by") })
	s.awaitOverrides(a, n)
	want(s, "overrides", len(s.overridesOf(b)), n)
	s.wantWarnings(a, b)
}

func clearable() []core.Rule {
	return []core.Rule{api(20), perUser("unbanned", core.FixedWindow(20, year))}
}

// restrict gives the story's user some usage, bans and overrides.
func (s *story) restrict(r *replica) {
	r.admitted(s.user, 3)
	s.must(r.limiter.Ban(s.Context(), "api", user(s.user), time.Hour))
	s.must(r.limiter.Ban(s.Context(), "unbanned", user(s.user), time.Hour))
	s.must(r.limiter.Deny(s.Context(), "user:denied", 0))
	s.must(r.limiter.SetLimit(s.Context(), "api", user("raised"), core.Unlimited(), 0))
}

func (s *story) clear(r *replica) {
	s.must(r.limiter.Reset(s.Context(), "api", user(s.user)))
	s.must(r.limiter.Unban(s.Context(), "unbanned", user(s.user)))
	s.must(r.limiter.Undeny(s.Context(), "user:denied"))
	s.must(r.limiter.ClearLimit(s.Context(), "api", user("raised")))
}

// isCleared reports whether r finds all that clear should have left.
func (s *story) isCleared(r *replica) bool {
	reset, unbanned := s.peek(r, "api"), s.peek(r, "unbanned")
	return reset.Used == 0 && unbanned.Used == 3 && reset.BannedUntil.IsZero() && unbanned.BannedUntil.IsZero() && len(s.overridesOf(r)) == 0
}

// An operator's replica clears what another knows. It then stays idle, or closes once the other has had some traffic.
func clearedBeforeStaysSo(s *story, closes bool) {
	a, operator := s.start(clearable()...), s.start(clearable()...)
	s.restrict(a)
	s.awaitCut()
	s.peek(a, "api")
	s.peek(a, "unbanned")
	s.clear(operator)
	if closes {
		s.must(operator.store.Close())
		time.Sleep(500 * time.Millisecond) // A heartbeat is due by then.
		s.peek(a, "unused")
		s.overridesOf(a)
	}
	s.awaitMishap(a)
	if closes {
		want(s, "cleared", s.isCleared(a), true)
		return
	}
	redistest.Eventually(s, "the idle replica has cleared it again", func() bool { return s.isCleared(a) })
}

func clearedAfterStaysSo(s *story) {
	a := s.start(clearable()...)
	s.awaitCut()
	s.restrict(a)
	s.awaitMishap()
	operator := s.start(clearable()...)
	s.reconnect(operator)
	s.clear(operator)
	s.must(operator.store.Close())
	s.reconnect(a)
	want(s, "cleared", s.isCleared(a), true)
}

func unbanAfterKeepsUsage(s *story) {
	a := s.start(api(20))
	a.admitted(s.user, 3)
	s.awaitCut()
	a.admitted(s.user, 2)
	s.awaitMishap(a)
	operator := s.start(api(20))
	s.reconnect(operator)
	s.must(operator.limiter.Unban(s.Context(), "api", user(s.user)))
	want(s, "used", a.used("api", s.user), 5)
}

func login() core.Rule {
	rule := api(20)
	rule.ResetOn = core.Succeeded
	return rule
}

func (r *replica) finish(name string, status int) {
	pass := r.enter(name)
	pass.Done(status)
}

func resetOnStaysSo(s *story) {
	a, b := s.start(login()), s.start(login())
	s.awaitCut()
	for range 3 {
		a.finish(s.user, http.StatusUnauthorized)
	}
	b.finish(s.user, http.StatusOK)
	s.awaitMishap(a)
	redistest.Eventually(s, "the idle replica has reset the key again", func() bool { return a.used("api", s.user) == 0 })
}

// The replica that has the latest state does not know that it follows a reset.
func resetOnOutranksTheSurvivor(s *story) {
	a, b := s.start(login()), s.start(login())
	for range 3 {
		a.finish(s.user, http.StatusUnauthorized)
	}
	s.awaitCut()
	b.finish(s.user, http.StatusOK)
	a.finish(s.user, http.StatusUnauthorized)
	s.awaitMishap(a)
	a.finish(s.user, http.StatusUnauthorized)
	s.reconnect(b)
	want(s, "used", b.used("api", s.user), 2)
}

func lapsedDenialStaysSo(s *story) {
	a, b := s.start(api(1)), s.start(api(1))
	s.awaitCut()
	s.must(a.limiter.Deny(s.Context(), "user:denied", 0))
	s.must(b.limiter.Deny(s.Context(), "user:denied", time.Millisecond))
	s.awaitMishap(a, b)
	s.overridesOf(b)
	s.must(b.limiter.Deny(s.Context(), "user:other", 0)) // The server drops what has lapsed.
	want(s, "overrides", len(s.overridesOf(a)), 1)
}

func refundsStillWork(s *story) {
	var rules []core.Rule
	for _, subject := range subjects()[:4] {
		rule := perUser(subject.name, subject.limit)
		rule.Refund = core.Succeeded
		rules = append(rules, rule)
	}
	a, b := s.start(rules...), s.start(rules...)
	s.awaitCut()
	a.finish(s.user, http.StatusUnauthorized)
	s.must(a.limiter.Reset(s.Context(), "calendar", user(s.user))) // That changes its receipts.
	pass := a.enter(s.user)
	b.finish(s.user, http.StatusUnauthorized)
	s.awaitMishap(a, b)
	pass.Done(http.StatusOK)
	for i, used := range []int64{2, 2, 1, 2} {
		want(s, rules[i].Name, b.used(rules[i].Name, s.user), used)
	}
}

func heldSlotsAreRestored(s *story) {
	rule := perUser("slots", core.Concurrency(3))
	a, b := s.start(rule), s.start(rule)
	s.awaitCut()
	gone, other := b.enter(s.user), b.enter(s.user)
	own := a.enter(s.user)
	gone.Done(http.StatusOK)
	s.awaitMishap(a, b)
	want(s, "its own is held", a.used("slots", s.user) > 0, true)
	want(s, "held", b.used("slots", s.user), 2)
	own.Done(http.StatusOK)
	other.Done(http.StatusOK)
	want(s, "held at the end", a.used("slots", s.user), 0)
}

func prefetchedQuotaIsRestored(s *story) {
	rule := perUser("api", core.FixedWindow(400, year))
	rule.Advance = time.Second
	a := s.start(rule)
	s.awaitCut()
	admitted := a.admitted(s.user, 150)
	s.awaitMishap(a)
	redistest.Eventually(s, "the limit is used up", func() bool {
		more := a.admitted(s.user, 50)
		admitted += more
		return more == 0 && a.limiter.Stats().Shared.Backlog == 0
	})
	admitted += a.admitted(s.user, 20)
	// The server may have died with a call out that drew quota or gave it back, which costs at most an eighth of the limit.
	inDoubt := int(a.limiter.Stats().Shared.InDoubt)
	if admitted > 400 || admitted < 400-inDoubt*400/8 {
		s.Errorf("admitted %d of 400, with %d calls in doubt", admitted, inDoubt)
	}
	want(s, "used", a.used("api", s.user), 400)
}
