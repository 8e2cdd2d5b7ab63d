package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

const boardACL = "ACL SETUSER sluice +hset +hdel +hscan +zadd +zrem +zrange +zrangebyscore +rpush +ltrim +lrange +persist"

func (r *replica) setLimit(name string, n int64, d time.Duration) {
	r.t.Helper()
	want(r.t, "SetLimit", r.limiter.SetLimit(context.Background(), "api", user(name), core.FixedWindow(n, time.Hour), d), nil)
}

func (r *replica) awaitCapacity(name string, n int64) {
	r.t.Helper()
	redistest.Eventually(r.t, fmt.Sprint(name, " has a limit of ", n), func() bool { return r.enter(name).Capacity == n })
}

func TestOverridesOnEveryTopology(t *testing.T) {
	t.Parallel()
	all := map[string]func(*testing.T) connector{"proxy": func(t *testing.T) connector {
		addr := redistest.StartShardingProxy(t, false)
		return func(t *testing.T) redis.UniversalClient { return dial(t, &redis.Options{Addr: addr}) }
	}}
	for _, name := range []string{"cluster", "ring"} {
		all[name] = topologies[name]
	}
	for name, start := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect, config := start(t), redisstore.Config{Secret: []byte("secret")}
			a, b := newReplica(t, connect(t), config, tenAnHour(core.FailLocal)), newReplica(t, connect(t), config, tenAnHour(core.FailLocal))
			for n := range int64(2) {
				a.setLimit("acme", 100+n, 0)
				b.awaitCapacity("acme", 100+n)
			}
			want(t, "on a later replica", newReplica(t, connect(t), config, tenAnHour(core.FailLocal)).enter("acme").Capacity, 101)
		})
	}
}

func TestOverridesHoldThroughAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "appendonly yes")
	config := redisstore.Config{Timeout: faultTimeout}
	a, b := newReplica(t, server.Client(t), config, tenAnHour(core.FailOpen)), newReplica(t, server.Client(t), config, tenAnHour(core.FailOpen))
	want(t, "Deny", a.limiter.Deny(t.Context(), "user:mallory", 0), nil)
	redistest.Eventually(t, "it is denied", func() bool { return b.enter("mallory").Reason == core.ReasonDenied })
	server.Kill()
	for _, r := range []*replica{a, b} {
		want(t, "another client", r.enter("ada").Allowed, true)
		want(t, "Undeny fails", r.limiter.Undeny(t.Context(), "user:mallory") != nil, true)
	}
	time.Sleep(time.Second) // for polls to fail
	want(t, "in the outage", b.enter("mallory").Reason, core.ReasonDenied)
	server.Restart()
	a.awaitRecovery()
	a.setLimit("acme", 100, 0)
	b.awaitCapacity("acme", 100)
	want(t, "after it", b.enter("mallory").Reason, core.ReasonDenied)
}

type withArgs struct {
	redis.Cmder
	args []any
}

func (c withArgs) Args() []any { return c.args }

func TestErrorInPlaceOfTheVersionErasesNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client, other := server.Client(t), server.Client(t)
	var failing atomic.Bool
	client.AddHook(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
		if cmds[0].Name() == "mget" && failing.Load() {
			// A proxy puts a shard's error in place of the value. The command reads such a reply.
			return other.Process(ctx, withArgs{cmds[0], []any{"eval", "return {{err = 'upstream failure'}}", 0}})
		}
		return send(ctx)
	}))
	r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailLocal))
	want(t, "Deny", r.limiter.Deny(t.Context(), "user:mallory", 0), nil)
	failing.Store(true)
	_, err := r.limiter.Overrides(t.Context())
	want(t, "Overrides fails", err != nil, true)
	want(t, "reason", r.enter("mallory").Reason, core.ReasonDenied)
}

