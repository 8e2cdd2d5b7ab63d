package pgstore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/core/store/driver"
)

const (
	// At a stricter level, a transaction that has waited for a row would fail.
	beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED`

	// The settings end with the transaction, as a pooler hands the session to others. With them, the server
	// gives up on a lock before the caller does, and frees the rows of a replica that has stopped halfway.
	settingsSQL = `SELECT set_config('lock_timeout', $1, true), set_config('statement_timeout', $2, true),
		set_config('idle_in_transaction_session_timeout', $3, true)`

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

// A runner runs transactions on a set of connections.
type runner struct {
	conns       *conns
	tables      tables
	idleTimeout time.Duration
	clock       func() time.Time // replaces the server's in tests; or nil
}

// A transaction is two round trips, or one if it has no write.
type transaction struct {
	// read queues the statements that lock and read. It is called again if the transaction has to start over.
	read func(*batch)
	// write queues the changes, given the server's time after the reads. It is called at most once.
	write func(b *batch, now int64)
}

// run runs tx, and returns the server's time after its reads. The error wraps
// [driver.ErrNotSent] unless the transaction may have committed.
func (r *runner) run(ctx context.Context, tx transaction) (now int64, _ error) {
	c, now, err := r.start(ctx, tx)
	if err != nil {
		return 0, driver.Mark(err, driver.ErrNotSent)
	}
	defer r.finish(ctx, c)
	changes := batch{tables: r.tables}
	if tx.write != nil {
		tx.write(&changes, now)
	}
	if len(changes.readers) == 0 {
		return now, nil // a rollback does not wait for the disk
	}
	err = commit(ctx, c.PgConn(), &changes)
	r.dropIfReadOnly(c, err)
	return now, err
}

// start makes the first round trip. Nothing has been committed by then, so it tries a new
// connection if the server has closed the old one, or has become a standby.
func (r *runner) start(ctx context.Context, tx transaction) (*conn, int64, error) {
	for fresh := false; ; fresh = true {
		c, err := r.conns.acquire(ctx, fresh)
		if err != nil {
			return nil, 0, err
		}
		now, err := r.read(ctx, c.PgConn(), tx)
		if codeOf(err) == undefinedTable {
			rollBack(ctx, c.PgConn())
			if err = r.tables.create(ctx, c.PgConn()); err == nil {
				now, err = r.read(ctx, c.PgConn(), tx)
			}
		}
		if err == nil {
			return c, now, nil
		}
		r.dropIfReadOnly(c, err)
		stale := c.Conn == nil || c.IsClosed()
		r.finish(ctx, c)
		if fresh || !stale || ctx.Err() != nil {
			return nil, 0, err
		}
	}
}

// dropIfReadOnly closes c if err says that its server takes no writes, so that the next connection looks for the primary.
func (r *runner) dropIfReadOnly(c *conn, err error) {
	if codeOf(err) == readOnlyTransaction {
		r.conns.disconnect(c)
	}
}

func (r *runner) read(ctx context.Context, conn *pgconn.PgConn, tx transaction) (now int64, _ error) {
	b := batch{tables: r.tables}
	left, found := timeLeft(ctx), int64(format)
	b.exec(beginSQL)
	b.exec(settingsSQL, text(setting(left/2)), text(setting(left)), text(setting(r.idleTimeout)))
	b.query(formatSQL, func(columns [][]byte) { found = number(columns[0]) })
	if tx.read != nil {
		tx.read(&b)
	}
	b.query(clockSQL, func(columns [][]byte) { now = number(columns[0]) })
	if tx.write == nil {
		b.exec("COMMIT")
	}
	_, err := b.send(ctx, conn)
	if found != format { // which explains any error of the later statements
		return 0, r.tables.formatError(found)
	}
	if r.clock != nil {
		now = r.clock().UnixMicro()
	}
	return now, err
}

// commit sends the changes and COMMIT together. If the server itself refuses a change, it has
// skipped the COMMIT. Any other error leaves doubt, such as a pooler's that has lost the server.
func commit(ctx context.Context, conn *pgconn.PgConn, changes *batch) error {
	if err := ctx.Err(); err != nil {
		return driver.Mark(err, driver.ErrNotSent)
	}
	before := len(changes.readers)
	changes.exec("COMMIT")
	succeeded, err := changes.send(ctx, conn)
	if code := codeOf(err); code != "" && succeeded < before && !strings.HasPrefix(code, connectionException) {
		return driver.Mark(err, driver.ErrNotSent)
	}
	return err
}

// finish rolls back what has not been committed, and releases c.
func (r *runner) finish(ctx context.Context, c *conn) {
	if c.Conn != nil {
		rollBack(ctx, c.PgConn())
	}
	r.conns.release(c)
}

func rollBack(ctx context.Context, conn *pgconn.PgConn) {
	if conn.TxStatus() != 'I' {
		_ = conn.Exec(ctx, "ROLLBACK").Close() // if this fails, the connection is closed at its release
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
