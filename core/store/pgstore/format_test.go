package pgstore_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/pgstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/core/strategy"
)

// The fixture is a promise to data in users' databases. Rows may be added to it;
// any other change needs a new format number.
const fixtureFile = "testdata/format1.sql"

var sampleRules = []core.Rule{
	perUser("sliding", core.SlidingWindow(10, time.Hour)),
	perUser("bucket", core.TokenBucket(10, time.Hour)),
	perUser("a fixed window", core.FixedWindow(10, time.Hour)),
	perUser("monthly", core.Calendar(10, core.Month, time.UTC)),
}

// atFixtureTime runs f in a bubble, with a replica that has the sample rules.
func atFixtureTime(t *testing.T, db *database, f func(*testing.T, *replica)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		config := pgstore.Config{Secret: []byte("secret"), Timeout: patient}
		f(t, newReplica(t, closing(t, pgstore.NewOnProcessClock(db.Pool, config)), sampleRules...))
	})
}

func loadFixture(t *testing.T) *database {
	db := fresh(t)
	sql, err := os.ReadFile(fixtureFile)
	must(t, err)
	db.exec(string(sql))
	return db
}

// dump lists the tables' columns, and then their rows as the fixture has them. It leaves out the random nonces.
func (db *database) dump() string {
	return value[string](db, `SELECT string_agg(line, E'\n' ORDER BY line) FROM (
		SELECT concat_ws(' ', '--', table_name, column_name, data_type, collation_name, is_nullable)
			FROM information_schema.columns WHERE table_schema = current_schema()
		UNION ALL SELECT format('INSERT INTO sluice_format VALUES (%s);', version) FROM sluice_format
		UNION ALL SELECT format('INSERT INTO sluice_counters VALUES (''%s'', ''%s'', %s);', key, state, expires) FROM sluice_counters
		UNION ALL SELECT format('INSERT INTO sluice_overrides VALUES (''%s'', ''%s'', ''%s'', ''%s'', %s, %s);',
			id, topic, client, body, created, life) FROM sluice_overrides
		UNION ALL SELECT format('INSERT INTO sluice_override_log VALUES (%s, ''nonce'', ''%s'', ''%s'', ''%s'', %s, %s, %L);',
			seq, topic, client, body, created, life, removal) FROM sluice_override_log
	) lines (line)`)
}

func TestFormat1IsWritten(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	atFixtureTime(t, db, func(t *testing.T, r *replica) {
		want(t, "admitted", r.admitted("u", 3), 3)
		ctx := core.WithOperator(t.Context(), "ann", "replica-1")
		must(t, r.Ban(ctx, "bucket", user("banned"), time.Hour))
		must(t, r.SetLimit(ctx, "sliding", user("u"), core.SlidingWindow(20, time.Hour), time.Hour))
		must(t, r.Deny(ctx, "192.0.2.0/24", 0))
		must(t, r.Deny(ctx, "198.51.100.1", 0))
		must(t, r.Undeny(ctx, "198.51.100.1"))
		_, err := apply(r.store, slotOp(strategy.Spend))
		must(t, err)
	})
	// A sealed name is an optional field with a random nonce, so the fixture has none.
	for _, table := range []string{"sluice_overrides", "sluice_override_log"} {
		const text, sealed = "convert_from(body, 'UTF8')", `',"sealed":"[^"]+"'`
		want(t, "sealed names in "+table, value[int](db, "SELECT count(*) FROM "+table+" WHERE "+text+" ~ "+sealed), 2)
		db.exec("UPDATE " + table + " SET body = convert_to(regexp_replace(" + text + ", " + sealed + ", ''), 'UTF8')")
	}
	if got := db.dump(); got != loadFixture(t).dump() {
		t.Errorf("the database differs from %s, and holds:\n%s", fixtureFile, got)
	}
}

func TestFormat1IsRead(t *testing.T) {
	t.Parallel()
	atFixtureTime(t, loadFixture(t), func(t *testing.T, r *replica) {
		overrides, err := r.Overrides(t.Context())
		must(t, err)
		want(t, "overrides, with the ban", len(overrides), 3)
		wantText(t, overrides, "192.0.2.0/24", "ann")
		for _, rule := range sampleRules {
			want(t, rule.Name+" used", r.usage(rule.Name, "u").Used, 3)
		}
		want(t, "the raised limit", r.usage("sliding", "u").Capacity, 20)
		want(t, "the ban", time.Until(r.usage("bucket", "banned").BannedUntil), time.Hour)
		results, err := apply(r.store, slotOp(strategy.Check))
		must(t, err)
		want(t, "slots in use", results[0].Used, 1)
	})
}

func slotOp(verb strategy.Verb) store.Op {
	op := spend(store.NewCounter("slots", "", strategy.Limit{Kind: strategy.Concurrency, N: 5, Capacity: 5, Window: time.Hour.Microseconds()}), "u")
	op.Verb, op.Receipt = verb, 0xabcdef
	return op
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	db := loadFixture(t)
	db.exec("UPDATE sluice_format SET version = 2; ALTER TABLE sluice_counters RENAME TO renamed")
	tables := db.tables()
	rule := api
	rule.OnStoreError = core.FailOpen
	r := db.replica(pgstore.Config{}, rule)
	wantText(t, r.Deny(t.Context(), "192.0.2.1", 0), `"sluice_format" says that the tables have format 2`, "upgrade Sluice")
	want(t, "admitted", r.admitted("u", 1), 1)
	wantText(t, &r.log, "format 2", "upgrade Sluice")
	want(t, "tables", db.tables(), tables)

	must(t, r.store.Close())
	db.exec("UPDATE sluice_format SET version = 1; ALTER TABLE renamed RENAME TO sluice_counters")
	want(t, "rows", db.dump(), loadFixture(t).dump())
}
