package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const flushDelay = time.Second

// A ledger writes usage and warnings to the database. It adds charges up in memory
// first, so that no request waits for a write. A crash loses the last flushDelay.
type ledger struct {
	db      *sql.DB
	tenants *directory

	flushing sync.Mutex // held while writing

	mu        sync.Mutex
	unwritten map[orgDay]int64
	timer     *time.Timer // nil unless a flush is due
}

type orgDay struct{ org, day string }

func newLedger(db *sql.DB, tenants *directory) *ledger {
	return &ledger{db: db, tenants: tenants, unwritten: map[orgDay]int64{}}
}

// charge is the limiter's OnCharge.
func (l *ledger) charge(_ context.Context, c core.Charge) {
	if c.Rule != "monthly" || c.Cost == 0 {
		return
	}
	org := c.Parts["org"]
	zone := cmp.Or(l.tenants.find(org).monthly.Zone(), time.UTC)
	l.add(orgDay{org, c.Time.In(zone).Format(time.DateOnly)}, c.Cost)
}

// warn is the limiter's OnWarn. It is rare, and so writes at once.
func (l *ledger) warn(ctx context.Context, w core.Warning) {
	message := fmt.Sprintf("You have used %.0f%% of this month's %d units.", 100*w.Threshold, w.Capacity)
	if _, err := l.db.ExecContext(ctx, `INSERT INTO notices VALUES (?, ?)`, w.Parts["org"], message); err != nil {
		slog.ErrorContext(ctx, "cannot save a notice", "client", w.Client, "message", message, "error", err)
	}
}

func (l *ledger) add(row orgDay, units int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten[row] += units
	if l.timer == nil {
		l.timer = time.AfterFunc(flushDelay, func() {
			if err := l.flush(); err != nil {
				slog.Error("cannot save usage, and will try again", "error", err)
			}
		})
	}
}

// flush writes what has been added up. After an error, that waits for the next flush.
func (l *ledger) flush() error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	rows := l.unwritten
	if l.timer != nil {
		l.timer.Stop()
	}
	l.unwritten, l.timer = map[orgDay]int64{}, nil
	l.mu.Unlock()

	err := l.write(rows)
	if err != nil {
		for row, units := range rows {
			l.add(row, units)
		}
	}
	return err
}

func (l *ledger) write(rows map[orgDay]int64) error {
	tx, err := l.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after Commit
	for row, units := range rows {
		const add = `INSERT INTO usage VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET units = units + excluded.units`
		if _, err := tx.Exec(add, row.org, row.day, units); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// statement returns, as JSON, the tenant's units by day and its notices.
func (l *ledger) statement(ctx context.Context, org string) (json []byte, _ error) {
	const query = `SELECT json_object(
		'days', json((SELECT json_group_object(day, units) FROM usage WHERE org = ?1)),
		'notices', json((SELECT json_group_array(message) FROM notices WHERE org = ?1)))`
	err := l.db.QueryRowContext(ctx, query, org).Scan(&json)
	return json, err
}
