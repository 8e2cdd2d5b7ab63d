package redisstore_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

func dial(t *testing.T, options *redis.Options) *redis.Client {
	return closing(t, redis.NewClient(options))
}

// hidden is a wrapper whose client cannot be seen.
type hidden struct{ hiddenClient }

type hiddenClient interface{ redis.UniversalClient }

func TestOneAddressWithShardsBehindIt(t *testing.T) {
	t.Parallel()
	plain := func(start func(*testing.T) string) func(*testing.T) connector {
		return func(t *testing.T) connector {
			addr := start(t)
			return func(t *testing.T) redis.UniversalClient { return dial(t, &redis.Options{Addr: addr}) }
		}
	}
	for name, start := range map[string]func(*testing.T) connector{
		"one-node cluster":        plain(func(t *testing.T) string { return redistest.StartOneNodeCluster(t).Addr }),
		"proxy":                   plain(func(t *testing.T) string { return redistest.StartShardingProxy(t, true) }),
		"proxy without hash tags": plain(func(t *testing.T) string { return redistest.StartShardingProxy(t, false) }),
		"hidden ring": func(t *testing.T) connector {
			connect := topologies["ring"](t)
			return func(t *testing.T) redis.UniversalClient { return hidden{connect(t)} }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect := start(t)
			rules := []core.Rule{
				perUser("api", core.FixedWindow(10, time.Hour)), perUser("day", core.SlidingWindow(1000, 24*time.Hour)),
				{Name: "service", Limit: core.FixedWindow(1e6, time.Hour), Key: core.Global()},
			}
			for n := range rules {
				config := redisstore.Config{Prefix: fmt.Sprint(n)}
				replicas := []*replica{newReplica(t, connect(t), config, rules[:n+1]...), newReplica(t, connect(t), config, rules[:n+1]...)}
				var admitted atomic.Int64
				together(160, func(i int) { admitted.Add(int64(replicas[i/80].admitted(fmt.Sprint(i%40), 5))) })
				want(t, "admitted", admitted.Load(), 400)
				for _, r := range replicas {
					want(t, "errors", r.store.Stats().Errors, 0)
					want(t, "used of the last rule", r.used(rules[n].Name, "7"), []int64{10, 10, 400}[n])
				}
			}
		})
	}
}

func TestShardingDetectionLeavesNoKeys(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	newReplica(t, server.Client(t), redisstore.Config{}, daily(1)).enter("u")
	want(t, "keys", len(keysOf(server)), 1)
}

// Each dialect runs before the script, and makes Redis's Lua behave as another server's.
func TestOtherServersScripting(t *testing.T) {
	t.Parallel()
	for name, dialect := range map[string]string{
		"no PXAT, as in Redis 6.0": `local server = redis
			local redis = {call = server.call, pcall = function(...)
				if select(4, ...) == 'PXAT' then return {err = 'ERR syntax error'} end
				return server.pcall(...)
			end}`,
		"whole numbers only, as in Lua 5.4": `local real = string
			local string = setmetatable({format = function(f, n)
				assert(n % 1 == 0, 'number has no integer representation')
				return real.format(f, n)
			end}, {__index = real})`,
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			client := server.Client(t)
			client.AddHook(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
				if args := cmds[0].Args(); cmds[0].Name() == "eval" {
					args[1] = dialect + "\n" + args[1].(string) // under another hash, so that each call comes here
				}
				return send(ctx)
			}))
			r := newReplica(t, client, redisstore.Config{}, everyStrategy()...)
			pass := r.enter("u")
			want(t, "allowed", pass.Allowed, true)
			want(t, "admitted again", r.admitted("u", 1), 0)
			for _, key := range keysOf(server) {
				want(t, key+" expires", client.PTTL(t.Context(), key).Val() > 0, true)
			}
			pass.Done(200)
			r.wantLog(0, 0)
		})
	}
}

