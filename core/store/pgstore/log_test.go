package pgstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/pgstore"
)

func (db *database) log() driver.Log {
	d := pgstore.NewDriver(db.Pool, pgstore.Config{Secret: []byte("secret")})
	db.t.Cleanup(func() { _ = d.Close() })
	return d
}

func appendRecords(t *testing.T, log driver.Log, records ...driver.Record) driver.Version {
	t.Helper()
	page, err := log.Append(patiently(t), "", records)
	must(t, err)
	return page.Version
}

func readLog(t *testing.T, log driver.Log, after driver.Version) driver.Page {
	t.Helper()
	page, err := log.ReadLog(patiently(t), after)
	must(t, err)
	return page
}

func TestARecordKeepsEveryByte(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	log := db.log()
	first := appendRecords(t, log, driver.Record{Topic: "first"})
	record := driver.Record{Topic: "t\x00\xff'", Key: store.Digest{1, 2, 3}, Text: "\\x00\x00\xfe\"", Life: time.Hour}
	appendRecords(t, log, record)
	page := readLog(t, log, first)
	if len(page.Records) != 1 {
		t.Fatalf("got %+v", page)
	}
	record.At = page.Records[0].At
	want(t, "record", page.Records[0], record)
	want(t, "rows with the digest in clear", value[int](db, "SELECT count(*) FROM sluice_overrides WHERE client = $1", record.Key[:]), 0)
}

func TestReplicasThatAppendTogetherLoseNothing(t *testing.T) {
	t.Parallel()
	const replicas, each = 4, 10
	db := fresh(t)
	first := appendRecords(t, db.log(), driver.Record{Topic: "first"})
	together(replicas, func(i int) {
		log := db.log()
		for range each {
			if _, err := log.Append(patiently(t), first, []driver.Record{{Topic: "same", Text: fmt.Sprint(i)}}); err != nil {
				t.Error(err)
			}
		}
	})
	page := readLog(t, db.log(), first)
	want(t, "records", len(page.Records), replicas*each)
	want(t, "in force", value[string](db, "SELECT encode(body, 'escape') FROM sluice_overrides WHERE topic = 'same'"), page.Records[len(page.Records)-1].Text)
}

func TestALogThatHasChangedItsPastHasAGap(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	log := db.log()
	want(t, "a gap in an empty log", readLog(t, log, "").Gap, false)
	kept := appendRecords(t, log, driver.Record{Topic: "kept"})
	lost := appendRecords(t, log, driver.Record{Topic: "lost"})
	want(t, "a gap at the latest version", readLog(t, log, lost).Gap, false)

	db.exec("DELETE FROM sluice_override_log WHERE seq = 2") // as a failover may
	want(t, "a gap after the loss", readLog(t, log, lost).Gap, true)
	other := appendRecords(t, log, driver.Record{Topic: "other"})
	want(t, "a gap once another has that number", readLog(t, log, lost).Gap, true)
	want(t, "a gap before the loss", readLog(t, log, kept).Gap, false)
	want(t, "the version", readLog(t, log, lost).Version, other)
}

func TestAnAppendTrimsTheLogAndRemovesWhatHasEnded(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	log := db.log()
	old := appendRecords(t, log, driver.Record{Topic: "brief", Life: time.Nanosecond}, driver.Record{Topic: "lasting"})
	db.exec("INSERT INTO sluice_override_log SELECT i, '', '', '', '', 0, 0, true FROM generate_series(3, $1::int) i", pgstore.LogLength+2)
	appendRecords(t, log, driver.Record{Topic: "new", Life: time.Hour})
	want(t, "entries", value[int](db, "SELECT count(*) FROM sluice_override_log"), pgstore.LogLength)
	want(t, "a gap", readLog(t, log, old).Gap, true)
	want(t, "in force", value[string](db, "SELECT string_agg(encode(topic, 'escape'), ' ' ORDER BY topic) FROM sluice_overrides"), "lasting new")
}

func TestRecordsInForceComeInPages(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	db.exec(pgstore.SQL(pgstore.Config{}))
	db.exec("INSERT INTO sluice_overrides SELECT sha256(int4send(i)), int4send(i), '', '', 0, 0 FROM generate_series(1, $1::int) i", 2*pgstore.PageRows)
	log, topics, pages := db.log(), map[string]bool{}, 0
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page, err := log.ReadInForce(patiently(t), cursor)
		must(t, err)
		for _, r := range page.Records {
			topics[r.Topic] = true
		}
		cursor = page.Cursor
	}
	want(t, "records", len(topics), 2*pgstore.PageRows)
	want(t, "pages", pages, 3)
}
