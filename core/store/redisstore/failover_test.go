package redisstore_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

func TestSentinelFailsOverUnderLoad(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	rule := perUser("api", core.FixedWindow(1e6, time.Hour))
	rule.OnStoreError = core.FailClosed
	r := newReplica(t, closing(t, redis.NewFailoverClient(sentinel.Options())), redisstore.Config{Timeout: faultTimeout}, rule)
	want(t, "admitted", r.admitted("idle", 7), 7)
	redistest.Eventually(t, "the replica has the count", func() bool {
		return newReplica(t, sentinel.Replica.Client(t), redisstore.Config{}, rule).used("api", "idle") == 7
	})

	var sent, admitted atomic.Int64
	stop := underLoad(t, 8, func(int) {
		sent.Add(1)
		if took := timed(func() { admitted.Add(int64(r.admitted("busy", 1))) }); took > tooLong {
			t.Errorf("a request took %v", took)
		}
	})
	redistest.Eventually(t, "requests get through", func() bool { return admitted.Load() > 100 })
	sentinel.Primary.Kill()
	before := admitted.Load()
	redistest.Eventually(t, "the new primary serves", func() bool { return admitted.Load() > before+100 })
	stop()

	want(t, "used by the idle client", r.used("api", "idle"), 7)
	// The last charges may not have reached the replica, but none is made twice.
	if used := r.used("api", "busy"); used < 90 || used > admitted.Load()+8 {
		t.Errorf("Redis counts %d, with %d admitted of %d", used, admitted.Load(), sent.Load())
	}
	r.wantLog(1, 1)
}

func TestClusterPromotesAReplica(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	client := clusterClient(t, cluster)
	name := usersOn(t, client, cluster)[0]
	standby := cluster.AddReplica(t, cluster[0])
	r := newReplica(t, client, redisstore.Config{Timeout: faultTimeout}, tenAnHour(core.FailClosed))
	want(t, "admitted before", r.admitted(name, 1), 1)
	redistest.Eventually(t, "the replica has the count", func() bool { return len(keysOf(standby)) == 1 })

	cluster[0].Kill()
	want(t, "admitted in the outage", r.flood(name), 0)
	standby.Do("cluster", "failover", "takeover")
	r.awaitRecovery()
	want(t, "admitted after", r.admitted(name, 12), 9)
	r.wantLog(1, 1)
}

// A Ring gives a dead shard's keys to the others, where they would start afresh.
func TestRingKeepsKeysOnTheirShard(t *testing.T) {
	t.Parallel()
	ring := redistest.StartRing(t)
	client := closing(t, redis.NewRing(ring.Options()))
	users := usersOn(t, client, ring)
	r := newReplica(t, client, redisstore.Config{Timeout: faultTimeout}, tenAnHour(core.FailClosed))
	for _, name := range users {
		want(t, fmt.Sprint("admitted of user ", name), r.admitted(name, 4), 4)
	}

	ring[0].Kill()
	want(t, "on the dead shard", r.enter(users[0]).Reason, core.ReasonStore)
	want(t, "admitted on the live shard", r.admitted(users[1], 10), 6)
	fresh := newReplica(t, closing(t, redis.NewRing(ring.Options())), redisstore.Config{Timeout: faultTimeout}, tenAnHour(core.FailClosed))
	redistest.Eventually(t, "the client gives the shard up", func() bool { return client.Len() == 1 })
	want(t, "once the client has given it up", r.enter(users[0]).Reason, core.ReasonStore)
	want(t, "on a replica that started meanwhile", fresh.enter(users[0]).Reason, core.ReasonStore)

	ring[0].Restart()
	r.awaitRecovery()
	want(t, "admitted on the restarted shard", r.admitted(users[0], 4), 4)
	r.wantLog(1, 1)

	addrs := ring.Options().Addrs
	delete(addrs, "shard0")
	client.SetAddrs(addrs)
	want(t, "admitted once the shard is removed", r.admitted(users[0], 12), 2)
}
