package pgstore_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/pgstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/pgtest"
)

// shared is the server of the tests that do not stop theirs. Each has a schema of its own.
var (
	shared    *pgtest.Server
	sharedErr error
)

func TestMain(m *testing.M) {
	// Most tests wait for servers, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	shared, sharedErr = pgtest.Start(context.Background(), "max_connections=200")
	status := m.Run()
	if shared != nil {
		if err := errors.Join(shared.Stop(), findLeaks()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

// findLeaks gives pgx time to finish closing the connections that have broken.
func findLeaks() error {
	for deadline := time.Now().Add(patient); ; {
		if err := goleak.Find(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// need skips t if err says that a program is not installed, unless SLUICE_REQUIRE_POSTGRES is set.
func need(t *testing.T, err error) {
	t.Helper()
	if (errors.Is(err, pgtest.ErrNotInstalled) || errors.Is(err, pgtest.ErrNoBouncer)) && os.Getenv("SLUICE_REQUIRE_POSTGRES") == "" {
		t.Skip(err)
	}
	must(t, err)
}

// own starts a server that stops when t ends.
func own(t *testing.T, start func(context.Context) (*pgtest.Server, error)) *pgtest.Server {
	t.Helper()
	server, err := start(t.Context())
	need(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	return server
}

// A database is a pool, and a URL to make more like it. The pool's size is four, unless the URL sets another.
type database struct {
	*pgxpool.Pool
	t   *testing.T
	url string
}

func connect(t *testing.T, url string, changes ...func(*pgxpool.Config)) *database {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 4
	}
	config.ConnConfig.ConnectTimeout = patient
	for _, change := range changes {
		change(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return &database{pool, t, url}
}

func newName() string { return "t" + strings.ToLower(rand.Text()) }

// fresh returns an empty schema on the shared server.
func fresh(t *testing.T) *database {
	t.Helper()
	need(t, sharedErr)
	return freshOn(t, shared)
}

// freshOn returns an empty schema, whose name is also the connections' application_name.
func freshOn(t *testing.T, server *pgtest.Server) *database {
	t.Helper()
	name := newName()
	db := connect(t, server.URL+"&search_path="+name+"&application_name="+name)
	db.exec("CREATE SCHEMA " + name)
	return db
}

// with returns another pool on the database, with more parameters in its URL.
func (db *database) with(parameters string, changes ...func(*pgxpool.Config)) *database {
	return connect(db.t, db.url+parameters, changes...)
}

// as returns a pool whose role may use the schema, and has no other privilege.
func (db *database) as() (_ *database, role string) {
	role = value[string](db, "SELECT current_schema()")
	db.exec("CREATE ROLE " + role + " LOGIN; GRANT USAGE ON SCHEMA " + role + " TO " + role)
	return db.with("&user=" + role), role
}

func (db *database) exec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.Exec(context.Background(), sql, args...)
	must(db.t, err)
}

func value[T any](db *database, sql string, args ...any) (v T) {
	db.t.Helper()
	must(db.t, db.QueryRow(context.Background(), sql, args...).Scan(&v))
	return v
}

// hold runs sql in a transaction, which keeps its locks until release is called.
func (db *database) hold(sql string) (release func()) {
	db.t.Helper()
	tx, err := db.Begin(context.Background())
	must(db.t, err)
	release = func() { _ = tx.Rollback(context.Background()) }
	db.t.Cleanup(release)
	_, err = tx.Exec(context.Background(), sql)
	must(db.t, err)
	return release
}

// patient is a Timeout with which a busy machine does not look like an outage.
const patient = 30 * time.Second

// patiently returns a context for a driver, whose calls need a deadline.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patient)
	t.Cleanup(cancel)
	return ctx
}

// impatient is for tests in which requests wait out the Timeout.
var impatient = pgstore.Config{Timeout: time.Second}

// closing has s closed, with no error, when t ends.
func closing(t *testing.T, s *pgstore.Store) *pgstore.Store {
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// open returns a store whose Timeout is patient by default.
func (db *database) open(config pgstore.Config) *pgstore.Store {
	config.Timeout = cmp.Or(config.Timeout, patient)
	return closing(db.t, pgstore.New(db.Pool, config))
}

// A replica is one process of a service.
type replica struct {
	*core.Limiter
	t     *testing.T
	store *pgstore.Store
	gate  *core.Gate
	log   logtest.Buffer
}

func (db *database) replica(config pgstore.Config, rules ...core.Rule) *replica {
	db.t.Helper()
	return newReplica(db.t, db.open(config), rules...)
}

func newReplica(t *testing.T, s *pgstore.Store, rules ...core.Rule) *replica {
	t.Helper()
	r := &replica{t: t, store: s}
	var err error
	r.Limiter, err = core.New(core.Config{Store: s, Logger: slog.New(slog.NewTextHandler(&r.log, nil))})
	must(t, err)
	r.gate, err = r.Gate(rules...)
	must(t, err)
	return r
}

func perUser(name string, limit core.Limit) core.Rule {
	return core.Rule{Name: name, Limit: limit, Key: core.ByUser()}
}

// api is the rule of most tests.
var api = perUser("api", core.SlidingWindow(10, time.Hour))

func user(name string) *core.Request { return &core.Request{User: name} }

func (r *replica) enter(name string) core.Pass {
	pass, err := r.gate.Enter(context.Background(), user(name))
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

func (r *replica) usage(rule, name string) core.Usage {
	r.t.Helper()
	usage, err := r.Peek(context.Background(), rule, user(name))
	must(r.t, err)
	return usage
}

// used returns what the database has counted for a user under api, as a new replica sees it.
func (db *database) used(name string) int64 {
	db.t.Helper()
	return db.replica(pgstore.Config{}, api).usage(api.Name, name).Used
}

func (r *replica) awaitOutage() {
	r.t.Helper()
	eventually(r.t, "the store is failing", func() bool { return r.store.Stats().Degraded })
}

// awaitWriteBack waits until the database has all that the replica has decided.
func (r *replica) awaitWriteBack() {
	r.t.Helper()
	eventually(r.t, "the backlog is empty", func() bool {
		stats := r.Stats().Shared
		return stats.Backlog == 0 && !stats.Degraded
	})
}

func hourly(name string, n int64) *store.Counter {
	return store.NewCounter(name, "", strategy.Limit{Kind: strategy.FixedWindow, N: n, Capacity: n, Window: time.Hour.Microseconds()})
}

func spend(counter *store.Counter, key string) store.Op {
	sum := sha256.Sum256([]byte(key))
	return store.Op{Op: strategy.Op{Cost: 1}, Counter: counter, Key: store.Digest(sum[:])}
}

func apply(s store.Store, ops ...store.Op) ([]strategy.Decision, error) {
	results := make([]strategy.Decision, len(ops))
	return results, s.Apply(context.Background(), ops, results)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("want %q in: %v", part, got)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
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
