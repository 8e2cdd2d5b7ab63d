package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/core/store/driver"
)

// This file reads and writes the replicas' summaries. Each call is one round trip on a connection that
// requests also use, so none waits for a lock or for the disk.

const (
	noWaitSQL = `SELECT set_config('lock_timeout', '10', true), set_config('synchronous_commit', 'off', true)`

	// nowSQL is the server's time, unless the first parameter replaces it.
	nowSQL = `coalesce($1::bigint, (extract(epoch FROM statement_timestamp()) * 1000000)::bigint)`

	putSummarySQL = `INSERT INTO {summaries} (replica, body, created, expires) VALUES ($2, $3, ` + nowSQL + `, ` + nowSQL + ` + $4::bigint)
		ON CONFLICT (replica) DO UPDATE SET body = excluded.body, created = excluded.created, expires = excluded.expires`
	removeSummarySQL   = `DELETE FROM {summaries} WHERE replica = $1`
	expireSummariesSQL = `DELETE FROM {summaries} WHERE replica IN (
		SELECT replica FROM {summaries} WHERE expires <= ` + nowSQL + ` LIMIT 100 FOR UPDATE SKIP LOCKED)`
	listSummariesSQL = `SELECT replica, expires FROM {summaries} WHERE expires > ` + nowSQL + ` LIMIT $2`
	readSummariesSQL = `SELECT replica, body, created, expires FROM {summaries} WHERE replica = ANY($1::text[])`
)

// FleetKey implements [driver.Fleet].
func (*pgDriver) FleetKey() string { return "summaries" }

// PutSummary implements [driver.Fleet].
func (d *pgDriver) PutSummary(ctx context.Context, replica string, data []byte, life time.Duration) error {
	_, err := d.runFleet(ctx, func(b *pgx.Batch) {
		if life == 0 {
			b.Queue(d.tables.expand(removeSummarySQL), replica)
		} else {
			b.Queue(d.tables.expand(putSummarySQL), d.replacedNow(), replica, data, life.Microseconds())
		}
		b.Queue(d.tables.expand(expireSummariesSQL), d.replacedNow())
	})
	return err
}

// ListSummaries implements [driver.Fleet].
func (d *pgDriver) ListSummaries(ctx context.Context, limit int) (map[string]time.Time, time.Time, error) {
	all := map[string]time.Time{}
	now, err := d.runFleet(ctx, func(b *pgx.Batch) {
		b.Queue(d.tables.expand(listSummariesSQL), d.replacedNow(), limit).Query(func(rows pgx.Rows) error {
			var replica string
			var expires int64
			_, err := pgx.ForEachRow(rows, []any{&replica, &expires}, func() error {
				all[replica] = time.UnixMicro(expires)
				return nil
			})
			return err
		})
	})
	return all, now, err
}

// ReadSummaries implements [driver.Fleet].
func (d *pgDriver) ReadSummaries(ctx context.Context, replicas []string) (summaries []driver.Summary, _ error) {
	_, err := d.runFleet(ctx, func(b *pgx.Batch) {
		b.Queue(d.tables.expand(readSummariesSQL), replicas).Query(func(rows pgx.Rows) (err error) {
			summaries, err = pgx.CollectRows(rows, scanSummary)
			return err
		})
	})
	return summaries, err
}

func scanSummary(row pgx.CollectableRow) (s driver.Summary, _ error) {
	var created, expires int64
	err := row.Scan(&s.Replica, &s.Data, &created, &expires)
	s.At, s.Expires = time.UnixMicro(created), time.UnixMicro(expires)
	return s, err
}

// runFleet runs the statements that queue adds, which may be repeated, and returns the server's time.
func (d *pgDriver) runFleet(ctx context.Context, queue func(*pgx.Batch)) (time.Time, error) {
	now, err := d.run(ctx, transaction{read: func(b *pgx.Batch) {
		b.Queue(noWaitSQL)
		queue(b)
	}})
	return time.UnixMicro(now), explainLog(err)
}

// replacedNow returns the first parameter of nowSQL.
func (d *pgDriver) replacedNow() *int64 {
	if d.clock == nil {
		return nil
	}
	return new(d.clock().UnixMicro())
}
