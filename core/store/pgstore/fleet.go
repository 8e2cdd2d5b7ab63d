package pgstore

import (
	"bytes"
	"context"
	"time"

	"github.com/sluice/sluice/core/store/driver"
)

// This file reads and writes the replicas' summaries. Each call is one round trip on a connection that
// requests also use, so none waits for a lock or for the disk.

const (
	noWaitSQL = `SELECT set_config('lock_timeout', '10', true), set_config('synchronous_commit', 'off', true)`

	// nowSQL is the server's time, unless the first parameter is not 0 and replaces it.
	nowSQL = `coalesce(nullif($1::bigint, 0), (extract(epoch FROM statement_timestamp()) * 1000000)::bigint)`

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
	_, err := d.runFleet(ctx, func(b *batch) {
		if life == 0 {
			b.exec(removeSummarySQL, text(replica))
		} else {
			b.exec(putSummarySQL, d.replacedNow(), text(replica), bytea(data), bigint(life.Microseconds()))
		}
		b.exec(expireSummariesSQL, d.replacedNow())
	})
	return err
}

// ListSummaries implements [driver.Fleet].
func (d *pgDriver) ListSummaries(ctx context.Context, limit int) (map[string]time.Time, time.Time, error) {
	expires := map[string]time.Time{}
	now, err := d.runFleet(ctx, func(b *batch) {
		clear(expires)
		b.query(listSummariesSQL, func(columns [][]byte) {
			expires[string(columns[0])] = time.UnixMicro(number(columns[1]))
		}, d.replacedNow(), bigint(int64(limit)))
	})
	return expires, now, err
}

// ReadSummaries implements [driver.Fleet].
func (d *pgDriver) ReadSummaries(ctx context.Context, replicas []string) (summaries []driver.Summary, _ error) {
	_, err := d.runFleet(ctx, func(b *batch) {
		summaries = nil
		b.query(readSummariesSQL, func(columns [][]byte) {
			summaries = append(summaries, driver.Summary{
				Replica: string(columns[0]), Data: bytes.Clone(columns[1]),
				At: time.UnixMicro(number(columns[2])), Expires: time.UnixMicro(number(columns[3])),
			})
		}, textArray(replicas))
	})
	return summaries, err
}

// runFleet runs the statements that queue adds, and returns the server's time. They may be run twice.
func (d *pgDriver) runFleet(ctx context.Context, queue func(*batch)) (time.Time, error) {
	now, err := d.run(ctx, transaction{read: func(b *batch) {
		b.exec(noWaitSQL)
		queue(b)
	}})
	return time.UnixMicro(now), explainLog(err)
}

// replacedNow returns the first parameter of nowSQL.
func (d *pgDriver) replacedNow() param {
	if d.clock == nil {
		return bigint(0)
	}
	return bigint(d.clock().UnixMicro())
}
