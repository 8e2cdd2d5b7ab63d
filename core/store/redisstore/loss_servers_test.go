package redisstore_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// A mishap is servers, and something that happens to one of them.
type mishap struct {
	connect func(testing.TB) redis.UniversalClient
	user    string // whose keys are on that server, as the overrides are

	cut    func() // After it, writes may be lost. It may be nil.
	happen func()

	lossless bool
	partial  bool // What was written before the cut survives.
	outage   bool // A replica's first calls afterwards may fail.
}

// manualUser is the configuration of a user with no more than the manual's ACL.
func manualUser(more ...string) string {
	line := "user sluice"
	for _, rules := range append([]string{acl, boardACL}, more...) {
		line += strings.TrimPrefix(rules, "ACL SETUSER sluice")
	}
	return line
}

func onOneServer(t *testing.T, config ...string) (*redistest.Server, *mishap) {
	server := redistest.Start(t, append(config, manualUser())...)
	return server, &mishap{user: "ada", connect: func(t testing.TB) redis.UniversalClient {
		return closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "sluice", Password: "password"}))
	}}
}

func onSentinel(t *testing.T) (*redistest.Sentinel, *mishap) {
	s := redistest.StartSentinel(t)
	grant([]*redistest.Server{s.Primary, s.Replica}, acl, boardACL)
	return s, &mishap{user: "ada", outage: true, connect: func(t testing.TB) redis.UniversalClient {
		options := s.Options()
		options.Username, options.Password = "sluice", "password"
		return closing(t, redis.NewFailoverClient(options))
	}}
}

// onCluster also returns the node that has the overrides.
func onCluster(t *testing.T) (_ redistest.Cluster, node int, _ *mishap) {
	cluster := redistest.StartCluster(t, manualUser(clusterACL))
	client, addrs := clusterClient(t, cluster), cluster.Options().Addrs
	owner, err := client.MasterForKey(t.Context(), "{overrides}")
	if err != nil {
		t.Fatal(err)
	}
	node = slices.Index(addrs, owner.Options().Addr)
	return cluster, node, &mishap{user: usersOn(t, client, cluster)[node], outage: true, connect: func(t testing.TB) redis.UniversalClient {
		return closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: slices.Clip(addrs), Username: "sluice", Password: "password"}))
	}}
}

// fallBehind makes the cut part a standby from its primary. The standby has the
// primary's scripts by then, as it would after a full copy on Redis 6.
func (m *mishap) fallBehind(standby, primary *redistest.Server) {
	var scripts sync.Map
	connect := m.connect
	m.connect = func(t testing.TB) redis.UniversalClient {
		client := connect(t)
		client.AddHook(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
			for _, cmd := range cmds {
				if cmd.Name() == "eval" {
					scripts.Store(cmd.Args()[1], true)
				}
			}
			return send(ctx)
		}))
		return client
	}
	m.partial, m.cut = true, func() {
		standby.CatchUp(primary)
		standby.CutOff()
		for source := range scripts.Range {
			standby.Do("script", "load", source)
		}
	}
}

var mishaps = map[string]func(*testing.T) *mishap{
	"restart empty": func(t *testing.T) *mishap {
		server, m := onOneServer(t)
		m.happen = server.Restart
		return m
	},
	"restart from an older RDB": func(t *testing.T) *mishap {
		server, m := onOneServer(t)
		m.partial, m.cut = true, func() { server.Do("save") }
		m.happen = func() { server.Restart(); server.AwaitLoaded() }
		return m
	},
	"restart with AOF": func(t *testing.T) *mishap {
		server, m := onOneServer(t, "appendonly yes", "appendfsync no")
		m.lossless, m.happen = true, func() { server.Restart(); server.AwaitLoaded() }
		return m
	},
	"SCRIPT FLUSH": func(t *testing.T) *mishap {
		server, m := onOneServer(t)
		m.lossless, m.happen = true, func() { server.Do("script", "flush") }
		return m
	},
	"Sentinel promotes a replica that is behind": func(t *testing.T) *mishap {
		s, m := onSentinel(t)
		m.fallBehind(s.Replica, s.Primary)
		m.happen = s.FailOver
		return m
	},
	"Sentinel promotes a replica that has everything": func(t *testing.T) *mishap {
		s, m := onSentinel(t)
		m.lossless, m.happen = true, func() {
			s.Primary.Do("acl", "setuser", "sluice", "-evalsha", "-eval") // Idle replicas may write heartbeats.
			s.Replica.CatchUp(s.Primary)
			s.FailOver()
		}
		return m
	},
	"a node restarts empty": func(t *testing.T) *mishap {
		cluster, node, m := onCluster(t)
		m.happen = func() { cluster[node].Restart(); cluster[node].AwaitCluster() }
		return m
	},
	"a cluster promotes a replica that is behind": func(t *testing.T) *mishap {
		cluster, node, m := onCluster(t)
		standby := cluster.AddReplica(t, cluster[node])
		grant([]*redistest.Server{standby}, acl, boardACL, clusterACL)
		m.fallBehind(standby, cluster[node])
		m.happen = func() { cluster.Promote(node, standby) }
		return m
	},
	"slots migrate": func(t *testing.T) *mishap {
		cluster, node, m := onCluster(t)
		m.lossless, m.happen = true, func() { migrateAll(cluster, cluster[node], cluster[(node+1)%len(cluster)]) }
		return m
	},
}

