package pgstore_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/pgstore"
)

func (db *database) rows() int { return value[int](db, "SELECT count(*) FROM sluice_counters") }

func TestExpiredRowsAreRemovedInBoundedSteps(t *testing.T) {
	t.Parallel()
	const live, expired = 2 * pgstore.SweepRows, 5 * pgstore.SweepRows
	db := fresh(t)
	db.exec(pgstore.SQL(pgstore.Config{}) + `
		CREATE TABLE deletions (xid bigint);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO deletions SELECT txid_current() FROM gone; RETURN NULL; END';
		CREATE TRIGGER note AFTER DELETE ON sluice_counters REFERENCING OLD TABLE AS gone EXECUTE FUNCTION note()`)
	db.exec("INSERT INTO sluice_counters SELECT md5(i::text), '', CASE WHEN i <= $1 THEN 1e17 ELSE 1 END FROM generate_series(1, $2::int) i", live, live+expired)
	// The sweep must not wait for a row that is in use.
	release := db.hold("SELECT FROM sluice_counters WHERE expires = 1 LIMIT 1 FOR UPDATE")

	r := db.replica(pgstore.Config{}, perUser("api", core.FixedWindow(1e6, time.Hour)))
	awaitRows := func(n int) {
		eventually(t, fmt.Sprint(n, " rows are left"), func() bool {
			r.enter("u")
			return db.rows() == n
		})
	}
	awaitRows(live + 2)
	release()
	awaitRows(live + 1)
	want(t, "rows deleted", value[int](db, "SELECT count(*) FROM deletions"), expired)
	if most := value[int](db, "SELECT count(*) FROM deletions GROUP BY xid ORDER BY 1 DESC LIMIT 1"); most > pgstore.SweepRows {
		t.Errorf("one transaction deleted %d rows", most)
	}
}

func TestASlowSweepHoldsUpNoRequest(t *testing.T) {
	t.Parallel()
	db, w := fresh(t).onWire()
	var sweeping atomic.Bool
	w.onSweep = func() {
		sweeping.Store(true)
		<-t.Context().Done()
	}
	r := db.replica(pgstore.Config{}, api)
	eventually(t, "a sweep has begun", func() bool {
		r.enter("v")
		return sweeping.Load()
	})
	want(t, "admitted", r.admitted("u", 12), 10)
	want(t, "errors", r.store.Stats().Errors, 0)
}

// After a failover, the old primary may keep its connections open and refuse their writes.
func TestTheSweepLeavesAServerThatHasBecomeReadOnly(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	db.exec(pgstore.SQL(pgstore.Config{}) + "INSERT INTO sluice_counters VALUES ('expired', '', 1)")
	var opened atomic.Int64
	r := db.with("", func(config *pgxpool.Config) {
		config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) (err error) {
			if opened.Add(1) == 2 { // The first is for requests.
				_, err = conn.Exec(ctx, "SET default_transaction_read_only = on")
			}
			return err
		}
	}).replica(pgstore.Config{}, api)
	eventually(t, "the expired row has gone", func() bool {
		r.usage(api.Name, "u")
		return db.rows() == 0
	})
}

func TestARowLastsAsLongAsItsCountOrItsBan(t *testing.T) {
	t.Parallel()
	db := forBubbles(fresh(t))
	admin := fresh(t)
	count := "SELECT count(*) FROM " + value[string](db, "SELECT current_schema()") + ".sluice_counters"
	var rows []int
	asked, answered := make(chan bool), make(chan int)
	go func() { // outside the bubble, as the pool is
		for range asked {
			answered <- value[int](admin, count)
		}
	}()
	defer close(asked)
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, closing(t, pgstore.NewOnProcessClock(db.Pool, pgstore.Config{Timeout: patient})), api)
		want(t, "admitted", r.admitted("u", 1)+r.admitted("v", 1), 2)
		must(t, r.Ban(t.Context(), api.Name, user("v"), 3*time.Hour))
		for _, wait := range []time.Duration{59 * time.Minute, 2 * time.Minute, 30 * 24 * time.Hour} {
			time.Sleep(wait)
			r.usage(api.Name, "somebody who has no row")
			synctest.Wait()
			asked <- true
			rows = append(rows, <-answered)
		}
	})
	want(t, "rows", fmt.Sprint(rows), "[2 1 0]")
}

func TestAnIdleStoreSendsNothing(t *testing.T) {
	t.Parallel()
	db, w := fresh(t).onWire()
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, closing(t, pgstore.NewOnProcessClock(db.Pool, pgstore.Config{Timeout: patient})), api)
		want(t, "admitted", r.admitted("u", 12), 10)
		must(t, r.Deny(t.Context(), "192.0.2.1", time.Minute))
		must(t, r.Undeny(t.Context(), "192.0.2.1"))
		synctest.Wait()
		before := w.writes.Load()
		time.Sleep(48 * time.Hour)
		want(t, "writes in two idle days", w.writes.Load()-before, 0)
	})
}

func TestADecisionIsTwoRoundTrips(t *testing.T) {
	t.Parallel()
	db, w := fresh(t).onWire()
	synctest.Test(t, func(t *testing.T) {
		global := core.Rule{Name: "all", Limit: core.TokenBucket(100, time.Hour), Key: core.Global()}
		r := newReplica(t, closing(t, pgstore.NewOnProcessClock(db.Pool, pgstore.Config{Timeout: patient})), api, global)
		r.enter("u")
		synctest.Wait()
		before := w.writes.Load()
		want(t, "admitted", r.admitted("u", 5), 5)
		want(t, "writes for five requests under two rules", w.writes.Load()-before, 10)
	})
}

func TestARefusedBatchLeavesNoRow(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	s, one := db.open(pgstore.Config{}), hourly("one", 1)
	together(32, func(i int) {
		if _, err := apply(s, spend(one, "all"), spend(one, fmt.Sprint(i))); err != nil {
			t.Error(err)
		}
	})
	want(t, "rows", db.rows(), 2)
}
