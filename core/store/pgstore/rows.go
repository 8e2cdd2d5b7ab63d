package pgstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

const (
	// lockSQL takes the keys in the order given. It inserts an expired row for one that is missing, as
	// nothing else can lock that, and locks the others without changing them. Every transaction takes
	// all of its rows in this one pass, in sorted order, so no two can wait for each other.
	lockSQL = `INSERT INTO {counters} (key, state, expires) SELECT unnest($1::text[]), '', 0
		ON CONFLICT (key) DO UPDATE SET expires = 0 WHERE false`

	// readSQL is a statement of its own, so that it sees what was committed during the wait for the locks.
	readSQL = `SELECT key, state, expires FROM {counters} WHERE key = ANY($1::text[])`

	// writeSQL finds each row by its index, whatever the table's statistics say.
	writeSQL = `INSERT INTO {counters} (key, state, expires) SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[])
		ON CONFLICT (key) DO UPDATE SET state = excluded.state, expires = excluded.expires`

	deleteSQL = `DELETE FROM {counters} WHERE key = ANY($1::text[])`
)

// A rowSet is the rows that a transaction has locked.
type rowSet struct {
	now  int64    // the server's time once it had them
	keys []string // sorted and distinct
	rows []row    // for each key
}

type row struct {
	state   []byte
	expires int64
	changed bool
}

// update locks the rows of the keys, which it reorders, calls change, and commits what that has set.
func (d *pgDriver) update(ctx context.Context, keys []string, change func(*rowSet)) error {
	slices.Sort(keys)
	s := rowSet{keys: slices.Compact(keys)}
	_, err := d.run(ctx, transaction{
		read: func(b *pgx.Batch) {
			b.Queue(d.tables.expand(lockSQL), s.keys)
			b.Queue(d.tables.expand(readSQL), s.keys).Query(s.scan)
		},
		write: func(b *pgx.Batch, now int64) {
			s.now = now
			change(&s)
			s.queueChanges(b, d.tables)
		},
	})
	return err
}

func (s *rowSet) scan(rows pgx.Rows) error {
	s.rows = make([]row, len(s.keys))
	var key string
	var r row
	_, err := pgx.ForEachRow(rows, []any{&key, &r.state, &r.expires}, func() error {
		*s.find(key) = r
		return nil
	})
	return err
}

func (s *rowSet) find(key string) *row {
	i, _ := slices.BinarySearch(s.keys, key)
	return &s.rows[i]
}

// get returns a key's value, or "" if it has none or that has expired.
func (s *rowSet) get(key string) string {
	if r := s.find(key); r.expires > s.now {
		return string(r.state)
	}
	return ""
}

func (s *rowSet) set(key string, value []byte, expires int64) {
	*s.find(key) = row{value, expires, true}
}

// queueChanges writes the rows that have changed, and deletes those that have expired or were
// inserted only to be locked. If no row has changed, it queues nothing.
func (s *rowSet) queueChanges(b *pgx.Batch, t tables) {
	if !slices.ContainsFunc(s.rows, func(r row) bool { return r.changed }) {
		return
	}
	var (
		keys, expired []string
		states        [][]byte
		expires       []int64
	)
	for i, r := range s.rows {
		if r.expires <= s.now {
			expired = append(expired, s.keys[i])
		} else if r.changed {
			keys = append(keys, s.keys[i])
			states = append(states, r.state)
			expires = append(expires, r.expires)
		}
	}
	if keys != nil {
		b.Queue(t.expand(writeSQL), keys, states, expires)
	}
	if expired != nil {
		b.Queue(t.expand(deleteSQL), expired)
	}
}
