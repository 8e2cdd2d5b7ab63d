package remote

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store/driver"
)

// An epoch is a time in which a server has lost nothing. A restart or a failover starts another.
// The first replica to notice writes the new one down, and the others read what it found.
// After a flush, each replica goes on in a new epoch with the old ID.
type epoch struct {
	epochRecord
	server   *server
	flushed  bool // Somebody has deleted all data, and Survived is the first heartbeat after that.
	next     atomic.Pointer[epoch]
	reported atomic.Bool
}

// An epochRecord is an epoch as a server keeps it, in a list of the last few. Times are on that server's clock.
type epochRecord struct {
	ID    string `json:"id"`
	Start int64  `json:"start"`
	// Survived is the last heartbeat that the server still had. Whatever was written later may be lost.
	Survived int64 `json:"survived"`
	// Empty says that the server had nothing left.
	Empty bool `json:"empty,omitempty"`
}

const (
	epochsName = "epochs"
	maxEpochs  = 16
	epochsLife = 400 * 24 * time.Hour

	// unknown stands for a time that is later than any.
	unknown = math.MaxInt64
)

// survivedUntil returns the time after which a write in e may have been lost by the start of last. It is
// unknown if none can have been. A write from before a flush is not lost, as it is meant to be gone.
func (e *epoch) survivedUntil(last *epoch) int64 {
	flushed, survived := int64(0), int64(unknown)
	for e != nil && e != last {
		if e = e.next.Load(); e != nil && e.flushed {
			flushed, survived = e.Survived, unknown
		} else if e != nil {
			survived = min(survived, e.Survived)
		}
	}
	return max(flushed, survived)
}

// findEpoch learns the server's epoch, unless another goroutine has since it was from. It
// starts a new one if the server knows none, or has been seen to have lost what came after survived.
func (v *server) findEpoch(ctx context.Context, q *queue, from *epoch, survived int64) error {
	v.mu.Lock()
	id := v.nextID
	v.mu.Unlock()
	for v.epoch.Load() == from {
		read := &driver.Swap{Keys: []string{v.epochsKey, v.key(heartbeatCounter.Name())}, Values: make([]string, 2)}
		if err := v.store.volatile.Swap(ctx, q.shard, []*driver.Swap{read}); err != nil {
			return err
		}
		var records []epochRecord
		_ = json.Unmarshal([]byte(read.Values[0]), &records) // anything else reads as no epochs
		beat := decodeHeartbeat(read.Values[1])
		if len(records) > 0 && survived == unknown {
			if err := v.callIn(ctx, q, records[len(records)-1].ID, false); err == nil {
				v.enter(from, records, beat, read.Now)
				break
			} else if !errors.Is(err, driver.ErrUnknownEpoch) {
				return err
			}
		}
		records = append(records[max(len(records)+1-maxEpochs, 0):], epochRecord{
			ID: id, Start: read.Now, Survived: min(beat.last, survived), Empty: len(records) == 0 && beat.last == 0,
		})
		if written, err := v.begin(ctx, q, records, read.Values[0]); err != nil {
			return err
		} else if written {
			v.enter(from, records, beat, read.Now)
		}
	}
	return nil
}

// begin starts the last of the epochs, and writes them down unless the list is no longer old.
func (v *server) begin(ctx context.Context, q *queue, records []epochRecord, old string) (written bool, _ error) {
	last := records[len(records)-1]
	if err := v.callIn(ctx, q, last.ID, true); err != nil {
		return false, err
	}
	text, _ := json.Marshal(records) // it fails on no such value
	write := &driver.Swap{
		Keys: []string{v.epochsKey}, Values: []string{old},
		Writes: []driver.Write{{Value: text, Expires: last.Start + epochsLife.Microseconds()}},
	}
	err := v.store.volatile.Swap(ctx, q.shard, []*driver.Swap{write})
	return err == nil && write.Values[0] == old, err
}

// callIn makes a call in an epoch that changes nothing.
func (v *server) callIn(ctx context.Context, q *queue, id string, begin bool) error {
	j := q.lookAt(heartbeatCounter, v.marker)
	newSender(q).exec(ctx, []*job{j}, &epoch{epochRecord: epochRecord{ID: id}}, begin)
	return j.err
}

// enter makes the last of the epochs the present one, if that is still last. beat is what the server had at now.
func (v *server) enter(last *epoch, records []epochRecord, beat heartbeat, now int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	next := &epoch{epochRecord: records[len(records)-1], server: v}
	if last != v.epoch.Load() {
		return
	}
	if last == nil && next.Empty { // It may have just joined a cluster, and then it has not lost the keys that move to it.
		next.Survived = unknown
	}
	if last != nil {
		// Nothing has changed if a call has only reached another server. After a
		// flush, a new replica may have written its own epoch down before this one could.
		if last.ID == next.ID || last.flushed && next.Start <= last.Start {
			return
		}
		own := slices.IndexFunc(records, func(r epochRecord) bool { return r.ID == last.ID })
		for i, missed := range records {
			if own >= 0 && i > own || own < 0 && missed.Start >= last.Start {
				next.Survived = min(next.Survived, missed.Survived)
			}
		}
		if next.Survived < v.beat.last && v.beat.isLive(now) {
			v.store.reportLoss(next)
		}
	}
	v.beat, v.sentAt, v.nextID = beat, time.Time{}, rand.Text()
	v.ahead.Store(now - time.Now().UnixMicro())
	v.advance(next)
}

// advance makes next the present epoch. The caller holds the lock.
func (v *server) advance(next *epoch) {
	if last := v.epoch.Load(); last != nil {
		last.next.Store(next)
		v.store.changed.Store(true)
		defer v.store.spawn(func() { v.restoreCleared(next) })
	}
	v.epoch.Store(next)
}

// reportLoss warns, once for each epoch, that the server has lost data.
func (s *Store) reportLoss(e *epoch) {
	if !e.reported.Swap(true) {
		s.metrics.losses.Add(1)
		s.logger().Warn("sluice: the store has lost data, so this replica is restoring the usage, bans and overrides that it knew")
	}
}
