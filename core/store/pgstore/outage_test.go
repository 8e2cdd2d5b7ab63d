package pgstore_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/pgstore"
	"github.com/sluice/sluice/core/store/remotestore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/pgtest"
)

// throughOutage checks that a replica keeps to the limit between fail and mend, and that db then learns what it has served.
func throughOutage(t *testing.T, r *replica, db *database, fail, mend func()) {
	t.Helper()
	want(t, "admitted before", r.admitted("u", 3), 3)
	r.awaitWriteBack()
	fail()
	want(t, "admitted in the outage", r.admitted("u", 12), 7)
	want(t, "admitted of a new key", r.admitted("v", 4), 4)
	r.awaitOutage()
	mend()
	r.awaitWriteBack()
	want(t, "used", db.used("u"), 10)
	want(t, "used of the new key", db.used("v"), 4)
	want(t, "in doubt", r.Stats().Shared.InDoubt, 0)
	wantText(t, &r.log, "the store is failing")
}

func TestALockIsAnOutage(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]string{
		"on the table":  "LOCK TABLE sluice_counters",
		"on all tables": "LOCK TABLE sluice_format, sluice_counters, sluice_overrides, sluice_override_log",
		"on a row":      "SELECT FROM sluice_counters FOR UPDATE",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := fresh(t)
			var release func()
			throughOutage(t, db.replica(impatient, api), db, func() { release = db.hold(lock) }, func() {
				time.Sleep(2 * time.Second) // past the lock's timeout
				release()
			})
		})
	}
}

// The faults take turns on one server, which the last of them leaves stopped.
func TestAServersFaultIsAnOutage(t *testing.T) {
	t.Parallel()
	server := own(t, func(ctx context.Context) (*pgtest.Server, error) { return pgtest.Start(ctx) })
	t.Run("read-only", func(t *testing.T) { testReadOnly(t, freshOn(t, server)) })
	t.Run("restart", func(t *testing.T) {
		db := freshOn(t, server)
		throughOutage(t, db.replica(pgstore.Config{}, api), db, server.Halt, func() { must(t, server.Resume(t.Context())) })
	})
	t.Run("failover", func(t *testing.T) { testFailover(t, server) })
}

func testReadOnly(t *testing.T, db *database) {
	setReadOnly := func(to string) func() {
		return func() {
			db.exec("ALTER SYSTEM SET default_transaction_read_only = " + to)
			db.exec("SELECT pg_reload_conf()")
			eventually(t, "the setting applies", func() bool {
				db.Reset() // A new session has the setting only once every old one has been told.
				return value[string](db, "SHOW transaction_read_only") == to
			})
		}
	}
	r := db.replica(pgstore.Config{}, api)
	throughOutage(t, r, db, setReadOnly("on"), setReadOnly("off"))
	wantText(t, &r.log, "read only")
}

func testFailover(t *testing.T, first *pgtest.Server) {
	second := own(t, first.StartStandby)
	old, standby := connect(t, first.URL), connect(t, second.URL)
	// The standby comes first, so the store has to pass over it.
	both := connect(t, strings.Replace(first.URL, first.Addr, second.Addr+","+first.Addr, 1))
	throughOutage(t, both.replica(pgstore.Config{}, api), standby, func() {
		written := value[string](old, "SELECT pg_current_wal_lsn()::text")
		eventually(t, "the standby has caught up", func() bool {
			return value[bool](standby, "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn", written)
		})
		first.Halt()
	}, func() { standby.exec("SELECT pg_promote()") })
}

// A write that the server refuses, as it does when its disk is full, has not run.
func TestARefusedWriteIsAnOutage(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	throughOutage(t, db.replica(pgstore.Config{}, api), db,
		func() { db.exec("ALTER TABLE sluice_counters ADD CONSTRAINT refuse CHECK (expires = 0) NOT VALID") },
		func() { db.exec("ALTER TABLE sluice_counters DROP CONSTRAINT refuse") })
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	db, w := fresh(t).onWire()
	throughOutage(t, db.replica(impatient, api), db, func() {
		w.silence()
		w.cut.Store(true) // or a new connection could end the outage before the test has seen it
	}, func() { w.cut.Store(false) })
}

