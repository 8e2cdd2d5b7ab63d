package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

// shareTime is how long a replica's figures may take to reach another.
const shareTime = 5 * time.Second

// A cluster starts replicas on one Redis, in a bubble.
type cluster struct {
	t      *testing.T
	server *redistest.Server
	config redisstore.Config
}

// A member is a replica whose calls to Redis are watched.
type member struct {
	replica
	store *redisstore.Store
	*link
}

// A link counts a replica's commands, and can fail those for summaries.
type link struct {
	commands, puts, bytesRead atomic.Int64
	cut                       atomic.Bool
	lastPut                   atomic.Pointer[[]byte]
}

func (*link) DialHook(next redis.DialHook) redis.DialHook { return next }

func (l *link) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		l.commands.Add(int64(len(cmds)))
		return next(ctx, cmds)
	}
}

func (l *link) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		l.commands.Add(1)
		args := cmd.Args()
		if len(args) < 4 || !strings.Contains(fmt.Sprint(args[3]), "{fleet}") {
			return next(ctx, cmd)
		}
		if l.cut.Load() {
			return errors.New("the link is cut")
		}
		if data, ok := args[len(args)-1].([]byte); ok {
			l.lastPut.Store(&data)
			l.puts.Add(1)
		}
		err := next(ctx, cmd)
		if args[len(args)-1] == "read" {
			l.bytesRead.Add(int64(len(cmd.String())))
		}
		return err
	}
}

func onCluster(t *testing.T, secret string, test func(*testing.T, *cluster)) {
	server := redistest.Shared(t)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		test(t, &cluster{t, server, redisstore.Config{Prefix: rand.Text(), Secret: []byte(secret), Timeout: 10 * time.Second}})
	})
}

func (c *cluster) start(name string, rules ...core.Rule) member {
	m := member{link: new(link)}
	client := c.server.Client(c.t)
	client.AddHook(m.link)
	client.AddHook(redistest.Clock(time.Now))
	m.store = redisstore.New(client, c.config)
	c.t.Cleanup(func() { equal(c.t, "closing", m.store.Close(), nil) })
	m.replica = start(c.t, core.Config{Store: m.store}, rules...)
	m.config.Replica = name
	return m
}

func user(name string) *core.Request { return &core.Request{User: name} }

func (r replica) getFleet(chosen string) fleetState {
	r.t.Helper()
	return decode[fleetState](r.t, r.call(http.MethodGet, "/admin/api/fleet?replica="+chosen, ""))
}

func lines[T any](list []T, line func(T) string) string {
	var all []string
	for _, item := range list {
		all = append(all, line(item))
	}
	return strings.Join(all, ", ")
}

func (f fleetState) refused() string {
	return lines(f.Refused, func(c refusedState) string { return fmt.Sprint(c.Client, " ", c.Refusals) })
}

func (f fleetState) nearest() string {
	return lines(f.Nearest, func(c nearState) string { return fmt.Sprint(c.Client, " ", c.Used, "/", c.Capacity) })
}

func (f fleetState) statuses() string {
	slices.SortFunc(f.Replicas, func(a, b replicaState) int { return strings.Compare(a.Replica, b.Replica) })
	return lines(f.Replicas, func(r replicaState) string { return r.Replica + " " + r.Status })
}

func TestThreeReplicasShowTheFleetsFigures(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		all := []member{c.start("a", perUser), c.start("b", perUser), c.start("c", perUser)}
		time.Sleep(time.Minute)
		all[0].send(user("spread"), 3)
		for i, m := range all {
			m.send(user("on-"+m.config.Replica), 3+10*(i+1))
			m.send(user("spread"), 11)
			m.send(user("near"), min(i, 1))
		}
		all[2].send(user("far"), 1)
		time.Sleep(shareTime)
		for _, m := range all {
			f := m.getFleet("")
			equal(t, "most refused", f.refused(), "user=spread 33, user=on-c 30, user=on-b 20, user=on-a 10")
			equal(t, "replicas that refused the first", f.Refused[0].Replicas, 3)
			equal(t, "nearest", f.nearest(), "user=near 2/3, user=far 1/3")
			rule := f.Rules[0]
			equal(t, "totals", [2]uint64{rule.Allowed, rule.Refused}, [2]uint64{15, 93})
			equal(t, "refused five seconds ago", rule.RefusedBySecond[historySeconds-5], 93)
			equal(t, "refused a second, in tenths", int(10*rule.RefusedPerSecond+0.5), 93)
			equal(t, "replicas", len(f.Replicas), 3)

			alone := m.getFleet("b")
			equal(t, "most refused by one", alone.refused(), "user=on-b 20, user=spread 11")
			equal(t, "refused by one", alone.Rules[0].Refused, 31)
		}
		equal(t, "an unknown replica", all[0].call(http.MethodGet, "/admin/api/fleet?replica=d", "").Code, http.StatusNotFound)
		equal(t, "this replica's own list", len(all[0].get().Refused), 2)

		time.Sleep(3 * time.Minute)
		equal(t, "most refused, while all are idle", all[0].getFleet("").refused(), "user=spread 33, user=on-c 30, user=on-b 20, user=on-a 10")
		equal(t, "refused a second by then", all[0].getFleet("").Rules[0].RefusedPerSecond, 0)
		time.Sleep(2*time.Minute - shareTime)
		equal(t, "most refused, five minutes later", all[0].getFleet("").refused(), "")
	})
}

