package redisstore_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/redistest"
)

// everyStrategy has a rule for each strategy, all of which allow a first request.
func everyStrategy() []core.Rule {
	return []core.Rule{
		perUser("sliding", core.SlidingWindow(10, time.Hour)),
		perUser("sliced", core.SlidingWindow(1000, time.Hour)),
		perUser("bucket", core.TokenBucket(10, time.Hour)),
		perUser("warming", core.TokenBucket(10, time.Hour).WarmUp(time.Hour)),
		perUser("leaky", core.LeakyBucket(10, time.Hour)),
		perUser("fixed", core.FixedWindow(10, time.Hour)),
		perUser("monthly", core.Calendar(10, core.Month, time.UTC)),
		perUser("cooldown", core.Cooldown(time.Hour)),
		perUser("slots", core.Concurrency(10)),
	}
}

func TestKeysExpireAndHoldOnlyDigests(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	server := redistest.Start(t)
	rules := append(everyStrategy(), core.Rule{
		Name: "a {rule} *", Limit: core.FixedWindow(1, time.Hour), Refund: core.Succeeded, Ban: time.Hour, BanMax: 4 * time.Hour,
		Key: core.Join(core.ByIP(), core.ByHeader("X-Key")),
	})
	r := newReplica(t, server.Client(t), redisstore.Config{}, rules...)
	req := httptest.NewRequest(http.MethodGet, "/", nil)
	req.Header.Set("X-Key", secret)
	r.ask(&core.Request{HTTP: req, User: secret}).Done(401)
	want(t, "Ban", r.limiter.Ban(t.Context(), "slots", user(secret), time.Hour), nil)

	keys := keysOf(server)
	want(t, "keys", len(keys), len(rules)+1) // a ban with Refund has a second counter
	shape := regexp.MustCompile(`^sluice:1:\{[\w-]{22}\}:[\w%+:]+$`)
	for _, key := range keys {
		both := fmt.Sprint(key, server.Do("get", key).Val())
		if !shape.MatchString(key) || strings.Contains(both, secret) || strings.Contains(both, "192.0.2") {
			t.Errorf("key and value: %q", both)
		}
		if ttl, _ := server.Do("ttl", key).Int(); ttl <= 0 || ttl > 31*24*3600 {
			t.Errorf("%s lives for %d s", key, ttl)
		}
	}
}

func TestPrefixAndSecretKeepCountersApart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	configs := []redisstore.Config{{}, {Prefix: "shop"}, {Secret: []byte("one")}, {Secret: []byte("two")}}
	for _, config := range configs {
		for _, n := range []int{6, 4} { // two replicas
			want(t, "admitted", newReplica(t, server.Client(t), config, tenAnHour(core.FailClosed)).admitted("u", 6), n)
		}
	}
	want(t, "keys", len(keysOf(server)), len(configs))
}

func TestDamagedKeyHeals(t *testing.T) {
	for name, c := range map[string]struct {
		damage []any // a command, without its key
		used   int64 // after one more request
	}{
		"no expiry":     {[]any{"persist"}, 2},
		"foreign text":  {[]any{"set", "17"}, 1},
		"long text":     {[]any{"set", strings.Repeat("x", 33)}, 1},
		"another type":  {[]any{"rpush", "x"}, 1},
		"an empty text": {[]any{"set", ""}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				s, ctx := open(t, w.Client, impatient), t.Context()
				_, _ = apply(ctx, s, spend(thousand, "damaged"))
				key := w.keys()[0]
				if c.damage[0] == "rpush" {
					w.Del(ctx, key)
				}
				want(t, "damage", w.Do(ctx, slices.Insert(c.damage, 1, any(key))...).Err(), nil)

				defer w.occupy(t, s)()
				together(3, func(i int) {
					got, err := apply(ctx, s, spend(thousand, []string{"left", "damaged", "right"}[i]))
					want(t, "error", err, nil)
					want(t, "used", got[0].Used, []int64{1, c.used, 1}[i])
				})
				want(t, "calls", w.ran("evalsha")-redisstore.MaxWorkers, 1)
				want(t, "it expires", w.TTL(ctx, key).Val() > 0, true)
			})
		})
	}
}

func TestRefusalRestoresAnExpiry(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newReplica(t, server.Client(t), redisstore.Config{}, perUser("api", core.Cooldown(time.Hour)))
	r.enter("u")
	key := keysOf(server)[0]
	server.Do("persist", key)
	want(t, "admitted", r.admitted("u", 1), 0)
	if ttl, _ := server.Do("ttl", key).Int(); ttl < 3500 || ttl > 3601 {
		t.Errorf("the key lives for %d s", ttl)
	}
}

