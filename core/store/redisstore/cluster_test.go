package redisstore_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// oneNodeCluster returns a cluster client that sends every slot to a plain server.
func oneNodeCluster(addr string) redis.UniversalClient {
	return redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
		},
	})
}

func clusterClient(t *testing.T, c redistest.Cluster) *redis.ClusterClient {
	return closing(t, redis.NewClusterClient(c.Options()))
}

func TestClusterGivesOneServersVerdicts(t *testing.T) {
	t.Parallel()
	verdicts := func(client redis.UniversalClient) (all []string) {
		r := newReplica(t, client, redisstore.Config{Prefix: "{app}"},
			core.Rule{Name: "{ip}", Limit: core.FixedWindow(4, time.Hour)},
			perUser("user", core.SlidingWindow(3, 2*time.Hour)),
			core.Rule{Name: "route", Limit: core.FixedWindow(11, 3*time.Hour), Key: core.ByRoute()})
		for i := range 40 {
			req := httptest.NewRequest(http.MethodGet, "/u/1", nil)
			req.RemoteAddr = fmt.Sprintf("192.0.2.%d:1", i/6)
			pass := r.ask(&core.Request{HTTP: req, Source: userRoute{}, User: []string{"u1", "u1", "a{b}c", "{}", "}x"}[i%5]})
			all = append(all, fmt.Sprint(pass.Allowed, " ", pass.Rule, " ", pass.Remaining))
		}
		want(t, "errors", r.store.Stats().Errors, 0)
		return all
	}
	cluster := redistest.StartCluster(t)
	got, alone := verdicts(clusterClient(t, cluster)), verdicts(redistest.Start(t).Client(t))
	if !slices.Equal(got, alone) {
		t.Errorf("the cluster gave\n%q, and one server\n%q", got, alone)
	}
	for _, refusal := range []string{"false {ip} 0", "false user 0", "false route 0"} {
		want(t, refusal+" occurs", slices.Contains(got, refusal), true)
	}
	for _, node := range cluster {
		want(t, "a node has keys", len(keysOf(node)) > 0, true)
	}
}

func TestClusterReloadsTheScript(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	r := newReplica(t, clusterClient(t, cluster), redisstore.Config{}, tenAnHour(core.FailClosed))
	for round := range int64(5) {
		for _, node := range cluster {
			node.Do("script", "flush")
		}
		together(100, func(i int) { want(t, "remaining", r.enter(fmt.Sprint(i)).Remaining, 9-round) })
	}
	r.wantLog(0, 0)
}

func TestSlotMigratesUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	rules := []core.Rule{perUser("a", core.FixedWindow(1e6, time.Hour)), perUser("b", core.SlidingWindow(1e6, time.Hour))}
	r := newReplica(t, clusterClient(t, cluster), redisstore.Config{}, rules...)
	r.enter("u")
	at := slices.IndexFunc(cluster, func(node *redistest.Server) bool { return len(keysOf(node)) > 0 })
	want(t, "keys on the user's node", len(keysOf(cluster[at])), len(rules))
	slot, _ := cluster[at].Do("cluster", "keyslot", keysOf(cluster[at])[0]).Int64()

	var admitted, others atomic.Int64
	stop := underLoad(t, 12, func(i int) {
		if i < 8 {
			admitted.Add(int64(r.admitted("u", 1)))
		} else {
			others.Add(int64(r.admitted(fmt.Sprint(i), 1)))
		}
	})
	progress := func(n *atomic.Int64) func() {
		return func() {
			from := n.Load()
			redistest.Eventually(t, "requests get through", func() bool { return n.Load() > from+40 })
		}
	}
	for range cluster {
		next := (at + 1) % len(cluster)
		cluster.Migrate(slot, cluster[at], cluster[next], progress(&others))
		progress(&admitted)()
		at = next
	}
	stop()
	for _, rule := range rules {
		want(t, "used of "+rule.Name, r.used(rule.Name, "u"), 1+admitted.Load())
	}
	r.wantLog(0, 0)
}

// usersOn finds a user whose keys lie on each of the servers.
func usersOn(t *testing.T, client redis.UniversalClient, servers []*redistest.Server) []string {
	r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailClosed))
	users := make([]string, len(servers))
	for i := 0; slices.Contains(users, ""); i++ {
		name := fmt.Sprint(i)
		if !r.enter(name).Allowed {
			t.Fatal(r.log.String())
		}
		for n, server := range servers {
			for _, key := range keysOf(server) {
				users[n] = name
				server.Do("del", key)
			}
		}
	}
	return users
}

func TestDeadNodeHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct{ start, end func(*redistest.Server) }{
		"kill":   {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"freeze": {(*redistest.Server).Freeze, (*redistest.Server).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.StartCluster(t)
			client := clusterClient(t, cluster)
			users := usersOn(t, client, cluster)
			rule := perUser("api", core.FixedWindow(1e6, time.Hour))
			rule.OnStoreError = core.FailClosed
			r := newReplica(t, client, redisstore.Config{Timeout: faultTimeout}, rule)
			r.enter(users[0])

			stop := underLoad(t, 4, func(i int) { want(t, "on a live node", r.enter(users[1+i%2]).Reason, "") })
			fault.start(cluster[0])
			want(t, "admitted on the dead node", r.flood(users[0]), 0)
			want(t, "admitted on a live node", r.flood(users[1]), 100)
			r.wantLog(1, 0)

			fault.end(cluster[0])
			r.awaitRecovery()
			want(t, "admitted after", r.flood(users[0]), 100)
			stop()
			r.wantLog(1, 1)
		})
	}
}

func TestServiceStartsWithAClusterNodeDown(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*redistest.Server){
		"kill":   (*redistest.Server).Kill,
		"freeze": (*redistest.Server).Freeze,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.StartCluster(t)
			users := usersOn(t, clusterClient(t, cluster), cluster)
			fault(cluster[0])
			r := newReplica(t, clusterClient(t, cluster), redisstore.Config{Timeout: faultTimeout}, tenAnHour(core.FailClosed))
			want(t, "admitted on the dead node", r.flood(users[0]), 0)
			for _, name := range users[1:] {
				redistest.Eventually(t, "a live node serves", func() bool { return r.enter(name).Allowed })
			}
			cluster[0].Kill() // so that Close need not wait for it
		})
	}
}

func TestRequestAcrossADeadNode(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	client := clusterClient(t, cluster)
	service := core.Rule{Name: "service", Limit: core.FixedWindow(3, time.Hour), Key: core.Global()}
	newReplica(t, client, redisstore.Config{}, service).enter("")
	dead := slices.IndexFunc(cluster, func(node *redistest.Server) bool { return len(keysOf(node)) > 0 })
	cluster[dead].Do("flushall")
	name := usersOn(t, client, cluster)[(dead+1)%len(cluster)]
	cluster[dead].Kill()

	for _, m := range modes {
		service.OnStoreError = m.mode
		r := newReplica(t, client, redisstore.Config{Timeout: faultTimeout}, service, perUser(m.name, core.FixedWindow(10, time.Hour)))
		admitted := admits(m.mode, 5, 3)
		want(t, m.name+" admitted", r.admitted(name, 5), admitted)
		want(t, m.name+" used on the live node", r.used(m.name, name), int64(admitted))
		if m.mode == core.FailLocal {
			r.closeInOutage()
		}
	}
}