func TestSteadyTrafficIsFreshAndAtItsRate(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		rule := core.Rule{Name: "api", Limit: core.SlidingWindow(1000, time.Hour), Key: core.ByUser()}
		page, busy := c.start("page", rule), c.start("busy", rule)
		time.Sleep(time.Second / 2)
		for second := range 40 {
			busy.send(ada, 2)
			time.Sleep(time.Second)
			if second >= 15 {
				f := page.getFleet("")
				equal(t, "allowed a second", f.Rules[0].AllowedPerSecond, 2)
				equal(t, "a fresh summary", f.Replicas[1].SecondsAgo <= 5, true)
			}
		}
		equal(t, "at most one summary in four seconds", busy.puts.Load() <= 10, true)
		equal(t, "summaries of the page, which has had no requests", page.puts.Load(), 0)
	})
}

func TestIdleDeadAndClosedReplicas(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		page, idle, dead, closed := c.start("a", perUser), c.start("b", perUser), c.start("c", perUser), c.start("d", perUser)
		for range 9 {
			for _, m := range []member{idle, dead, closed} {
				m.send(user(m.config.Replica), 1)
			}
			time.Sleep(time.Second)
		}
		equal(t, "at first", page.getFleet("").statuses(), "a active, b active, c active, d active")
		dead.cut.Store(true)
		equal(t, "closing", closed.store.Close(), nil)
		time.Sleep(time.Second)
		equal(t, "a second later", page.getFleet("").statuses(), "a active, b active, c active")
		time.Sleep(9 * time.Second)
		equal(t, "ten seconds later", page.getFleet("").statuses(), "a active, b idle, c silent")

		commands, read := idle.commands.Load(), page.bytesRead.Load()
		time.Sleep(20 * time.Second)
		f := page.getFleet("")
		equal(t, "half a minute later", f.statuses(), "a active, b idle")
		equal(t, "most refused by then", f.refused(), "user=b 6")
		equal(t, "bytes of summaries read again", page.bytesRead.Load(), read)
		time.Sleep(5 * time.Minute)
		equal(t, "in the end", page.getFleet("").statuses(), "a active")
		equal(t, "commands while idle", idle.commands.Load(), commands)

		idle.send(ada, 1)
		time.Sleep(shareTime)
		equal(t, "after one request", page.getFleet("").statuses(), "a active, b idle")
	})
}

func TestSummariesThatFailAreNoOutage(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		a, b := c.start("a", perUser), c.start("b", perUser)
		a.cut.Store(true)
		a.send(ada, 4)
		time.Sleep(time.Minute)
		f := a.getFleet("")
		contains(t, f.Problem, "the link is cut")
		equal(t, "its own figures", f.refused(), "user=ada 1")
		equal(t, "degraded", f.Replicas[0].Shared.Degraded, false)
		equal(t, "errors", f.Replicas[0].Shared.Errors, 0)

		a.cut.Store(false)
		time.Sleep(shareTime)
		equal(t, "the summary arrives late", b.getFleet("").refused(), "user=ada 1")
		equal(t, "the problem", a.getFleet("").Problem, "")
	})
}

func TestASummaryIsTheOnlyCommandThatAPageAdds(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		m := c.start("a", perUser)
		m.send(ada, 1)
		time.Sleep(time.Second)
		commands := m.commands.Load()
		time.Sleep(time.Hour)
		equal(t, "commands", m.commands.Load()-commands, 1)
	})
}

