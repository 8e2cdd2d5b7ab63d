package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/pgstore"
	"github.com/sluice/sluice/internal/pgtest"
)

var (
	// upsert is the limiter that services write for themselves: a fixed window, in one prepared statement for each request.
	upsert      = &contestant{name: "one upsert a request"}
	sluiceFixed = &contestant{name: "Sluice, fixed window", ours: true}
)

const (
	upsertTable = `CREATE TABLE upserts (key text PRIMARY KEY, used bigint NOT NULL, ends timestamptz NOT NULL) WITH (fillfactor = 70)`
	upsertSQL   = `INSERT INTO upserts AS u VALUES ($1, 1, now() + $2) ON CONFLICT (key) DO UPDATE SET
		used = CASE WHEN u.ends > now() THEN u.used + 1 ELSE 1 END,
		ends = CASE WHEN u.ends > now() THEN u.ends ELSE excluded.ends END
		RETURNING used`
)

// postgres measures decisions on a PostgreSQL of its own, which waits for its disk as it does by default.
func (b *bench) postgres(ctx context.Context, r *report) (err error) {
	server, err := pgtest.Start(ctx, "fsync=on")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()

	field := b.chosen([]*contestant{sluiceFixed, upsert})
	keys := plural(b.redisKeys, "key")
	loads := []load{
		{title: keys, callers: b.callers, keys: b.redisKeys, left: plenty, goal: atLeast(2.5, "×")},
		{title: "one key", callers: b.callers, keys: 1, left: plenty, goal: atLeast(10, "×")},
		{title: "one caller, " + keys, callers: 1, keys: b.redisKeys, left: plenty},
	}
	long := *b
	long.duration *= 4 // a turn needs many commits
	var version string
	var tables []*table
	for _, size := range []int{4, 32} {
		pool, err := pgxpool.New(ctx, fmt.Sprint(server.URL, "&pool_max_conns=", size))
		if err != nil {
			return err
		}
		defer pool.Close()
		if err := pool.QueryRow(ctx, "SELECT split_part(current_setting('server_version'), ' ', 1)").Scan(&version); err != nil {
			return err
		}
		rates := newTable(fmt.Sprint("Thousands of decisions a second, pool of ", size), field)
		for _, l := range loads {
			title := fmt.Sprint("PostgreSQL, pool of ", size, ", ", l.title)
			if _, err := pool.Exec(ctx, "DROP SCHEMA public CASCADE; CREATE SCHEMA public; "+upsertTable); err != nil {
				return err
			}
			filled := map[*contestant]bool{}
			got, err := b.interleave(ctx, title, field, func(c *contestant) (figures, error) {
				defer func() { filled[c] = true }()
				return long.postgresTurn(ctx, pool, c, l, !filled[c])
			})
			if err != nil {
				return err
			}
			rates.add(l.title, 1, got.column(thousands))
			if l.callers > 1 {
				r.target(title+" (against one upsert a request)", sluiceFixed, got.get(sluiceFixed, thousands)/got.get(upsert, thousands), l.goal)
			}
		}
		tables = append(tables, rates)
	}
	r.print("On PostgreSQL", fmt.Sprintf("PostgreSQL %s on loopback, with its default durability and %d goroutines, except for one caller, "+
		"in turns of %v. The upsert uses the whole pool, and Sluice one connection beside a pool of 4 and two beside a pool of 32.",
		version, b.callers, long.duration), tables...)
	return nil
}

// postgresTurn measures one turn, after it has given each key a row if fill is set.
func (b *bench) postgresTurn(ctx context.Context, pool *pgxpool.Pool, c *contestant, l load, fill bool) (_ figures, err error) {
	e, used, err := onPostgres(ctx, pool, c)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	clients := c.shuffled(0, l.keys, l.keys)
	// This also opens the connections and prepares the statements.
	if err := together(b.callers, func(worker int) error {
		for i := worker; fill && i < l.keys; i += b.callers {
			if err := e.expect(clients[i], true); err != nil {
				return err
			}
		}
		return e.expect(c.client(l.keys+worker), true)
	}); err != nil {
		return nil, err
	}

	before, err := used(clients[0])
	if err != nil {
		return nil, err
	}
	n, took, err := b.drive(e, l, clients)
	if err != nil {
		return nil, err
	}
	after, err := used(clients[0])
	if made := int64((n + l.keys - 1) / l.keys); err == nil && after-before != made {
		err = fmt.Errorf("a key has made %d requests, and PostgreSQL has counted %d", made, after-before)
	}
	return figures{thousands: float64(n) / took.Seconds() / 1000}, err
}

// onPostgres returns c's limiter, and a function that reads from the database what a client has used.
func onPostgres(ctx context.Context, pool *pgxpool.Pool, c *contestant) (*entry, func(client) (int64, error), error) {
	if c == upsert {
		decide := func(c client) (bool, error) {
			var used int64
			err := pool.QueryRow(ctx, upsertSQL, c.text, window).Scan(&used)
			return used <= plenty, err
		}
		return &entry{decide: decide}, func(c client) (used int64, _ error) {
			err := pool.QueryRow(ctx, "SELECT used FROM upserts WHERE key = $1", c.text).Scan(&used)
			return used, err
		}, nil
	}

	counters := pgstore.New(pool, pgstore.Config{Timeout: time.Minute}) // the upsert has no timeout either
	limiter, err := core.New(core.Config{Store: counters, Logger: quiet})
	if err != nil {
		return nil, nil, errors.Join(err, counters.Close())
	}
	gate, err := limiter.Gate(core.Rule{Name: "api", Limit: core.FixedWindow(plenty, window)})
	if err != nil {
		return nil, nil, errors.Join(err, counters.Close())
	}
	e := gateEntry(gate)
	e.finish = func() (err error) {
		if failed := counters.Stats().Errors; failed > 0 {
			err = fmt.Errorf("%d decisions were made in memory, because PostgreSQL failed", failed)
		}
		return errors.Join(err, counters.Close())
	}
	return e, func(c client) (int64, error) {
		usage, err := limiter.Peek(ctx, "api", &core.Request{IP: c.addr})
		return usage.Used, err
	}, nil
}
