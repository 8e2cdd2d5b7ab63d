package remote

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// Calls carry a heartbeat now and then, as a few more operations. After a restart or a
// failover, the last one that the server has says how much has survived. A heartbeat
// also tells every replica of the keys that were last reset or unbanned, so that none restores them.

const (
	heartbeatEvery = 400 * time.Millisecond
	markerLife     = int64(40 * 24 * time.Hour / time.Microsecond)

	maxCleared      = 256    // that a server lists
	maxKnownCleared = 16_384 // that a replica remembers
)

var (
	// The window of this counter opens with the server's data, and each heartbeat extends its ban.
	heartbeatCounter = store.NewCounter("", "heartbeat", markerLimit(strategy.FixedWindow))
	// Each slot of this counter is named for a key that has been cleared, and was taken at that time.
	clearedCounter = store.NewCounter("", "cleared", markerLimit(strategy.Concurrency))
)

func markerLimit(kind strategy.Kind) strategy.Limit {
	return strategy.Limit{Kind: kind, N: strategy.MaxCount, Capacity: strategy.MaxCount, Window: markerLife}
}

// A heartbeat is the state of that counter, on the server's clock. It is zero if there is none.
type heartbeat struct {
	window int64 // the end of its window, which only a loss changes before that time
	last   int64
}

func decodeHeartbeat(value string) heartbeat {
	var s strategy.State
	if s.Decode(value, strategy.FixedWindow); len(s.Log) == 0 || s.Ban.End == 0 {
		return heartbeat{}
	}
	return heartbeat{s.Log[0].End, s.Ban.End - markerLife}
}

func (h heartbeat) isLive(now int64) bool { return h.window > now }

func isClear(op *store.Op) bool { return op.Verb == strategy.Reset || op.Verb == strategy.Unban }

// clearedID names a Reset or an Unban of a key in every process.
func clearedID(key string, verb strategy.Verb) int64 {
	sum := sha256.Sum256(append([]byte(key), byte(verb)))
	return int64(binary.LittleEndian.Uint64(sum[:]) >> 12)
}

// nextHeartbeat returns the heartbeat that goes with the jobs, or nil if none is due, and what the
// server is known to have before it. A job that clears a key always has one, so that the two survive together.
func (v *server) nextHeartbeat(q *queue, jobs []*job, now time.Time) (_ *job, known heartbeat) {
	due, cleared := false, []int64(nil)
	for _, j := range jobs {
		due = due || j.needsHeartbeat
		// A key whose usage is set must not be listed, or other replicas would restore it as empty.
		// A rule that resets on success does so too often to be listed. It lifts no ban, as an operator does.
		listed := slices.ContainsFunc(j.ops, func(op store.Op) bool { return op.Verb == strategy.Unban })
		for i := range j.ops {
			if !isClear(&j.ops[i]) {
				continue
			}
			due = true
			v.store.idle.start(v.store)
			if listed {
				cleared = append(cleared, clearedID(j.keys[i], j.ops[i].Verb))
			}
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !due && now.Sub(v.sentAt) < heartbeatEvery {
		return nil, v.beat
	}
	v.sentAt = now
	beat := v.store.newJob(q, min(q.scope(), driver.ScopeClient), &store.Op{Key: v.marker})
	add := func(counter *store.Counter, op strategy.Op) {
		beat.add(&store.Op{Op: op, Counter: counter, Key: v.marker, Soft: true}, v.key(counter.Name()), 0)
	}
	add(heartbeatCounter, strategy.Op{Verb: strategy.Charge, Cost: 1})
	add(heartbeatCounter, strategy.Op{Verb: strategy.Ban, Span: markerLife})
	add(clearedCounter, strategy.Op{Verb: strategy.Check})
	for _, old := range v.listed[:min(max(len(v.listed)+len(cleared)-maxCleared, 0), len(v.listed))] {
		add(clearedCounter, strategy.Op{Verb: strategy.Refund, Receipt: old.Count})
	}
	for _, id := range cleared {
		add(clearedCounter, strategy.Op{Verb: strategy.Charge, Cost: 1, Receipt: id})
	}
	return beat, v.beat
}

// hear takes in the answer to a heartbeat that was sent in e, when the server was known to have known.
// If the server has lost data unnoticed, it returns the last heartbeat that has survived, and otherwise unknown.
func (v *server) hear(x *sender, beat *job, e *epoch, known heartbeat) (survived int64, flushed bool) {
	had, now := decodeHeartbeat(x.valueBefore(beat, 0)), beat.results[0].Now
	var list strategy.State
	list.Decode(x.valueBefore(beat, 2), strategy.Concurrency)

	v.mu.Lock()
	defer v.mu.Unlock()
	if v.epoch.Load() != e {
		return unknown, false
	}
	// A restart ends the epoch, so if that goes on and the window is gone, somebody has deleted it.
	if flushed = known.isLive(now) && had.window != known.window; flushed {
		v.store.logger().Warn("sluice: the store has been flushed, so its usage, bans and overrides start afresh")
		first := now + beat.results[0].Reset - markerLife
		v.advance(&epoch{epochRecord: epochRecord{ID: e.ID, Start: now, Survived: first}, server: v, flushed: true})
	} else if known.isLive(now) && had.last < known.last {
		return had.last, false
	}
	v.beat = heartbeat{now + beat.results[0].Reset, max(had.last, now)}
	v.ahead.Store(now - time.Now().UnixMicro())
	v.learnCleared(list.Log)
	return unknown, flushed
}

// learnCleared takes in the server's list. The caller holds the lock.
func (v *server) learnCleared(list []strategy.Entry) {
	if v.listed = list; len(v.cleared) > maxKnownCleared {
		times := slices.Sorted(maps.Values(v.cleared))
		maps.DeleteFunc(v.cleared, func(_, at int64) bool { return at <= times[len(times)/2] })
	}
	for _, slot := range list {
		v.cleared[slot.Count] = slot.End - markerLife
	}
}

// clearedAt returns when some replica is known to have done the verb to key, or 0.
func (v *server) clearedAt(key string, verb strategy.Verb) int64 {
	id := clearedID(key, verb)
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.cleared[id]
}
