package pgstore

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/core/store/driver"
)

const (
	// lockSQL takes the keys in the order given. It inserts an expired row for one that is missing, as
	// nothing else can lock that, and locks the others without changing them. Every transaction takes
	// all of its rows in this one pass, in sorted order, so no two can wait for each other.
	lockSQL = `INSERT INTO {counters} (key, state, expires) SELECT unnest($1), '', 0
		ON CONFLICT (key) DO UPDATE SET expires = 0 WHERE false`

	// readSQL is a statement of its own, so that it sees what was committed during the wait for the locks.
	// The LIMIT makes it look each key up, where a join would scan a table of middling size.
	readSQL = `SELECT state, expires FROM unnest($1) WITH ORDINALITY AS keys (wanted, place),
		LATERAL (SELECT state, expires FROM {counters} WHERE key = wanted LIMIT 1) AS found ORDER BY place`

	// writeSQL finds each row by its index, whatever the table's statistics say.
	writeSQL = `INSERT INTO {counters} (key, state, expires) SELECT * FROM unnest($1, $2, $3)
		ON CONFLICT (key) DO UPDATE SET state = excluded.state, expires = excluded.expires`

	deleteSQL = `DELETE FROM {counters} WHERE key = ANY($1)`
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
		read: func(b *batch) {
			keys := textArray(s.keys)
			s.rows = make([]row, 0, len(s.keys))
			b.exec(lockSQL, keys)
			b.query(readSQL, s.add, keys)
		},
		write: func(b *batch, now int64) {
			if s.now = now; len(s.rows) == len(s.keys) {
				change(&s)
				s.queueChanges(b)
			}
		},
	})
	if err == nil && len(s.rows) != len(s.keys) {
		return errHidden
	}
	return err
}

var errHidden = driver.Mark(errors.New("a row that was locked cannot be read; remove any trigger or row security policy from the store's tables"), driver.ErrNotSent)

func (s *rowSet) add(columns [][]byte) {
	s.rows = append(s.rows, row{state: slices.Clone(columns[0]), expires: number(columns[1])})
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
func (s *rowSet) queueChanges(b *batch) {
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
		b.exec(writeSQL, textArray(keys), byteaArray(states), bigintArray(expires))
	}
	if expired != nil {
		b.exec(deleteSQL, textArray(expired))
	}
}
