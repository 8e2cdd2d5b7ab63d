package redisstore_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests run on the real clock, with the default Timeout.

func daily(n int64) core.Rule { return perUser("api", core.SlidingWindow(n, 24*time.Hour)) }

// load has n goroutines ask for the user until stop is called, which returns how many were allowed.
func (r *replica) load(n int, name string) (stop func() int64) {
	var admitted atomic.Int64
	end := underLoad(r.t, n, func(int) {
		if pass := r.enter(name); pass.Allowed {
			admitted.Add(1)
			pass.Done(200)
		}
	})
	return func() int64 {
		end()
		return admitted.Load()
	}
}

func TestTenBlips(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newReplica(t, server.Client(t), impatient, daily(100))
	admitted := 0
	for range 10 {
		admitted += r.admitted("u", 3)
		server.Freeze()
		thaw := time.After(300 * time.Millisecond)
		admitted += r.admitted("u", 12)
		<-thaw
		server.Thaw()
		r.awaitRecovery()
	}
	r.awaitWriteBack()
	want(t, "admitted", admitted, 100)
	want(t, "used", r.used("api", "u"), 100)
}

// It is not parallel, as it holds up the whole process.
func TestLateProcessIsNoOutage(t *testing.T) {
	for name, holdUp := range map[string]func(t *testing.T){
		"busy": func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
			defer cancel()
			together(60, func(int) {
				for ctx.Err() == nil {
					runtime.KeepAlive(strings.Repeat("x", 1))
				}
			})
		},
		"stopped": func(t *testing.T) {
			script := fmt.Sprintf("for i in 1 2 3; do kill -STOP %[1]d; sleep 0.3; kill -CONT %[1]d; sleep 0.05; done", os.Getpid())
			want(t, "sh", exec.Command("sh", "-c", script).Run(), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, redistest.Start(t).Client(t), impatient, daily(100), perUser("slots", core.Concurrency(100)))
			r.enter("warm").Done(200)
			var admitted int64
			var stops []func() int64
			for _, name := range []string{"u", "u", "other"} {
				stops = append(stops, r.load(4, name))
			}
			holdUp(t)
			admitted += stops[0]() + stops[1]()
			stops[2]()
			r.awaitWriteBack()
			for range 100 {
				if pass := r.enter("u"); pass.Allowed {
					admitted++
					pass.Done(200)
				}
			}
			want(t, "admitted", admitted, 100)
			want(t, "used", r.used("api", "u"), 100)
			want(t, "slots held", r.used("slots", "u"), 0)
			r.wantLog(0, 0)
		})
	}
}

// It is not parallel, as it holds up the whole process.
func TestCrowdGetsExactlyItsLimit(t *testing.T) {
	r := newReplica(t, redistest.Start(t).Client(t), impatient, daily(2000))
	var admitted atomic.Int64
	together(20_000, func(int) { admitted.Add(int64(r.admitted("u", 1))) })
	// If Redis itself gets no core, calls time out. Such a call holds its charge until its late answer has come.
	short, late := 2000-admitted.Load(), int64(r.store.Stats().Errors)
	if short < 0 || short > late {
		t.Errorf("admitted %d of 2000, with %d late answers", admitted.Load(), late)
	}
	r.awaitWriteBack()
	want(t, "admitted once those have come", int64(r.admitted("u", int(short)+10)), short)
	want(t, "used", r.used("api", "u"), 2000)
}

func TestFloodOfKeysFillsRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newReplica(t, server.Client(t), impatient, daily(1000))
	admitted := r.admitted("u", 1)
	server.Do("config", "set", "maxmemory", stat(server.Client(t), "used_memory:")+200_000)
	for round := range 6 {
		together(50, func(i int) {
			for n := range 20 {
				r.enter(fmt.Sprint(round, i, n))
			}
		})
		admitted += r.admitted("u", 300)
		time.Sleep(260 * time.Millisecond) // for a probe, which may find room again
	}
	want(t, "Redis was full", strings.Contains(r.log.String(), "OOM"), true)
	server.Do("config", "set", "maxmemory", 0)
	r.awaitWriteBack()
	want(t, "admitted", admitted+r.admitted("u", 10), 1000)
	want(t, "used", r.used("api", "u"), 1000)
	want(t, "used by one of the flood", r.used("api", fmt.Sprint(5, 0, 0)), 1)
}

// The short window's key comes and goes, so that the slot's keys lie on both nodes for long.
func TestSlotMigratesWithAKeyMissing(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	rules := []core.Rule{daily(100), perUser("burst", core.FixedWindow(1000, 20*time.Millisecond))}
	var replicas []*replica
	for range 3 {
		replicas = append(replicas, newReplica(t, clusterClient(t, cluster), redisstore.Config{Timeout: faultTimeout}, rules...))
	}
	var admitted atomic.Int64
	admitted.Add(int64(replicas[0].admitted("u", 1)))
	at := slices.IndexFunc(cluster, func(node *redistest.Server) bool { return len(keysOf(node)) > 0 })
	slot, _ := cluster[at].Do("cluster", "keyslot", keysOf(cluster[at])[0]).Int64()
	cluster.Migrate(slot, cluster[at], cluster[(at+1)%len(cluster)], func() {
		time.Sleep(30 * time.Millisecond)
		together(12, func(i int) { admitted.Add(int64(replicas[i%3].admitted("u", 5))) })
	})
	want(t, "admitted", admitted.Load()+int64(replicas[0].admitted("u", 100)), 100)
	for _, r := range replicas {
		want(t, "errors", r.store.Stats().Errors, 0)
	}
}

func TestIdleReplicaKnowsItsHealth(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late ", late), func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				r := newReplica(t, w.Client, impatient, daily(1))
				time.Sleep(time.Hour)
				w.cut.Store(!late)
				w.slow(2 * time.Second)
				r.limiter.Stats()
				time.Sleep(2 * timeout)
				want(t, "degraded", r.limiter.Stats().Shared.Degraded, true)
				w.slow(0)
				w.outage(func() {})
				want(t, "degraded after", r.limiter.Stats().Shared.Degraded, false)
				time.Sleep(2 * time.Second)
			})
		})
	}
}
