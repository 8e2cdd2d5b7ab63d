package redisstore_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"flag"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestMain(m *testing.M) {
	// Most tests wait for servers, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(lingering{m})
}

// lingering runs the tests, and then gives goroutines more time to end than goleak does.
// After failed dials, go-redis sleeps for up to a second before it sees that its client is closed.
type lingering struct{ *testing.M }

func (m lingering) Run() int {
	status := m.M.Run()
	for deadline := time.Now().Add(10 * time.Second); goleak.Find() != nil && time.Now().Before(deadline); {
	}
	return status
}

// patient is a Timeout with which a busy machine does not look like an outage.
const patient = 20 * time.Second

// closing closes client when t ends.
func closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// open returns a store that must close cleanly when t ends.
func open(t testing.TB, client redis.UniversalClient, config redisstore.Config) *redisstore.Store {
	s := redisstore.New(client, config)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// A replica is one process of a service.
type replica struct {
	t       testing.TB
	store   *redisstore.Store
	limiter *core.Limiter
	gate    *core.Gate
	log     logtest.Buffer
}

// newReplica returns a replica with one gate. Its Timeout is patient by default.
func newReplica(t testing.TB, client redis.UniversalClient, config redisstore.Config, rules ...core.Rule) *replica {
	t.Helper()
	config.Timeout = cmp.Or(config.Timeout, patient)
	r := &replica{t: t, store: open(t, client, config)}
	var err error
	r.limiter, err = core.New(core.Config{Store: r.store, Logger: slog.New(slog.NewTextHandler(&r.log, nil))})
	if err == nil {
		r.gate, err = r.limiter.Gate(rules...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func perUser(name string, limit core.Limit) core.Rule {
	return core.Rule{Name: name, Limit: limit, Key: core.ByUser()}
}

func user(name string) *core.Request { return &core.Request{User: name} }

func (r *replica) enter(name string) core.Pass { return r.ask(user(name)) }

func (r *replica) ask(req *core.Request) core.Pass {
	pass, err := r.gate.Enter(context.Background(), req)
	if err != nil {
		r.t.Errorf("Enter: %v", err)
	}
	return pass
}

// admitted returns how many of n requests, one after another, are allowed.
func (r *replica) admitted(name string, n int) (allowed int) {
	for range n {
		if r.enter(name).Allowed {
			allowed++
		}
	}
	return allowed
}

// used returns what Redis has counted for a user.
func (r *replica) used(rule, name string) int64 {
	r.t.Helper()
	usage, err := r.limiter.Peek(context.Background(), rule, user(name))
	if err != nil {
		r.t.Fatal(err)
	}
	return usage.Used
}

func (r *replica) awaitRecovery() {
	r.t.Helper()
	redistest.Eventually(r.t, "the store is back", func() bool { return !r.store.Stats().Degraded })
}

// awaitWriteBack waits until Redis has all that the replica has decided.
func (r *replica) awaitWriteBack() {
	r.t.Helper()
	redistest.Eventually(r.t, "the backlog is empty", func() bool {
		stats := r.limiter.Stats().Shared
		return stats.Backlog == 0 && !stats.Degraded
	})
}

// closeInOutage closes the store without the usual wait, and checks that it reports a loss.
func (r *replica) closeInOutage() {
	r.t.Helper()
	r.store.SetCloseWait(10 * time.Millisecond)
	if err := r.store.Close(); err == nil || !strings.Contains(err.Error(), "this is lost") {
		r.t.Errorf("Close: got %v, want it to say what is lost", err)
	}
}

// wantLog checks how often the log says that the store went and came back.
func (r *replica) wantLog(went, back int) {
	r.t.Helper()
	log := r.log.String()
	if strings.Count(log, "the store is failing") != went || strings.Count(log, "the store is back") != back {
		r.t.Errorf("want the store to go %d times and come back %d, but the log is:\n%s", went, back, log)
	}
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// together runs f in n goroutines, and waits for them.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

// underLoad calls f over and over in n goroutines, until stop is called or t ends.
func underLoad(t testing.TB, n int, f func(i int)) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
				f(i)
			}
		})
	}
	stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// keysOf returns a server's keys, without those by which the store tells that it has lost data.
func keysOf(server *redistest.Server) []string {
	keys, _ := server.Do("keys", "*").StringSlice()
	return slices.DeleteFunc(keys, isMarker)
}

func isMarker(key string) bool {
	return slices.ContainsFunc([]string{":epochs", ":heartbeat", ":cleared", ":restored"}, func(end string) bool { return strings.HasSuffix(key, end) })
}

func hourly(name string, kind strategy.Kind, n int64) *store.Counter {
	return store.NewCounter(name, "", strategy.Limit{Kind: kind, N: n, Capacity: n, Window: time.Hour.Microseconds()})
}

func spend(counter *store.Counter, key string) store.Op {
	sum := sha256.Sum256([]byte(key))
	return store.Op{Op: strategy.Op{Cost: 1}, Counter: counter, Key: store.Digest(sum[:])}
}

func apply(ctx context.Context, s store.Store, ops ...store.Op) ([]strategy.Decision, error) {
	results := make([]strategy.Decision, len(ops))
	return results, s.Apply(ctx, ops, results)
}

// userRoute is a router with one route.
type userRoute struct{}

func (userRoute) Route(*http.Request) (string, bool)                 { return "/u/{id}", true }
func (userRoute) Param(*http.Request, string) (string, bool)         { return "7", true }
func (userRoute) Base(w http.ResponseWriter) http.ResponseWriter     { return w }
func (userRoute) Value(any) any                                      { return nil }
func (userRoute) Next(http.ResponseWriter, *http.Request, func(int)) {}

// chain is userRoute with a handler.
type chain struct {
	userRoute
	handler http.Handler
}

func (c chain) Next(w http.ResponseWriter, r *http.Request, done func(int)) {
	if c.handler.ServeHTTP(w, r); done != nil {
		done(http.StatusOK)
	}
}

func limited(gate *core.Gate, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refused := gate.Serve(w, r, chain{handler: handler}); refused != nil {
			refused.ServeHTTP(w, r)
		}
	})
}
