package pgstore

import (
	"context"
	"encoding/base64"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// minIdleTimeout is the least time for which a replica may hold rows between its two round trips.
const minIdleTimeout = time.Second

// A pgDriver applies calls in transactions: it locks and reads their rows, has the calls
// work out the new states, and writes those.
type pgDriver struct {
	runner
	secret  driver.Secret
	sweeper *sweeper
}

var _ interface {
	driver.Driver
	driver.Preparer
	driver.Inquirer
	driver.Log
	driver.Fleet
	driver.Sealer
} = (*pgDriver)(nil)

func newDriver(pool *pgxpool.Config, config Config, clock func() time.Time) *pgDriver {
	newRunner := func(size int32) runner {
		return runner{conns: newConns(pool, size), tables: newTables(config), idleTimeout: max(config.Timeout, minIdleTimeout), clock: clock}
	}
	return &pgDriver{
		runner:  newRunner(min(max(pool.MaxConns/4, 1), maxConns)),
		secret:  driver.NewSecret(config.Secret),
		sweeper: newSweeper(newRunner(1)),
	}
}

// Key implements [driver.Driver]. A key is DIGEST:COUNTER. The digest comes first,
// so that any run of keys is a fair sample of the table for the sweeper.
func (d *pgDriver) Key(counter string, client store.Digest) string {
	digest := d.secret.Encrypt(client)
	var text [22]byte
	base64.RawURLEncoding.Encode(text[:], digest[:])
	return string(text[:]) + ":" + counter
}

// Secret implements [driver.Sealer].
func (d *pgDriver) Secret() driver.Secret { return d.secret }

// Prepare implements [driver.Preparer]. It connects and creates the tables ahead of the first
// request. If that fails, the next call does both, and the layout is the same, so it reports no error.
func (d *pgDriver) Prepare(ctx context.Context, _ driver.Shard, _ string) (driver.Layout, error) {
	_, _ = d.run(ctx, transaction{})
	return driver.Layout{MaxCalls: d.conns.size()}, nil
}

// Exec implements [driver.Driver]. All the calls share one transaction.
func (d *pgDriver) Exec(ctx context.Context, _ driver.Shard, calls []*driver.Call) {
	var keys []string
	for _, call := range calls {
		keys = append(keys, call.Keys...)
		if call.Receipt != "" {
			keys = append(keys, call.Receipt)
		}
	}
	err := d.update(ctx, keys, func(rows *rowSet) {
		for _, call := range calls {
			apply(call, rows)
		}
	})
	if err != nil {
		for _, call := range calls {
			call.Err = err
		}
		return
	}
	d.sweeper.startIfDue()
}

func apply(call *driver.Call, rows *rowSet) {
	if call.Receipt != "" && rows.get(call.Receipt) != "" {
		call.Err = errFenced
		return
	}
	values := make([]string, len(call.Keys))
	for i, key := range call.Keys {
		values[i] = rows.get(key)
	}
	call.Apply(rows.now, values)
	for i := range call.States {
		if s := &call.States[i]; s.Changed {
			rows.set(call.Keys[i], s.Encode(nil, s.Kind), s.Expires())
		}
	}
	if call.Receipt != "" {
		rows.set(call.Receipt, encodeReceipt(call), rows.now+receiptLife.Microseconds())
	}
}

// Close closes the store's connections. Nothing is lost if one was broken, so it reports no error.
func (d *pgDriver) Close() error {
	d.sweeper.close()
	d.conns.close()
	return nil
}
