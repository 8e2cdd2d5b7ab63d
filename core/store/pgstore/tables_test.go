package pgstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/pgstore"
)

func (db *database) tables() string {
	return value[string](db, `SELECT coalesce(string_agg(tablename, ' ' ORDER BY tablename), '') FROM pg_tables WHERE schemaname = current_schema()`)
}

func TestReplicasThatStartTogetherMakeTheTables(t *testing.T) {
	t.Parallel()
	const replicas = 8
	db := fresh(t)
	for round := range 3 {
		// A store would hide a failure at its start by trying again, so these are drivers.
		together(replicas, func(int) {
			d := pgstore.NewDriver(db.Pool, pgstore.Config{Prefix: fmt.Sprint("round", round)})
			defer d.Close()
			if _, err := d.ReadLog(patiently(t), ""); err != nil {
				t.Error(err)
			}
		})
	}
	together(replicas, func(int) {
		if _, err := apply(db.open(pgstore.Config{}), spend(hourly("api", 100), "u")); err != nil {
			t.Error(err)
		}
	})
	results, err := apply(db.open(pgstore.Config{}), spend(hourly("api", 100), "u"))
	must(t, err)
	want(t, "used", results[0].Used, replicas+1)
}

func TestTablesAreMadeOnceTheDatabaseIsUp(t *testing.T) {
	t.Parallel()
	db, w := fresh(t).onWire()
	w.cut.Store(true)
	r := db.replica(pgstore.Config{}, api)
	want(t, "admitted while it is down", r.admitted("u", 4), 4)
	r.awaitOutage()
	w.cut.Store(false)
	r.awaitWriteBack()
	want(t, "tables", db.tables(), "sluice_counters sluice_format sluice_override_log sluice_overrides sluice_summaries")
	want(t, "used", db.used("u"), 4)
}

func TestTablesMayBeEmptiedOrDropped(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	r := db.replica(pgstore.Config{}, api)
	for _, verb := range []string{"TRUNCATE", "DROP TABLE"} {
		must(t, r.Deny(t.Context(), "192.0.2.1", 0))
		want(t, "admitted", r.admitted("u", 3), 3)
		// One table at a time, as a statement for all could deadlock with a replica.
		for table := range strings.FieldsSeq(db.tables()) {
			db.exec(verb + " " + table)
		}
		want(t, "used after "+verb, r.usage(api.Name, "u").Used, 0)
		overrides, err := r.Overrides(t.Context())
		must(t, err)
		want(t, "overrides after "+verb, len(overrides), 0)
	}
	want(t, "errors", r.store.Stats().Errors, 0)
}

func TestARoleThatMayNotCreateTablesUsesThoseMadeByHand(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	restricted, role := db.as()
	r := restricted.replica(pgstore.Config{}, api)
	want(t, "admitted with no tables", r.admitted("u", 3), 3)
	r.awaitOutage()
	wantText(t, &r.log, "the tables are missing", "pgstore.SQL", "permission denied")

	for range 2 {
		db.exec(pgstore.SQL(pgstore.Config{}))
	}
	db.exec("GRANT SELECT, INSERT, UPDATE, DELETE ON sluice_format, sluice_counters, sluice_overrides, sluice_override_log TO " + role)
	r.awaitWriteBack()
	want(t, "used", restricted.used("u"), 3)
	must(t, r.SetLimit(t.Context(), api.Name, user("u"), core.SlidingWindow(5, time.Hour), 0))
	want(t, "admitted under an override", restricted.replica(pgstore.Config{}, api).admitted("u", 5), 2)
}

func TestARoleThatMayNotReadOverridesStillCounts(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	restricted, role := db.as()
	db.exec(pgstore.SQL(pgstore.Config{}) + "GRANT ALL ON sluice_format, sluice_counters TO " + role)
	r := restricted.replica(pgstore.Config{}, api)
	want(t, "admitted", r.admitted("u", 12), 10)
	want(t, "errors", r.store.Stats().Errors, 0)
	wantText(t, r.Deny(t.Context(), "192.0.2.1", 0), "permission denied", "the role needs")
}

func TestPrefixSchemaAndSecretKeepCountsApart(t *testing.T) {
	t.Parallel()
	db, other := fresh(t), fresh(t)
	configs := []pgstore.Config{{}, {Prefix: "Sluice"}, {Secret: []byte("a")}, {Secret: []byte("b")}, {Schema: value[string](other, "SELECT current_schema()")}}
	for _, config := range configs {
		want(t, "admitted", db.replica(config, api).admitted("u", 7), 7)
		want(t, "admitted by a second replica", db.replica(config, api).admitted("u", 7), 3)
	}
	want(t, "used in the other schema", other.used("u"), 10)
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	const awkward = `a"; DROP TABLE b; --'\ $1 {lock} %s é`
	for _, prefix := range []string{awkward, "a.b\nc", strings.Repeat("p", 50)} {
		for _, name := range []string{awkward, "NULL", strings.Repeat("é,{}", 25)} {
			rule, client := perUser(name, core.FixedWindow(2, time.Hour)), awkward+"\x00\xff"
			a, b := db.replica(pgstore.Config{Prefix: prefix}, rule), db.replica(pgstore.Config{Prefix: prefix}, rule)
			must(t, a.SetLimit(core.WithOperator(t.Context(), awkward+"\x00", "r"), name, user(client), core.FixedWindow(3, time.Hour), 0))
			changes, err := b.Changes(t.Context())
			must(t, err)
			wantText(t, changes, awkward+"\x00")
			_, err = b.Overrides(t.Context())
			must(t, err)
			want(t, "admitted", a.admitted(client, 1)+b.admitted(client, 5), 3)
			want(t, "errors", a.store.Stats().Errors+b.store.Stats().Errors, 0)
			must(t, a.store.Close())
			must(t, b.store.Close())
		}
		wantText(t, db.tables(), prefix+"_counters", prefix+"_override_log")
	}
}

func TestBadArgumentsPanicWithTheirCause(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	for cause, call := range map[string]func(){
		"the pool is nil": func() { pgstore.New(nil, pgstore.Config{}) },
		"has 51 bytes, and PostgreSQL has room for 50": func() { pgstore.New(db.Pool, pgstore.Config{Prefix: strings.Repeat("p", 51)}) },
		`Prefix "a\x00" must be UTF-8 with no NUL`:     func() { pgstore.New(db.Pool, pgstore.Config{Prefix: "a\x00"}) },
		`Schema "\xff" must be UTF-8`:                  func() { pgstore.SQL(pgstore.Config{Schema: "\xff"}) },
	} {
		func() {
			defer func() { wantText(t, recover(), cause) }()
			call()
		}()
	}
}

func TestRowsThatCannotBeReadAreAnError(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	db.exec(pgstore.SQL(pgstore.Config{}) + `
		CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER skip BEFORE INSERT ON sluice_counters FOR EACH ROW EXECUTE FUNCTION skip()`)
	_, err := apply(db.open(pgstore.Config{}), spend(hourly("api", 1), "u"))
	wantText(t, err, "remove any trigger")
}

func TestAMissingSchemaIsNamed(t *testing.T) {
	t.Parallel()
	_, err := apply(fresh(t).open(pgstore.Config{Schema: "absent"}), spend(hourly("api", 1), "u"))
	wantText(t, err, `schema "absent" does not exist`)
}