// migrateAll moves every slot in which a node has keys to another.
func migrateAll(cluster redistest.Cluster, from, to *redistest.Server) {
	for {
		key, _ := from.Do("eval", "return redis.call('RANDOMKEY') or ''", 0).Text()
		if key == "" {
			return
		}
		slot, _ := from.Do("cluster", "keyslot", key).Int64()
		cluster.Migrate(slot, from, to, func() {})
	}
}

// A story is a test that shares one mishap with others, under a prefix of its own.
type story struct {
	*testing.T
	*mishap
	prefix string
	stages []*stage // those still to come
}

// A stage is something that happens once every story is waiting for it.
type stage struct {
	waiting sync.WaitGroup
	over    chan struct{}
}

// tell runs the stories side by side, through one mishap.
func tell(t *testing.T, m *mishap, stories map[string]func(*story)) {
	stages := []*stage{{over: make(chan struct{})}, {over: make(chan struct{})}}
	var told sync.WaitGroup
	defer told.Wait()
	for name, test := range stories {
		s := &story{mishap: m, prefix: "sluice:" + strings.ReplaceAll(name, " ", "-"), stages: stages}
		for _, next := range stages {
			next.waiting.Add(1)
		}
		told.Go(func() {
			t.Run(name, func(t *testing.T) { s.T = t; test(s) })
			for _, next := range s.stages {
				next.waiting.Done()
			}
		})
	}
	for i, event := range []func(){m.cut, m.happen} {
		end := sync.OnceFunc(func() { close(stages[i].over) })
		defer end()
		if stages[i].waiting.Wait(); event != nil {
			event()
		}
		end()
	}
}

// awaitCut waits until writes may be lost.
func (s *story) awaitCut() {
	next := s.stages[0]
	s.stages = s.stages[1:]
	next.waiting.Done()
	<-next.over
}

// awaitMishap waits for the mishap, and then until the given replicas can reach the server.
func (s *story) awaitMishap(replicas ...*replica) {
	for len(s.stages) > 0 {
		s.awaitCut()
	}
	s.reconnect(replicas...)
}

// reconnect ends any outage of the replicas, through a key that the story does not use.
func (s *story) reconnect(replicas ...*replica) {
	for _, r := range replicas {
		redistest.Eventually(s, "the replica has reconnected", func() bool {
			if s.outage {
				if _, err := r.limiter.Peek(s.Context(), "unused", user(s.user)); err != nil {
					return false
				}
			}
			return !r.store.Stats().Degraded // Even an idle replica may have checked on a server while that was down.
		})
	}
}

// start starts one of the service's replicas.
func (s *story) start(rules ...core.Rule) *replica {
	r := newReplica(s, s.connect(s), redisstore.Config{Prefix: s.prefix}, rules...)
	_, err := r.limiter.Gate(perUser("unused", core.Cooldown(year)))
	s.must(err)
	return r
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *story) peek(r *replica, rule string) core.Usage {
	s.Helper()
	usage, err := r.limiter.Peek(s.Context(), rule, user(s.user))
	s.must(err)
	return usage
}

// wantWarnings checks that each replica has warned of the mishap once, unless that has lost nothing.
func (s *story) wantWarnings(replicas ...*replica) {
	s.Helper()
	for _, r := range replicas {
		if s.lossless {
			r.wantWarnings(0, 0)
		} else {
			r.wantWarnings(1, 0)
		}
	}
}

func (r *replica) wantWarnings(losses, flushes int) {
	r.t.Helper()
	log := r.log.String()
	if counted := r.store.Stats().Losses; int(counted) != losses || strings.Count(log, "has lost data") != losses || strings.Count(log, "has been flushed") != flushes {
		r.t.Errorf("want %d losses and %d flushes, but Stats has %d losses, and the log is:\n%s", losses, flushes, counted, log)
	}
}