func TestOverridesUnderLoad(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		var down atomic.Bool // unlike a cut wire, it fails the polls too
		w.AddHook(around(func(ctx context.Context, _ []redis.Cmder, send func(context.Context) error) error {
			if down.Load() {
				return errors.New("no route to Redis")
			}
			return send(ctx)
		}))
		rule := tenAnHour(core.FailOpen)
		a, b := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
		stop := underLoad(t, 2, func(i int) { []*replica{a, b}[i].enter("busy") })
		defer stop()
		denied := &core.Request{User: "u", IP: netip.MustParseAddr("198.51.100.7")}
		a.setLimit("acme", 100, 0)
		want(t, "Deny", a.limiter.Deny(t.Context(), "198.51.100.0/24", 0), nil)
		time.Sleep(time.Second)
		want(t, "within a second", b.enter("acme").Capacity, 100)
		restarted := newReplica(t, w.Client, impatient, rule)
		want(t, "after a restart", restarted.enter("acme").Capacity, 100)

		down.Store(true)
		time.Sleep(time.Second)
		for _, r := range []*replica{a, b, restarted} {
			want(t, "another client in the outage", r.enter("ada").Allowed, true)
			want(t, "degraded", r.store.Stats().Degraded, true)
			want(t, "the network in the outage", r.ask(denied).Reason, core.ReasonDenied)
		}
	})
}

func TestChangeCostsReplicasOnlyThatChange(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		a := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		const many = 1200 // more than a page
		for i := range many {
			a.setLimit(fmt.Sprint(i), 100, 0)
		}
		b := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		all, err := b.limiter.Overrides(t.Context())
		want(t, "error", err, nil)
		want(t, "overrides", len(all), many)

		w.resetStats(t)
		a.setLimit("acme", 200, 0)
		for range 20 {
			time.Sleep(50 * time.Millisecond)
			want(t, "a request's wait", timed(func() { b.enter("7") }), 0)
		}
		want(t, "scripts that read or post", w.ran("eval"), 2)
		want(t, "pages", w.ran("hscan"), 0)
		want(t, "capacity", b.enter("acme").Capacity, 200)
	})
}

// A failover that loses a post, and then another post, leave the count as it was.
func TestReplicaFollowsAChangedPast(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		a, b := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal)), newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		a.setLimit("lost", 100, 0)
		time.Sleep(1100 * time.Millisecond)
		want(t, "before", b.enter("lost").Capacity, 100)
		want(t, "FLUSHALL", w.FlushAll(t.Context()).Err(), nil)
		a.setLimit("kept", 200, 0)
		time.Sleep(time.Second)
		want(t, "the lost one", b.enter("lost").Capacity, 10)
		want(t, "the kept one", b.enter("kept").Capacity, 200)
	})
}

func TestLogExpiresWithItsLastRecord(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := server.Client(t)
	r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailLocal))
	expect := func(days int) {
		t.Helper()
		keys := client.Keys(t.Context(), "*{overrides}*").Val()
		want(t, "keys", len(keys), 4)
		for _, key := range keys {
			want(t, key, client.PTTL(t.Context(), key).Val().Round(24*time.Hour), time.Duration(days)*24*time.Hour)
		}
	}
	r.setLimit("a", 100, time.Hour)
	expect(7)
	r.setLimit("b", 100, 30*24*time.Hour)
	expect(30)
	r.setLimit("c", 100, 0)
	expect(0)
	want(t, "ClearLimit", r.limiter.ClearLimit(t.Context(), "api", user("c")), nil)
	expect(30)
}