func TestAClosedConnectionIsNoOutage(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	r := db.with("&application_name=closed&pool_max_conns=16").replica(pgstore.Config{}, api)
	for range 3 {
		together(3, func(int) { r.enter("u") })
		db.exec("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'closed'")
	}
	want(t, "used", r.usage(api.Name, "u").Used, 9)
	want(t, "errors", r.store.Stats().Errors, 0)
}

func TestFailClosedRefusesInAnOutage(t *testing.T) {
	t.Parallel()
	db, w := fresh(t).onWire()
	rule := api
	rule.OnStoreError = core.FailClosed
	r := db.replica(pgstore.Config{}, rule)
	want(t, "admitted before", r.admitted("u", 1), 1)
	w.cut.Store(true)
	want(t, "status", r.enter("u").Status, http.StatusServiceUnavailable)
}

func TestAWriteBackInDoubtCountsOnce(t *testing.T) {
	t.Parallel()
	late := func(db *database) commitFault {
		return func(socket net.Conn, commit []byte) {
			go func() {
				db.awaitLockWait() // the inquiry's
				loseAnswer(socket, commit)
			}()
		}
	}
	for name, fault := range map[string]func(*database) commitFault{
		"the COMMIT is lost":              func(*database) commitFault { return loseCommit },
		"its answer is lost":              func(*database) commitFault { return loseAnswer },
		"it comes after the inquiry does": late,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := fresh(t)
			db, w := direct.onWire()
			r := db.replica(pgstore.Config{}, api)
			want(t, "admitted before", r.admitted("u", 2), 2)
			w.cut.Store(true)
			want(t, "admitted in the outage", r.admitted("u", 5), 5)
			w.failWriteBack(fault(direct))
			w.cut.Store(false)
			r.awaitWriteBack()
			want(t, "the fault is still to come", w.onCommit.Load() != nil, false)
			want(t, "used", direct.used("u"), 7)
			want(t, "in doubt", r.Stats().Shared.InDoubt, 0)
		})
	}
}

func TestADecisionInDoubtIsNotSentAgain(t *testing.T) {
	t.Parallel()
	db, w := fresh(t).onWire()
	r := db.replica(pgstore.Config{}, api)
	w.failCommit(loseAnswer)
	want(t, "admitted", r.admitted("u", 1), 1)
	r.awaitWriteBack()
	want(t, "in doubt", r.Stats().Shared.InDoubt, 1)
	want(t, "used", db.used("u"), 1)
}

func TestAnInquiryKeepsACallFromRunning(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	d := pgstore.NewDriver(db.Pool, pgstore.Config{})
	defer d.Close()
	ctx := patiently(t)
	call := &driver.Call{
		Keys: []string{"key"}, Limits: []strategy.Limit{hourly("api", 10).Limit}, Receipt: "receipt",
		Steps: []driver.Step{{Op: strategy.Op{Cost: 1}, Batch: 1, Times: 1}},
	}
	for range 2 {
		must(t, d.Inquire(ctx, "", call))
		want(t, "the inquiry says that it has not run", errors.Is(call.Err, driver.ErrNotSent), true)
		call.Err = nil
		d.Exec(ctx, "", []*driver.Call{call})
		want(t, "the call says so", errors.Is(call.Err, driver.ErrNotSent), true)
		call.Err = nil
	}
	want(t, "rows", value[string](db, "SELECT string_agg(key, ' ') FROM sluice_counters"), "receipt")
}

func TestAReplicaThatStopsHalfwayLosesItsLocks(t *testing.T) {
	t.Parallel()
	direct := fresh(t)
	db, w := direct.onWire()
	// Only the server is impatient with this replica, so its call is sure to get as far as the COMMIT.
	stopped := remotestore.New(pgstore.NewDriver(db.Pool, impatient), remotestore.Config{Timeout: patient})
	defer stopped.Close()
	op := spend(hourly("api", 10), "u")
	w.failCommit(func(socket net.Conn, _ []byte) { t.Cleanup(func() { _ = socket.Close() }) })
	_, err := apply(stopped, op)
	wantText(t, err, errWire.Error())
	results, err := apply(direct.open(pgstore.Config{}), op)
	must(t, err)
	want(t, "used, as another replica sees it", results[0].Used, 1)
}