// A new connection takes several round trips, and the Timeout has room for two.
func TestFirstRequestsToADistantServer(t *testing.T) {
	t.Parallel()
	const away = 240 * time.Millisecond
	server := redistest.Start(t)
	proxy := redistest.Link{Delay: away}.Start(t, server.Addr)
	r := newReplica(t, dial(t, &redis.Options{Addr: proxy.Addr}), redisstore.Config{Timeout: away * 5 / 2}, tenAnHour(core.FailClosed))
	redistest.Eventually(t, "the store has made itself ready", func() bool {
		stats := fmt.Sprint(server.Do("info", "commandstats").Val())
		return strings.Contains(stats, "cmdstat_del") && strings.Contains(fmt.Sprint(server.Do("keys", "*").Val()), ":epochs")
	})
	time.Sleep(away)
	together(redisstore.MaxWorkers, func(i int) {
		time.Sleep(time.Duration(i) * away / 8)
		want(t, "reason", r.enter("u").Reason, "")
	})
}

func TestWrappedClusterKeepsItsNodesApart(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	client := &struct{ redis.UniversalClient }{struct{ *redis.ClusterClient }{clusterClient(t, cluster)}}
	users := usersOn(t, client, cluster)
	r := newReplica(t, client, redisstore.Config{Timeout: faultTimeout}, tenAnHour(core.FailClosed))
	r.enter(users[0])
	cluster[0].Freeze()
	defer cluster[0].Thaw()
	want(t, "admitted on the frozen node", r.flood(users[0]), 0)
	want(t, "admitted on a live node", r.flood(users[1]), 10)
}

func TestRingWithShardsFromSetAddrsKeepsABan(t *testing.T) {
	t.Parallel()
	ring := redistest.StartRing(t)
	client := closing(t, redis.NewRing(&redis.RingOptions{HeartbeatFrequency: 50 * time.Millisecond}))
	r := newReplica(t, struct{ redis.UniversalClient }{client}, redisstore.Config{Timeout: faultTimeout}, tenAnHour(core.FailLocal))
	client.SetAddrs(ring.Options().Addrs)
	users := usersOn(t, client, ring)
	want(t, "Ban", r.limiter.Ban(t.Context(), "api", user(users[0]), time.Hour), nil)
	ring[0].Kill()
	redistest.Eventually(t, "the client gives the shard up", func() bool { return client.Len() == 1 })
	want(t, "on the dead shard", r.enter(users[0]).Reason, core.ReasonBanned)
	want(t, "admitted on the live shard", r.admitted(users[1], 12), 10)
	want(t, "used there", r.used("api", users[1]), 10)
}

// noDeadlines is a connection like one through an SSH tunnel.
type noDeadlines struct{ net.Conn }

func (noDeadlines) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (noDeadlines) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (noDeadlines) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

func TestConnectionsWithoutDeadlines(t *testing.T) {
	t.Parallel()
	client := dial(t, &redis.Options{
		Addr: redistest.Start(t).Addr, ReadTimeout: -2, WriteTimeout: -2,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return noDeadlines{conn}, err
		},
	})
	r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailClosed))
	want(t, "admitted", r.admitted("u", 12), 10)
}

func TestLogNamesAForbiddenCommand(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"time", "mget", "set", "evalsha"} {
		for how, config := range map[string]string{"ACL": "user default on nopass ~* +@all -%s", "renamed": `rename-command %s ""`} {
			t.Run(command+"/"+how, func(t *testing.T) {
				r := newReplica(t, redistest.Start(t, fmt.Sprintf(config, command)).Client(t), redisstore.Config{}, daily(5))
				want(t, "admitted", r.admitted("u", 7), 5)
				if log := r.log.String(); !strings.Contains(log, strings.ToUpper(command)) || !strings.Contains(log, "+"+command+" to the user's ACL") {
					t.Errorf("the log is:\n%s", log)
				}
				r.closeInOutage()
			})
		}
	}
}

func TestClientThatHalfClosesGetsItsAnswer(t *testing.T) {
	t.Parallel()
	proxy := redistest.Link{Delay: 5 * time.Millisecond}.Start(t, redistest.Start(t).Addr)
	r := newReplica(t, dial(t, &redis.Options{Addr: proxy.Addr}), redisstore.Config{}, core.Rule{Name: "api", Limit: core.FixedWindow(2, time.Hour)})
	server := httptest.NewServer(limited(r.gate, http.NotFoundHandler()))
	defer server.Close()
	for _, status := range []int{404, 404, 429} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
		want(t, "CloseWrite", conn.(*net.TCPConn).CloseWrite(), nil)
		line, _ := bufio.NewReader(conn).ReadString('\n')
		want(t, "answer", line, fmt.Sprintf("HTTP/1.1 %d %s\r\n", status, http.StatusText(status)))
		_ = conn.Close()
	}
}
