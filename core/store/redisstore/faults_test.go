package redisstore_test

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/bulk"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests break real servers, behind clients with go-redis's default
// options. The exact waits are checked in breaker_test.go.
const (
	faultTimeout = time.Second
	// tooLong is short of the 5 s for which go-redis waits by itself. It is above
	// faultTimeout and the 3 s by which a busy machine may put that off.
	tooLong = 4900 * time.Millisecond
)

var modes = []struct {
	name string
	mode core.FailureMode
}{{"FailLocal", core.FailLocal}, {"FailOpen", core.FailOpen}, {"FailClosed", core.FailClosed}}

// admits returns how many requests a mode allows of a client with some left.
func admits(mode core.FailureMode, requests, left int) int {
	return map[core.FailureMode]int{core.FailLocal: min(left, requests), core.FailOpen: requests}[mode]
}

func tenAnHour(mode core.FailureMode) core.Rule {
	rule := perUser("api", core.FixedWindow(10, time.Hour))
	rule.OnStoreError = mode
	return rule
}

func command(args ...any) func(*redistest.Server) {
	return func(s *redistest.Server) { s.Do(args...) }
}

// demote makes s the replica of a primary that never answers.
func demote(t *testing.T, s *redistest.Server) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	s.Do("replicaof", "127.0.0.1", listener.Addr().(*net.TCPAddr).Port)
}

// flood sends 100 requests at once, none of which may wait long.
func (r *replica) flood(name string) int {
	var admitted atomic.Int64
	together(100, func(int) {
		start := time.Now()
		pass := r.enter(name)
		if took := time.Since(start); took > tooLong {
			r.t.Errorf("a request took %v", took)
		}
		if pass.Allowed {
			admitted.Add(1)
		} else if pass.Reason == core.ReasonStore {
			want(r.t, "status", pass.Status, 503)
		}
	})
	return int(admitted.Load())
}

func TestOutage(t *testing.T) {
	t.Parallel()
	faults := []struct {
		name  string
		start func(*testing.T, *redistest.Server)
		end   func(*redistest.Server)
	}{
		{"kill", func(_ *testing.T, s *redistest.Server) { s.Kill() }, (*redistest.Server).Restart},
		{"freeze", func(_ *testing.T, s *redistest.Server) { s.Freeze() }, (*redistest.Server).Thaw},
		{"read-only", demote, command("replicaof", "no", "one")},
		{
			"out of memory",
			func(_ *testing.T, s *redistest.Server) { s.Do("config", "set", "maxmemory", 1) },
			command("config", "set", "maxmemory", 0),
		},
	}
	for _, fault := range faults {
		for _, m := range modes {
			for when, before := range map[string]int{"at start-up": 0, "in service": 4} {
				t.Run(fault.name+"/"+m.name+"/"+when, func(t *testing.T) {
					t.Parallel()
					server := redistest.Start(t)
					if before == 0 {
						fault.start(t, server)
					}
					r := newReplica(t, server.Client(t), redisstore.Config{Timeout: faultTimeout}, tenAnHour(m.mode))
					if before > 0 {
						want(t, "admitted before", r.admitted("u", before), before)
						fault.start(t, server)
					}
					want(t, "admitted in the outage", r.flood("u"), admits(m.mode, 100, 10-before))

					start := time.Now()
					want(t, "admitted of a new client", r.admitted("new", 20), admits(m.mode, 20, 10))
					if took := time.Since(start); took > 10*faultTimeout { // Each would wait that out but for the circuit breaker.
						t.Errorf("later requests took %v", took)
					}
					want(t, "degraded", r.store.Stats().Degraded, true)
					r.wantLog(1, 0)

					fault.end(server)
					start = time.Now()
					r.awaitRecovery() // with no request to show it
					t.Logf("back after %v", time.Since(start))
					want(t, "admitted after", r.admitted("after", 12), 10)
					want(t, "used in Redis", r.used("api", "after"), 10)
					r.wantLog(1, 1)
				})
			}
		}
	}
}