// Values that start as states do, from another strategy or with bytes changed.
func TestNoValueFailsACall(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		s, ctx, random := open(t, w.Client, impatient), t.Context(), rand.New(rand.NewPCG(1, 2))
		var ops []store.Op
		for kind := strategy.TokenBucket; kind <= strategy.Concurrency; kind++ {
			limit := hourly("", kind, 1000).Limit
			limit.Zone, limit.Slack, limit.WarmUp, limit.Ban, limit.BanMax = time.UTC, 5, limit.Window, 1e6, 1e9
			op := spend(store.NewCounter("api", "", limit), "k")
			op.Soft, op.Receipt = true, 1
			ops = append(ops, op)
		}
		run := func(verb strategy.Verb, cost int64) {
			for i := range ops {
				ops[i].Verb, ops[i].Cost = verb, cost
			}
			if _, err := apply(ctx, s, ops...); err != nil {
				t.Fatal(err)
			}
		}
		var values []string
		run(strategy.Charge, 1)
		keys := w.keys()
		slices.Sort(keys)
		for _, verb := range []strategy.Verb{strategy.Check, strategy.Charge, strategy.Strike} {
			time.Sleep(time.Second)
			run(verb, 300)
			for _, key := range keys {
				values = append(values, w.Get(ctx, key).Val())
			}
		}
		for range 500 {
			var pairs []any
			for _, key := range keys {
				value := []byte(values[random.IntN(len(values))])
				for range random.IntN(4) {
					value[random.IntN(len(value))] = []byte{0, 0x7f, 0xff, byte(random.Uint32())}[random.IntN(4)]
				}
				pairs = append(pairs, key, value)
			}
			want(t, "MSET", w.MSet(ctx, pairs...).Err(), nil)
			run(strategy.Verb(random.IntN(int(strategy.Unban)+1)), 1+300*random.Int64N(2))
			run(strategy.Spend, 1)
		}
	})
}

const (
	acl        = "ACL SETUSER sluice on >password ~sluice:* +evalsha +eval +time +mget +set +del +pttl +pexpireat"
	clusterACL = "ACL SETUSER sluice +cluster|slots +cluster|shards +command +asking"
	namedACL   = "ACL SETUSER sluice +select +client|setname"
	ringACL    = "ACL SETUSER sluice +ping"
)

func grant(servers []*redistest.Server, lines ...string) {
	for _, server := range servers {
		for _, line := range lines {
			var args []any
			for word := range strings.FieldsSeq(line) {
				args = append(args, word)
			}
			server.Do(args...)
		}
	}
}

func TestACL(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/redis.md")
	want(t, "error", err, nil)
	for _, line := range []string{acl, clusterACL, ringACL, namedACL} {
		want(t, "the manual has "+line, strings.Contains(string(manual), line), true)
	}
	check := func(t *testing.T, client redis.UniversalClient, servers []*redistest.Server) {
		r := newReplica(t, closing(t, client), redisstore.Config{}, everyStrategy()...)
		r.enter("u").Done(200)
		for _, server := range servers {
			for _, key := range keysOf(server) {
				server.Do("persist", key)
			}
		}
		want(t, "admitted again", r.admitted("u", 1), 0)
		want(t, "Reset", r.limiter.Reset(t.Context(), "fixed", user("u")), nil)
		r.wantLog(0, 0)
		for _, server := range servers {
			denials, _ := server.Do("acl", "log").Slice()
			for _, denial := range denials {
				// go-redis offers its name with CLIENT, and does without.
				if text := fmt.Sprint(denial); !strings.Contains(text, "object client") {
					t.Errorf("denied: %s", text)
				}
			}
		}
	}
	t.Run("one server", func(t *testing.T) {
		servers := []*redistest.Server{redistest.Start(t)}
		grant(servers, acl)
		check(t, redis.NewClient(&redis.Options{Addr: servers[0].Addr, Username: "sluice", Password: "password"}), servers)
	})
	t.Run("with a DB and a name", func(t *testing.T) {
		server := redistest.Start(t)
		grant([]*redistest.Server{server}, acl, namedACL)
		check(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "sluice", Password: "password", DB: 1, ClientName: "api"}), nil)
	})
	t.Run("cluster", func(t *testing.T) {
		cluster := redistest.StartCluster(t)
		grant(cluster, acl, clusterACL)
		options := cluster.Options()
		options.Username, options.Password = "sluice", "password"
		check(t, redis.NewClusterClient(options), cluster)
	})
	t.Run("ring", func(t *testing.T) {
		ring := redistest.StartRing(t)
		grant(ring, acl, ringACL)
		options := ring.Options()
		options.Username, options.Password = "sluice", "password"
		client := redis.NewRing(options)
		want(t, "the heartbeat", client.Ping(t.Context()).Err(), nil)
		check(t, client, ring)
	})
}