func TestNamesReachTheStoreOnlySealed(t *testing.T) {
	rule := perUser
	rule.Plans = map[string]core.Limit{"pro": core.FixedWindow(5, time.Hour)}
	for _, secret := range []string{"", "secret"} {
		onCluster(t, secret, func(t *testing.T, c *cluster) {
			a, b := c.start("a", rule), c.start("b", rule)
			pro := &core.Request{User: "lovelace", Plan: "pro", IP: ada.IP}
			a.send(pro, 7)
			a.send(&core.Request{User: "hopper", Plan: "hopper's own"}, 2)
			equal(t, "denying", a.limiter.Deny(t.Context(), "198.51.100.0/24", 0), nil)
			a.send(&core.Request{User: "mallory", IP: netip.MustParseAddr("198.51.100.7")}, 1)
			a.post("ban", `{"rule": "api", "key": {"user": "turing"}, "duration": "1h"}`)
			time.Sleep(shareTime)
			equal(t, "summaries", a.puts.Load(), 1)
			for _, name := range []string{"lovelace", "hopper", "mallory", "198.51", "192.0.2"} {
				equal(t, name+" in a summary", strings.Contains(string(*a.lastPut.Load()), name), false)
			}

			f := b.getFleet("")
			equal(t, "names", f.Names, secret != "")
			equal(t, "bans found by name", b.overrides("match=TURING").Total, min(len(secret), 1))
			if secret != "" {
				equal(t, "most refused", f.refused(), "user=lovelace 2, ip=198.51.100.7 user=mallory 1")
				equal(t, "nearest", f.nearest(), "user=hopper 2/3")
			} else {
				equal(t, "most refused", f.refused(), fmt.Sprintf("#%.16s 2, %s 1", f.Refused[0].Query.Digest, f.Refused[1].Client))
				equal(t, "the denied client is a digest", f.Refused[1].Client[0], '#')
				equal(t, "nearest", f.nearest(), fmt.Sprintf("#%.16s 2/3", f.Nearest[0].Query.Digest))
			}
			contains(t, b.do("lookup", *f.Refused[0].Query, 200), `"used":5,"capacity":5`)
			b.do("reset", *f.Refused[0].Query, 200)
			equal(t, "allowed after a reset", a.send(pro, 7), 5)
		})
	}
}

func TestAReplicaWithAnotherSecretIsReported(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		var all []member
		for _, secret := range []string{"one", "two", ""} {
			c.config.Secret = []byte(secret)
			all = append(all, c.start(secret, perUser))
			all[len(all)-1].send(ada, 4)
		}
		time.Sleep(shareTime)
		for _, m := range all {
			f := m.getFleet("")
			equal(t, "most refused", f.refused(), "user=ada 1")
			contains(t, f.Problem, "2 of the replicas on this store have another Secret")
		}
	})
}

func TestActionsOnTheFleetsListsUnderLimitFor(t *testing.T) {
	for _, secret := range []string{"", "secret"} {
		onCluster(t, secret, func(t *testing.T, c *cluster) {
			serving, listing, acting := c.start("a", tiered), c.start("b", tiered), c.start("c", tiered)
			serving.send(gold(), 6)
			time.Sleep(shareTime)
			near := listing.getFleet("").Nearest[0]
			equal(t, "used", [2]int64{near.Used, near.Capacity}, [2]int64{6, 7})
			near.Query.Limit = "9"
			acting.do("limit", *near.Query, 200)
			equal(t, "allowed under 9", serving.send(gold(), 5), 3)
			acting.do("clear", listing.overrides("").Overrides[0].Query, 200)
			equal(t, "allowed once that is cleared", serving.send(gold(), 1), 0)

			time.Sleep(shareTime)
			entry := *listing.getFleet("").Refused[0].Query
			acting.do("reset", entry, 200)
			equal(t, "allowed after a reset", serving.send(gold(), 1), 1)
			entry.Duration = "1h"
			acting.do("ban", entry, 200)
			equal(t, "allowed under the ban", serving.send(gold(), 1), 0)
			ban := c.start("d", tiered).overrides("").Overrides[0]
			equal(t, "the ban has a name", strings.HasPrefix(ban.Client, "header:Token="), secret != "")
			listing.do("unban", ban.Query, 200)
			equal(t, "allowed after the ban", serving.send(gold(), 9), 6)
		})
	}
}

func TestAnActionFollowsTheLatestLimitOnAnyReplica(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		a, b := c.start("a", tiered), c.start("b", tiered)
		plain := gold()
		plain.HTTP.Header.Del("Tier")
		a.send(plain, 4)
		time.Sleep(time.Minute)
		b.send(gold(), 6)
		time.Sleep(shareTime)
		a.do("reset", *a.getFleet("").Nearest[0].Query, 200)
		equal(t, "allowed after a reset", b.send(gold(), 9), 7)
	})
}

func TestNearestHasTheStoresPresentFigures(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		r := start(t, core.Config{Store: open()},
			core.Rule{Name: "api", Limit: core.TokenBucket(10, 10*time.Minute), Key: core.ByUser()},
			core.Rule{Name: "slots", Limit: core.Concurrency(2), Key: core.ByUser()})
		r.send(user("refused"), 11)
		r.send(user("spent"), 10)
		r.send(ada, 8)
		equal(t, "at first", r.getFleet("").nearest(), "user=spent 10/10, user=ada 8/10")
		r.post("reset", `{"rule": "api", "key": {"user": "spent"}}`)
		equal(t, "after a reset", r.getFleet("").nearest(), "user=ada 8/10")
		time.Sleep(3 * time.Minute)
		equal(t, "after a refill", r.getFleet("").nearest(), "user=ada 5/10")
		time.Sleep(5 * time.Minute)
		equal(t, "in the end", r.getFleet("").nearest(), "")
	})
}

func TestAFleetOfOneFindsTheNearestInACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, perUser)
		for i := range 5000 {
			r.send(user(fmt.Sprint(i)), 1)
			if i%2500 == 1000 {
				r.send(ada, 1)
			}
		}
		f := r.getFleet("")
		equal(t, "the nearest", f.Nearest[0].Client, "user=ada")
		equal(t, "listed", len(f.Nearest), maxListed)
		equal(t, "replicas", len(f.Replicas), 1)
		equal(t, "shared, and named", [2]bool{f.Shared, f.Names}, [2]bool{false, true})
	})
}

func TestACrowdUnderOneRuleDoesNotHideAnothersClients(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		under := func(name string, limit core.Limit) core.Rule {
			return core.Rule{Name: name, Limit: limit, Key: core.ByUser(), When: func(r *core.Request) bool { return r.Plan == name }}
		}
		rules := []core.Rule{under("login", core.SlidingWindow(3, time.Hour)), under("monthly", core.Calendar(10, core.Month, time.UTC))}
		serving, other := c.start("a", rules...), c.start("b", rules...)
		serving.send(&core.Request{User: "acme", Plan: "monthly"}, 6)
		serving.send(&core.Request{User: "globex", Plan: "monthly"}, 5)
		serving.send(&core.Request{User: "initech", Plan: "monthly"}, 1)
		for _, step := range []struct {
			logins int
			want   string
		}{
			{1, "0 user=acme, 1 user=globex, 3 user=initech"},
			{2, "1 user=acme, 3 user=globex"},
		} {
			for i := range 300 {
				serving.send(&core.Request{User: fmt.Sprint(i), Plan: "login"}, 1)
			}
			time.Sleep(shareTime)
			for _, m := range []member{serving, other} {
				var tenants []string
				list := m.getFleet("").Nearest
				for row, c := range list {
					if c.Rule == "monthly" {
						tenants = append(tenants, fmt.Sprint(row, " ", c.Client))
					}
				}
				equal(t, "listed", len(list), maxListed)
				equal(t, fmt.Sprint("the tenants' rows after ", step.logins, " logins each"), strings.Join(tenants, ", "), step.want)
			}
		}
	})
}

func TestTwoPagesOfOneLimiterAreOneReplica(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		a, b := c.start("a", perUser), c.start("b", perUser)
		time.Sleep(time.Second)
		_, err := New(a.limiter, Config{Authorize: BasicAuth("kim", "secret"), Replica: "a"})
		equal(t, "error", err, nil)
		a.send(ada, 4)
		time.Sleep(shareTime)
		for _, m := range []member{a, b} {
			equal(t, "most refused", m.getFleet("").refused(), "user=ada 1")
		}
	})
}

func TestASummaryIsBounded(t *testing.T) {
	for _, rules := range []int{1, 100, 2000} {
		s := new(summary)
		for i := range rules {
			counts := slices.Repeat(series{1 << 20}, historySeconds)
			s.Rules = append(s.Rules, ruleSummary{Name: fmt.Sprint("rule ", i), AllowedBySecond: counts, RefusedBySecond: counts})
		}
		text := strings.Repeat("<", 128)
		shed := slices.Repeat([]shedMinutes{{shedGroup{text, text}, minuteCounts{1}}}, maxShedGroups)
		s.Rules[0].Adaptive = &shedSummary{Routes: slices.Repeat([]string{text}, maxShedRoutes), LimitBySecond: s.Rules[0].AllowedBySecond, Shed: shed}
		long := client{Name: strings.Repeat("<", 256), Key: map[string]string{"user": strings.Repeat("<", 256)}}
		s.Refused = slices.Repeat([]refusedClient{{client: long}}, maxSharedRefused)
		data := s.encode()
		read := new(Handler).decodeSummary("id", data, time.Time{})
		if len(data) > maxSummaryBytes || read == nil {
			t.Fatalf("%d rules: %d bytes, read as %v", rules, len(data), read)
		}
		equal(t, "some of the refused are left", len(read.Refused) > 0, true)
		equal(t, "the rules are left", len(read.Rules) >= min(rules, 100), true)
		equal(t, "the latest seconds are left", read.Rules[0].RefusedBySecond.sumOfLast(rateSeconds), rateSeconds<<20)
		adaptive := read.Rules[0].Adaptive
		equal(t, "shed requests", adaptive.Other.total(0)+uint64(len(adaptive.Shed)), maxShedGroups)
		equal(t, "the present limit", adaptive.LimitBySecond.sumOfLast(1), 1<<20)
	}
}
