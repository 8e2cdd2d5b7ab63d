package pgstore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/core/store/driver"
)

const (
	// At a stricter level, a transaction that has waited for a row would fail.
	beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED`

	// The settings end with the transaction, as a pooler hands the session to others. With them, the server
	// gives up on a lock before the caller does, and frees the rows of a replica that has stopped halfway.
	settingsSQL = `SELECT set_config('lock_timeout', $1, true), set_config('statement_timeout', $2, true),
		set_config('idle_in_transaction_session_timeout', $3, true), set_config('bytea_output', 'hex', true)`

	clockSQL = `SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint`
)

// PostgreSQL's codes for errors.
const (
	connectionException   = "08" // a class
	readOnlyTransaction   = "25006"
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
)

func codeOf(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// A transaction is two round trips, or one if it has no write.
type transaction struct {
	// read queues the statements that lock and read. It is called again if the transaction has to start over.
	read func(*pgx.Batch)
	// write queues the changes, given the server's time after the reads. It is called at most once.
	write func(b *pgx.Batch, now int64)
}

// run runs tx, and returns the server's time after its reads. The error wraps
// [driver.ErrNotSent] unless the transaction may have committed.
func (d *pgDriver) run(ctx context.Context, tx transaction) (now int64, _ error) {
	c, now, err := d.start(ctx, tx)
	if err != nil {
		return 0, driver.Mark(err, driver.ErrNotSent)
	}
	defer d.finish(ctx, c)
	var changes pgx.Batch
	if tx.write != nil {
		tx.write(&changes, now)
	}
	if changes.Len() == 0 {
		return now, nil // a rollback does not wait for the disk
	}
	return now, commit(ctx, c.Conn, &changes)
}

// start makes the first round trip. Nothing has been committed by then, so it tries a new
// connection if the server has closed the old one, or has become a standby.
func (d *pgDriver) start(ctx context.Context, tx transaction) (*conn, int64, error) {
	for fresh := false; ; fresh = true {
		c, err := d.conns.acquire(ctx, fresh)
		if err != nil {
			return nil, 0, err
		}
		now, err := d.read(ctx, c.Conn, tx)
		if codeOf(err) == undefinedTable {
			rollBack(ctx, c.Conn)
			if err = d.tables.create(ctx, c.Conn); err == nil {
				now, err = d.read(ctx, c.Conn, tx)
			}
		}
		if err == nil {
			return c, now, nil
		}
		if codeOf(err) == readOnlyTransaction {
			d.conns.disconnect(c)
		}
		stale := c.Conn == nil || c.IsClosed()
		d.finish(ctx, c)
		if fresh || !stale || ctx.Err() != nil {
			return nil, 0, err
		}
	}
}

func (d *pgDriver) read(ctx context.Context, conn *pgx.Conn, tx transaction) (now int64, _ error) {
	var b pgx.Batch
	left, found := timeLeft(ctx), format
	b.Queue(beginSQL)
	b.Queue(settingsSQL, setting(left/2), setting(left), setting(d.idleTimeout))
	b.Queue(d.tables.expand(formatSQL)).QueryRow(func(row pgx.Row) error { return row.Scan(&found) })
	if tx.read != nil {
		tx.read(&b)
	}
	b.Queue(clockSQL).QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
	if tx.write == nil {
		b.Queue("COMMIT")
	}
	err := send(ctx, conn, &b)
	if found != format { // which explains any error of the later statements
		return 0, d.tables.formatError(found)
	}
	if d.clock != nil {
		now = d.clock().UnixMicro()
	}
	return now, err
}

// commit sends the changes and COMMIT together. If the server itself refuses a change, it has
// skipped the COMMIT. Any other error leaves doubt, such as a pooler's that has lost the server.
func commit(ctx context.Context, conn *pgx.Conn, changes *pgx.Batch) error {
	if err := ctx.Err(); err != nil {
		return driver.Mark(err, driver.ErrNotSent)
	}
	written := false
	// The server answers this statement only if it has made every change.
	changes.Queue("SELECT").Exec(func(pgconn.CommandTag) error {
		written = true
		return nil
	})
	changes.Queue("COMMIT")
	err := send(ctx, conn, changes)
	if code := codeOf(err); code != "" && !written && !strings.HasPrefix(code, connectionException) {
		return driver.Mark(err, driver.ErrNotSent)
	}
	return err
}

// send makes one round trip, and closes the connection after an error that is not the server's.
// Before 5.7.3, pgx leaves it open after a failed write, and then panics at its next use.
func send(ctx context.Context, conn *pgx.Conn, b *pgx.Batch) error {
	err := conn.SendBatch(ctx, b).Close()
	if err != nil && codeOf(err) == "" {
		_ = conn.Close(ctx)
	}
	return err
}

// finish rolls back what has not been committed, and releases c.
func (d *pgDriver) finish(ctx context.Context, c *conn) {
	if c.Conn != nil {
		rollBack(ctx, c.Conn)
	}
	d.conns.release(c)
}

func rollBack(ctx context.Context, conn *pgx.Conn) {
	if conn.PgConn().TxStatus() != 'I' {
		_ = conn.PgConn().Exec(ctx, "ROLLBACK").Close() // if this fails, the connection is closed at its release
	}
}

// timeLeft returns the time until ctx's deadline, which every call has.
func timeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return time.Until(deadline)
}

// setting returns d as the value of a timeout, for which 0 would mean none.
func setting(d time.Duration) string {
	return strconv.FormatInt(min(max(d, time.Millisecond), 24*time.Hour).Milliseconds(), 10)
}
