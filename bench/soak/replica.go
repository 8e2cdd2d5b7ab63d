package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
)

// A sample is a replica's state at one moment.
type sample struct {
	Heap       int64 // live bytes
	Goroutines int64 // other than one for each connection
	Slots      int64
	Calls      uint64 // to Redis
	Errors     uint64
	Degraded   bool
}

// serveReplica runs the service under test until the process is ended.
func serveReplica(addr, redisAddr string) error {
	counters := redisstore.New(redis.NewClient(&redis.Options{Addr: redisAddr}), redisstore.Config{})
	limiter, err := core.New(core.Config{Store: counters, TrustedProxies: []string{"127.0.0.1"}})
	if err != nil {
		return err
	}
	limit := chilimit.New(limiter,
		core.Rule{Name: "burst", Limit: core.TokenBucket(10, time.Second).Burst(20)},
		core.Rule{Name: "steady", Limit: core.SlidingWindow(30, 5*time.Second), Refund: func(status int) bool { return status >= 500 }},
		core.Rule{Name: "in-flight", Limit: core.Concurrency(1000), Key: core.Global()},
	)

	var open atomic.Int64
	mux := http.NewServeMux()
	mux.Handle("/", limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello\n") })))
	mux.HandleFunc("/sample", func(w http.ResponseWriter, _ *http.Request) {
		stats := limiter.Stats()
		s := sample{
			Goroutines: int64(runtime.NumGoroutine()) - open.Load(),
			Calls:      stats.Shared.Latency.Count, Errors: stats.Shared.Errors, Degraded: stats.Shared.Degraded,
		}
		for _, rule := range stats.Rules {
			s.Slots += rule.Slots
		}
		runtime.GC()
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		s.Heap = int64(live[0].Value.Uint64())
		_ = json.NewEncoder(w).Encode(s)
	})
	server := &http.Server{Addr: addr, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			open.Add(1)
		case http.StateClosed:
			open.Add(-1)
		}
	}
	return server.ListenAndServe()
}