func TestMishap(t *testing.T) {
	t.Parallel()
	for _, m := range modes {
		t.Run("SCRIPT FLUSH/"+m.name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			r := newReplica(t, server.Client(t), redisstore.Config{}, tenAnHour(m.mode))
			want(t, "admitted before", r.admitted("u", 4), 4)
			server.Do("script", "flush")
			want(t, "admitted after", r.flood("u"), 6)
			want(t, "errors", r.store.Stats().Errors, 0)
			r.wantLog(0, 0)
		})
		t.Run("restart between requests/"+m.name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			r := newReplica(t, server.Client(t), redisstore.Config{}, tenAnHour(m.mode))
			want(t, "admitted before", r.admitted("u", 4), 4)
			server.Restart()
			want(t, "admitted by the empty server", r.flood("u"), 6)
			r.wantLog(0, 0)
		})
		for kind, connect := range map[string]func(addr string) redis.UniversalClient{
			"client": func(addr string) redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: addr}) },
			"ring": func(addr string) redis.UniversalClient {
				return redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": addr}})
			},
			"cluster": oneNodeCluster,
		} {
			t.Run("lost reply/"+kind+"/"+m.name, func(t *testing.T) {
				t.Parallel()
				proxy := redistest.StartProxy(t, redistest.Start(t))
				r := newReplica(t, closing(t, connect(proxy.Addr)), redisstore.Config{}, tenAnHour(m.mode))
				want(t, "admitted before", r.admitted("u", 4), 4)
				proxy.LoseReply()
				want(t, "admitted with no reply", r.admitted("u", 1), admits(m.mode, 1, 6))
				want(t, "used in Redis", r.used("api", "u"), 5)
				r.awaitRecovery()
				want(t, "admitted after", r.admitted("u", 10), 5)
				r.wantLog(1, 1)
			})
		}
	}
}

// A server that cannot write still refuses, which must not pass for its return.
func TestReadOnlyServerLogsOneOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newReplica(t, server.Client(t), redisstore.Config{}, tenAnHour(core.FailLocal))
	want(t, "admitted", r.admitted("spent", 10), 10)
	demote(t, server)
	for i := range 10 {
		want(t, "admitted of a new client", r.admitted(fmt.Sprint(i), 1), 1)
		want(t, "admitted of one with nothing left", r.admitted("spent", 1), 0)
	}
	r.wantLog(1, 0)
	r.closeInOutage()
}

// It is not parallel, so that every goroutine is its own.
func TestClose(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Server){
		"well":   func(*redistest.Server) {},
		"frozen": (*redistest.Server).Freeze,
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			client := server.Client(t)
			if err := client.Ping(t.Context()).Err(); err != nil {
				t.Fatal(err)
			}
			before := goleak.IgnoreCurrent()
			r := newReplica(t, client, redisstore.Config{Timeout: faultTimeout}, tenAnHour(core.FailClosed))
			fault(server)
			r.flood("u")
			want(t, "Close", r.store.Close(), nil)
			goleak.VerifyNone(t, before)

			want(t, "a request after Close", r.enter("other").Reason, core.ReasonStore)
			want(t, "a second Close", r.store.Close(), nil)
			server.Thaw()
			want(t, "the client", client.Ping(t.Context()).Err(), nil)
		})
	}
}

func TestDroppedStoresLeaveNoGoroutine(t *testing.T) {
	client := redistest.Start(t).Client(t)
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	op := spend(thousand, "k")
	for i := range bulk.Size(1000, 100) {
		s := redisstore.New(client, redisstore.Config{Timeout: patient})
		if got, err := apply(t.Context(), s, op); err != nil || !got[0].Spent {
			t.Fatalf("store %d: %+v, %v", i, got, err)
		}
		if i%2 == 0 {
			want(t, "Close", s.Close(), nil)
		}
	}
}