func TestOverridesACL(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/redis.md")
	want(t, "the manual has the line", err == nil && strings.Contains(string(manual), boardACL), true)
	server := redistest.Start(t)
	grant([]*redistest.Server{server}, acl)
	r := newReplica(t, dial(t, &redis.Options{Addr: server.Addr, Username: "sluice", Password: "password"}), redisstore.Config{}, tenAnHour(core.FailClosed))
	_, err = r.limiter.Overrides(t.Context())
	want(t, "Overrides, with none", err, nil)
	want(t, "an operator's ban", r.limiter.Ban(core.WithOperator(t.Context(), "kim", ""), "api", user("u"), time.Hour), nil)
	want(t, "the error has the mend", strings.Contains(fmt.Sprint(r.limiter.Deny(t.Context(), "user:a", 0)), boardACL[19:]), true)

	newReplica(t, server.Client(t), redisstore.Config{}, tenAnHour(core.FailClosed)).setLimit("acme", 100, time.Hour)
	redistest.Eventually(t, "the log has the mend", func() bool {
		r.enter("poller")
		return strings.Contains(r.log.String(), "may not read them")
	})
	grant([]*redistest.Server{server}, boardACL)
	r.awaitCapacity("acme", 100)
	r.setLimit("other", 100, 0)
	want(t, "ClearLimit", r.limiter.ClearLimit(t.Context(), "api", user("other")), nil)
	r.wantLog(0, 0)
}

// The fixture has a command for each line, with tabs between its arguments.
func TestOverridesFormat1(t *testing.T) {
	text, err := os.ReadFile("testdata/board1.txt")
	want(t, "error", err, nil)
	config := redisstore.Config{Secret: []byte("secret")}
	t.Run("is written", func(t *testing.T) {
		onWire(t, func(t *testing.T, w *wire) {
			r := newReplica(t, w.Client, config, tenAnHour(core.FailLocal))
			ctx := core.WithOperator(t.Context(), "kim", "web-1")
			want(t, "SetLimit", r.limiter.SetLimit(ctx, "api", user("acme"), core.TokenBucket(100, time.Minute).Burst(20), 0), nil)
			want(t, "Ban", r.limiter.Ban(ctx, "api", user("spam"), time.Hour), nil)
			want(t, "Deny", r.limiter.Deny(ctx, "user:mallory", time.Hour), nil)
			want(t, "Undeny", r.limiter.Undeny(ctx, "198.51.100.0/24"), nil)
			const head = "sluice:1:{overrides}:"
			lines := []string{"set\t" + head + "version\t" + w.Get(ctx, head+"version").Val()}
			for _, end := range w.ZRangeWithScores(ctx, head+"ends", 0, -1).Val() {
				field := end.Member.(string)
				lines = append(lines, fmt.Sprintf("zadd\t%sends\t%.0f\t%s", head, end.Score, field),
					"hset\t"+head+"notes\t"+field+"\t"+w.HGet(ctx, head+"notes", field).Val())
			}
			for _, entry := range w.LRange(ctx, head+"log", 0, -1).Val() {
				lines = append(lines, "rpush\t"+head+"log\t"+entry)
			}
			got, ids := strings.Join(lines, "\n")+"\n", regexp.MustCompile(`\b[A-Z2-7]{13}\b`)
			// A sealed name is an added field, which the first readers of this format ignore.
			sealed := regexp.MustCompile(`,\\"sealed\\":\\"[\w+/=]+\\"`)
			want(t, "sealed names, in force and in the log", len(sealed.FindAllString(got, -1)), 4)
			got = sealed.ReplaceAllString(got, "")
			want(t, "what is stored", ids.ReplaceAllString(got, "ID"), ids.ReplaceAllString(string(text), "ID"))
		})
	})
	t.Run("is read", func(t *testing.T) {
		onWire(t, func(t *testing.T, w *wire) {
			for line := range strings.Lines(string(text)) {
				var args []any
				for arg := range strings.SplitSeq(strings.TrimRight(line, "\r\n"), "\t") {
					args = append(args, arg)
				}
				want(t, line, w.Do(t.Context(), args...).Err(), nil)
			}
			r := newReplica(t, w.Client, config, tenAnHour(core.FailLocal))
			want(t, "acme's burst", r.enter("acme").Capacity, 20)
			want(t, "mallory", r.enter("mallory").Reason, core.ReasonDenied)
			changes, _ := r.limiter.Changes(t.Context())
			want(t, "changes by kim", len(changes) == 4 && !slices.ContainsFunc(changes, func(o core.Override) bool { return o.Operator != "kim" }), true)
			time.Sleep(time.Hour)
			want(t, "mallory, an hour later", r.enter("mallory").Allowed, true)
		})
	})
}
