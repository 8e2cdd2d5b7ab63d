package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/pgstore"
	"github.com/sluice/sluice/internal/pgtest"
)

// countConns has a pool's hooks count the connections that are opened and closed.
func countConns(opened, closed *atomic.Int64) func(*pgxpool.Config) {
	return func(config *pgxpool.Config) {
		config.AfterConnect = func(context.Context, *pgx.Conn) error {
			opened.Add(1)
			return nil
		}
		config.BeforeClose = func(*pgx.Conn) { closed.Add(1) }
	}
}

func TestTheServiceKeepsItsPool(t *testing.T) {
	t.Parallel()
	for size, most := range map[int]int64{1: 2, 4: 2, 8: 3, 100: 3} {
		var opened, closed atomic.Int64
		admin := fresh(t)
		db := admin.with(fmt.Sprint("&pool_max_conns=", size), countConns(&opened, &closed))
		r := db.replica(pgstore.Config{}, api)
		must(t, r.Deny(t.Context(), "192.0.2.1", 0))
		release := admin.hold("LOCK TABLE sluice_counters")
		together(65, func(i int) {
			if i == 0 {
				admin.awaitLockWait()
				release()
			}
			r.admitted(fmt.Sprint(i), 5)
		})
		if n := opened.Load(); n > most {
			t.Errorf("beside a pool of %d, the store opened %d connections, want at most %d", size, n, most)
		}
		want(t, "connections taken from the pool", db.Stat().AcquireCount(), 0)
		together(2, func(int) { _ = r.store.Close() })
		want(t, "connections closed", closed.Load(), opened.Load())
		must(t, db.Ping(t.Context()))
	}
}

func TestLimitsHoldWhileThePoolIsExhausted(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	for range db.Config().MaxConns {
		db.hold("SELECT")
	}
	a, b := db.replica(pgstore.Config{}, api), db.replica(pgstore.Config{}, api)
	want(t, "admitted", a.admitted("u", 7)+b.admitted("u", 7), 10)
}

func TestThePoolsHooksApply(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	var refuse atomic.Bool
	refuse.Store(true)
	s := db.with("&user=nobody", func(config *pgxpool.Config) {
		config.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
			config.User = "postgres" // as a hook that fetches a token does
			return nil
		}
		config.AfterConnect = func(context.Context, *pgx.Conn) error {
			if refuse.Load() {
				return errors.New("the hook refuses")
			}
			return nil
		}
	}).open(pgstore.Config{})
	op := spend(hourly("api", 1), "u")
	_, err := apply(s, op)
	wantText(t, err, "the hook refuses")
	refuse.Store(false)
	eventually(t, "the store answers", func() bool {
		_, err := apply(s, op)
		return err == nil
	})
}

func TestOldConnectionsAreRenewed(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"&pool_max_conn_lifetime=10ms", "&pool_max_conn_idle_time=10ms"} {
		var opened, closed atomic.Int64
		r := fresh(t).with(limit, countConns(&opened, &closed)).replica(pgstore.Config{}, api)
		eventually(t, "a connection has been closed", func() bool {
			r.enter("u")
			return closed.Load() > 0
		})
		want(t, "errors", r.store.Stats().Errors, 0)
	}
}

// To get past the first host takes longer than any one call may.
func TestASilentHostIsPassedOver(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	silent, err := net.Listen("tcp", "127.0.0.2:0") // older versions of pgx give all the ports of one host a single timeout
	if err != nil {
		t.Skip("there is no second loopback address:", err)
	}
	defer silent.Close()
	url := strings.Replace(db.url, shared.Addr, silent.Addr().String()+","+shared.Addr, 1)
	r := connect(t, url, func(config *pgxpool.Config) { config.ConnConfig.ConnectTimeout = 0 }).replica(impatient, api)
	want(t, "admitted", r.admitted("u", 4), 4)
	r.awaitWriteBack()
	want(t, "used", db.used("u"), 4)
}

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	direct, name := fresh(t), newName()
	direct.exec("CREATE DATABASE " + name) // PgBouncer refuses a search path.
	bouncer := own(t, func(ctx context.Context) (*pgtest.Server, error) { return shared.StartBouncer(ctx, 3) })
	db := connect(t, bouncer.URL+"&pool_max_conns=8&dbname="+name) // with pgx's default of prepared statements
	testExact(t, db)

	r := db.replica(pgstore.Config{}, api)
	must(t, r.SetLimit(t.Context(), api.Name, user("raised"), core.SlidingWindow(12, time.Hour), 0))
	want(t, "admitted under an override", db.replica(pgstore.Config{}, api).admitted("raised", 20), 12)

	// The sessions that the service gets next have nothing of the store's.
	service := db.with("&default_query_exec_mode=exec")
	for range 6 {
		want(t, "settings and statements left in a session", value[int](service,
			`SELECT (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout') + (SELECT count(*) FROM pg_prepared_statements)`), 0)
	}
	want(t, "advisory locks", value[int](direct,
		"SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database WHERE locktype = 'advisory' AND datname = $1", name), 0)

	throughOutage(t, r, db, bouncer.Halt, func() { must(t, bouncer.Resume(t.Context())) })
}
