package pgstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// This file reads and writes the overrides. A version is an entry's number, a space, and its nonce,
// which tells it from another that has got the same number after a failover or a restored backup.
// An operator's text is kept as bytes, since it may hold what the database's encoding does not.

const (
	logLength = 10_000
	pageRows  = 1000

	entrySQL = `SELECT seq || ' ' || nonce, topic, client, body, created, life, removal FROM {override_log} `
	// sinceSQL reads the log from an entry on. It reads the last entry even if that comes earlier.
	sinceSQL = entrySQL + `WHERE seq >= least($1, (SELECT max(seq) FROM {override_log})) ORDER BY seq`
	lastSQL  = entrySQL + `WHERE seq > (SELECT max(seq) FROM {override_log}) - $1 ORDER BY seq`

	inForceSQL = `SELECT id, topic, client, body, created, life, false FROM {overrides} WHERE id > $1 ORDER BY id LIMIT $2`

	appendSQL = `INSERT INTO {override_log} (seq, nonce, topic, client, body, created, life, removal)
		VALUES ((SELECT coalesce(max(seq), 0) + 1 FROM {override_log}), $1, $2, $3, $4, $5, $6, $7)`
	removeSQL = `DELETE FROM {overrides} WHERE id = $1`
	setSQL    = `INSERT INTO {overrides} (id, topic, client, body, created, life) VALUES ($1, $2, $3, $4, $5, $6)`
	trimSQL   = `DELETE FROM {override_log} WHERE seq <= (SELECT max(seq) FROM {override_log}) - $1`
	expireSQL = `DELETE FROM {overrides} WHERE id IN (SELECT id FROM {overrides} WHERE life > 0 AND created + life <= $1 LIMIT $2)`
)

// An entry is a record, and its place: its version in the log, or its cursor among the records in force.
type entry struct {
	place string
	driver.Record
}

// LogKey implements [driver.Log].
func (*pgDriver) LogKey() string { return "overrides" }

// ReadLog implements [driver.Log].
func (d *pgDriver) ReadLog(ctx context.Context, after driver.Version) (driver.Page, error) {
	entries, now, err := d.readEntries(ctx, sinceSQL, bigint(numberOf(after)))
	return pageAfter(after, entries, now), err
}

// ReadLast implements [driver.Log].
func (d *pgDriver) ReadLast(ctx context.Context, n int) (driver.Page, error) {
	entries, now, err := d.readEntries(ctx, lastSQL, bigint(int64(n)))
	return driver.Page{Records: recordsOf(entries), Now: now, Version: driver.Version(lastPlace(entries))}, err
}

// ReadInForce implements [driver.Log].
func (d *pgDriver) ReadInForce(ctx context.Context, cursor string) (driver.Page, error) {
	entries, now, err := d.readEntries(ctx, inForceSQL, bytea(cursor), bigint(pageRows))
	page := driver.Page{Records: recordsOf(entries), Now: now}
	if len(entries) == pageRows {
		page.Cursor = lastPlace(entries)
	}
	return page, err
}

// Append implements [driver.Log]. Replicas take turns, so entries commit in the order of their numbers.
func (d *pgDriver) Append(ctx context.Context, after driver.Version, records []driver.Record) (driver.Page, error) {
	var entries []entry
	now, err := d.run(ctx, transaction{
		read: func(b *batch) {
			b.exec(`SELECT {lock}`)
			b.exec(`SELECT FROM {overrides}, {override_log} LIMIT 0`) // has them created if they are missing
		},
		write: func(b *batch, now int64) {
			for _, r := range records {
				d.queueRecord(b, r, now)
			}
			b.exec(trimSQL, bigint(logLength))
			b.exec(expireSQL, bigint(now), bigint(pageRows))
			b.query(sinceSQL, d.readInto(&entries), bigint(numberOf(after)))
		},
	})
	return pageAfter(after, entries, time.UnixMicro(now)), explainLog(err)
}

func (d *pgDriver) queueRecord(b *batch, r driver.Record, now int64) {
	var client []byte
	if r.Key != (store.Digest{}) {
		sealed := d.secret.Encrypt(r.Key)
		client = sealed[:]
	}
	id := sha256.Sum256(fmt.Appendf(nil, "%x %s", client, r.Topic))
	life := r.Life.Microseconds()
	if r.Life > 0 {
		life = max(life, 1)
	}
	b.exec(appendSQL, text(rand.Text()), bytea(r.Topic), bytea(client), bytea(r.Text), bigint(now), bigint(life), boolean(r.Remove))
	b.exec(removeSQL, bytea(id[:]))
	if !r.Remove {
		b.exec(setSQL, bytea(id[:]), bytea(r.Topic), bytea(client), bytea(r.Text), bigint(now), bigint(life))
	}
}

func (d *pgDriver) readEntries(ctx context.Context, sql string, params ...param) (entries []entry, _ time.Time, _ error) {
	now, err := d.run(ctx, transaction{read: func(b *batch) {
		entries = nil
		b.query(sql, d.readInto(&entries), params...)
	}})
	return entries, time.UnixMicro(now), explainLog(err)
}

func (d *pgDriver) readInto(entries *[]entry) reader {
	return func(columns [][]byte) {
		r := driver.Record{
			Topic:  string(columns[1]),
			Text:   string(columns[3]),
			At:     time.UnixMicro(number(columns[4])),
			Life:   time.Duration(number(columns[5])) * time.Microsecond,
			Remove: number(columns[6]) != 0,
		}
		if copy(r.Key[:], columns[2]) > 0 {
			r.Key = d.secret.Decrypt(r.Key)
		}
		*entries = append(*entries, entry{string(columns[0]), r})
	}
}

// numberOf returns the number of a version's entry. For no version, it is past every entry.
func numberOf(v driver.Version) int64 {
	number, _, _ := strings.Cut(string(v), " ")
	if n, err := strconv.ParseInt(number, 10, 64); err == nil {
		return n
	}
	return math.MaxInt64
}

// pageAfter makes a page of what sinceSQL has read, which starts with the version's own entry unless there is a gap.
func pageAfter(after driver.Version, entries []entry, now time.Time) driver.Page {
	page := driver.Page{Now: now, Version: driver.Version(lastPlace(entries))}
	if len(entries) > 0 && entries[0].place == string(after) {
		page.Records = recordsOf(entries[1:])
	} else {
		page.Gap = page.Version != after
	}
	return page
}

func lastPlace(entries []entry) string {
	if len(entries) == 0 {
		return ""
	}
	return entries[len(entries)-1].place
}

func recordsOf(entries []entry) []driver.Record {
	records := make([]driver.Record, len(entries))
	for i, e := range entries {
		records[i] = e.Record
	}
	return records
}

func explainLog(err error) error {
	if codeOf(err) == insufficientPrivilege {
		return driver.Mark(fmt.Errorf("%w; the role needs SELECT, INSERT, UPDATE and DELETE on the store's tables", err), driver.ErrForbidden)
	}
	return err
}
