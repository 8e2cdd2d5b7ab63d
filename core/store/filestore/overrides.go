package filestore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/core/internal/overridelog"
	"github.com/sluice/sluice/core/store/driver"
)

var errClosed = errors.New("filestore: the store is closed")

// overrides is the memory store's log of overrides, with what the file lacks of it.
type overrides struct {
	overridelog.Memory
	secret  driver.Secret
	changed chan struct{} // has a value when there is something to collect

	mu       sync.Mutex // is held around each append
	appended []driver.Record
	closed   bool

	// The rest belongs to the saver.
	unsaved    map[[16]byte]driver.Record
	recent     []driver.Record // the last of those, in order
	nextRecent uint64
	sweepAt    int64 // when to look for expired records in the file
	nextSweep  int64 // sweepAt, once the write is committed
}

func newOverrides(secret driver.Secret, clock clock) *overrides {
	o := &overrides{secret: secret, changed: make(chan struct{}, 1), unsaved: map[[16]byte]driver.Record{}, sweepAt: never}
	o.Clock = clock.now
	o.OnAppend = func(r driver.Record) { o.appended = append(o.appended, r) }
	return o
}

// Secret implements [driver.Sealer], so that an override keeps its client's name across a restart.
func (o *overrides) Secret() driver.Secret { return o.secret }

// Append implements [overridelog.Log].
func (o *overrides) Append(ctx context.Context, r driver.Record) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return errClosed
	}
	select {
	case o.changed <- struct{}{}:
	default:
	}
	return o.Memory.Append(ctx, r)
}

func endOf(r *driver.Record) int64 {
	if r.Life == 0 {
		return never
	}
	return r.At.Add(r.Life).UnixMicro()
}

// loader returns a function that takes the file's entries and reports whether each is well
// formed, and one to call after the last.
func (o *overrides) loader() (load func(bucket string, key, value []byte) bool, finish func()) {
	var inForce, recent []driver.Record
	load = func(bucket string, key, value []byte) bool {
		r, ok := decodeOverride(value, o.secret)
		switch {
		case bucket == overridesBucket:
			inForce = append(inForce, r)
			o.sweepAt = min(o.sweepAt, endOf(&r))
		case len(key) != 8:
			return false
		default:
			recent = append(recent, r)
			o.nextRecent = binary.BigEndian.Uint64(key) + 1
		}
		return ok
	}
	return load, func() { o.Load(inForce, recent) }
}

// collect takes what has been appended. Nothing may be after the last call.
func (o *overrides) collect(last bool) {
	o.mu.Lock()
	appended := o.appended
	o.appended, o.closed = nil, last
	o.mu.Unlock()
	for _, r := range appended {
		o.unsaved[overrideKey(&r, o.secret)] = r
	}
	o.recent = append(o.recent, appended...)
	o.recent = o.recent[max(len(o.recent)-overridelog.RecentRecords, 0):]
}

// isSaved reports whether the file has all that was collected, and needs no sweep.
func (o *overrides) isSaved(now int64) bool { return len(o.unsaved) == 0 && now < o.sweepAt }

func (o *overrides) write(c *change, now int64) {
	o.nextSweep = o.sweepAt
	if now >= o.sweepAt {
		o.nextSweep = max(o.sweep(c, now), now+longestStay)
	}
	// bbolt takes quadratic time to add many keys in any order but their own.
	for _, key := range slices.SortedFunc(maps.Keys(o.unsaved), func(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) }) {
		if r := o.unsaved[key]; r.Remove {
			c.set(overridesBucket, key[:], nil)
		} else {
			c.set(overridesBucket, key[:], encodeOverride(&r, o.secret))
			o.nextSweep = min(o.nextSweep, endOf(&r)+longestStay)
		}
	}
	for i := range o.recent {
		n := o.nextRecent + uint64(i)
		c.set(recentBucket, sequenceKey(n), encodeOverride(&o.recent[i], o.secret))
		if n >= overridelog.RecentRecords {
			c.set(recentBucket, sequenceKey(n-overridelog.RecentRecords), nil)
		}
	}
}

// sweep deletes the records that have expired, and returns when the next one does.
func (o *overrides) sweep(c *change, now int64) (next int64) {
	var expired [][]byte
	next = never
	cursor := c.tx.Bucket([]byte(overridesBucket)).Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		if r, _ := decodeOverride(value, o.secret); endOf(&r) <= now {
			expired = append(expired, key)
		} else {
			next = min(next, endOf(&r))
		}
	}
	for _, key := range expired {
		c.set(overridesBucket, key, nil)
	}
	return next
}

// written notes that a write has been committed.
func (o *overrides) written() {
	o.nextRecent += uint64(len(o.recent))
	o.unsaved, o.recent = map[[16]byte]driver.Record{}, nil
	o.sweepAt = o.nextSweep
}
