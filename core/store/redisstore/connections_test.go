package redisstore_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// Each option sends a cluster client's reads to standbys.
func TestClusterCommandsGoToPrimaries(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	all := append([]*redistest.Server{}, cluster...)
	for _, primary := range cluster {
		all = append(all, cluster.AddReplica(t, primary))
	}
	grant(all, acl, clusterACL, boardACL)
	proxies := map[string]*redis.Options{}
	for _, server := range all {
		var proxy *redistest.Proxy
		proxy, proxies[server.Addr] = behindTLS(t, server)
		t.Cleanup(func() { proxy.CloseIdle(0) }) // go-redis does not close a connection whose READONLY was denied
	}
	var replicas []*replica
	for i, route := range []func(*redis.ClusterOptions){
		func(o *redis.ClusterOptions) { o.ReadOnly = true },
		func(o *redis.ClusterOptions) { o.RouteRandomly = true },
		func(o *redis.ClusterOptions) { o.RouteByLatency = true },
		func(o *redis.ClusterOptions) {
			o.ReadOnly = true
			o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				return redis.NewDialer(proxies[addr])(ctx, network, proxies[addr].Addr)
			}
		},
	} {
		options := cluster.Options()
		options.Username, options.Password = "sluice", "password"
		route(options)
		config := redisstore.Config{Timeout: 2 * time.Second}
		replicas = append(replicas, newReplica(t, closing(t, redis.NewClusterClient(options)), config, tenAnHour(core.FailClosed)))
		want(t, "admitted at first", replicas[i].admitted(fmt.Sprint("first", i), 1), 1)
	}

	// A standby that is frozen lags, and answers nothing.
	for _, standby := range all[len(cluster):] {
		standby.Freeze()
		defer standby.Thaw()
	}
	for i, r := range replicas {
		denied := fmt.Sprint("mallory", i)
		want(t, "Deny", r.limiter.Deny(t.Context(), "user:"+denied, 0), nil)
		for n := range 10 {
			want(t, "admitted", r.admitted(fmt.Sprint(i, "-", n), 11), 10)
		}
		overrides, err := r.limiter.Overrides(t.Context())
		want(t, "error", err, nil)
		want(t, "denials", len(overrides), i+1)
		want(t, "reason", r.enter(denied).Reason, core.ReasonDenied)
		r.wantLog(0, 0)
	}
}

func TestFailoverBehindOneName(t *testing.T) {
	t.Parallel()
	old, promoted := redistest.Start(t), redistest.Start(t)
	var primary atomic.Pointer[string]
	primary.Store(&old.Addr)
	client := dial(t, &redis.Options{
		Addr: "redis.invalid:6379", PoolSize: 40, MinIdleConns: 40,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *primary.Load())
		},
	})
	var turnedAway atomic.Int64
	client.AddHook(around(func(ctx context.Context, _ []redis.Cmder, send func(context.Context) error) error {
		err := send(ctx)
		if err != nil && strings.Contains(err.Error(), "READONLY") {
			turnedAway.Add(1)
		}
		return err
	}))
	r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailLocal))
	together(40, func(i int) { want(t, "admitted before", r.admitted(fmt.Sprint(i), 4), 4) })

	host, port, _ := net.SplitHostPort(promoted.Addr)
	old.Do("replicaof", host, port)
	primary.Store(&promoted.Addr)
	want(t, "admitted after", r.admitted("7", 12), 6)
	r.awaitWriteBack()
	want(t, "used", r.used("api", "7"), 10)
	// An outage would last for a probe on each idle connection.
	want(t, "calls that met the old primary", turnedAway.Load(), 1)
}

func TestHooksSeeTheStoresCommands(t *testing.T) {
	t.Parallel()
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := start(t)(t)
			var onClient, onNodes, own atomic.Int64
			counting := func(decisions *atomic.Int64) around {
				return func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
					err := send(ctx)
					for _, cmd := range cmds {
						if args := fmt.Sprint(cmd.Args()); cmd.Name() == "evalsha" && strings.Contains(args, ":api:") && err == nil {
							decisions.Add(1)
						} else if cmd.Name() == "set" && decisions == &onClient {
							own.Add(1)
						}
					}
					return err
				}
			}
			client.AddHook(counting(&onClient))
			// Tracing libraries add their hooks to each node.
			switch c := client.(type) {
			case *redis.ClusterClient:
				c.OnNewNode(func(node *redis.Client) { node.AddHook(counting(&onNodes)) })
				want(t, "the slots", c.Exists(t.Context(), "key").Err(), nil)
			case *redis.Ring:
				for _, node := range c.GetShardClients() {
					node.AddHook(counting(&onNodes))
				}
			default:
				client.AddHook(counting(&onNodes))
			}
			r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailClosed))
			redistest.Eventually(t, "the node's hook sees a call", func() bool { return r.used("api", "u") == 0 && onNodes.Load() > 0 })
			onClient.Store(0)
			onNodes.Store(0)
			want(t, "admitted", r.admitted("u", 5), 5)
			want(t, "decisions seen on the client", onClient.Load(), 5)
			want(t, "decisions seen on the node", onNodes.Load(), 5)

			want(t, "the service's own command", client.Set(t.Context(), "key", "value", time.Minute).Err(), nil)
			want(t, "its value", client.Get(t.Context(), "key").Val(), "value")
			want(t, "the service's commands seen", own.Load(), 1)
		})
	}
}

func TestStoreLeavesTheClientsPoolAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := dial(t, &redis.Options{Addr: server.Addr, PoolSize: 1, MaxActiveConns: 1})
	taken := client.Conn()
	defer taken.Close()
	want(t, "the service takes the only connection", taken.Ping(t.Context()).Err(), nil)
	r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailClosed))
	want(t, "admitted", r.flood("u"), 10)
	r.wantLog(0, 0)

	want(t, "Close", r.store.Close(), nil)
	redistest.Eventually(t, "the store's connections are closed", func() bool {
		return strings.Count(taken.ClientList(t.Context()).Val(), "\n") == 1
	})
}

func TestClientOfAnUnknownTypeGetsOneWarning(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client(t)
	const warning = "pass redisstore.New a *redis.Client"
	for wrapped, warnings := range map[redis.UniversalClient]int{client: 0, struct{ *redis.Client }{client}: 0, hidden{client}: 1} {
		r := newReplica(t, wrapped, redisstore.Config{Prefix: fmt.Sprintf("%T", wrapped)}, tenAnHour(core.FailClosed))
		want(t, "admitted", r.admitted("u", 12), 10)
		want(t, "warnings", strings.Count(r.log.String(), warning), warnings)
	}
}

func TestNoMorePollsThanRequests(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed))
		time.Sleep(time.Minute)
		var polls, others atomic.Int64
		w.intercept.Store(new(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
			if cmds[0].Name() == "mget" {
				polls.Add(1)
			} else {
				others.Add(int64(len(cmds)))
			}
			return send(ctx)
		})))
		for range 4 {
			want(t, "admitted", r.admitted("u", 1), 1)
			time.Sleep(3 * time.Second)
		}
		time.Sleep(2 * time.Hour)
		want(t, "polls", polls.Load(), 4)
		want(t, "other commands", others.Load(), 4)
	})
}
