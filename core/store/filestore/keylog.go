package filestore

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/store/driver"
)

const (
	// chunkSize is small because bbolt rewrites a few of its neighbours with each new chunk.
	chunkSize = 16 << 10
	// compactionStep is the least that a save adds to a compaction, in bytes.
	compactionStep = 4 << 20
	// longestStay is about how long a record stays in the file once it has expired.
	longestStay = int64(time.Hour / time.Microsecond)

	never = math.MaxInt64 / 2
)

// A keyLog keeps the table in the file as a log of chunks. Each save appends the keys that
// have changed. Once much of the log is out of date, a compaction appends every key, a few
// shards at each save, and then deletes the chunks from before it began. So a byte that is
// appended costs a few more at most, however many keys there are.
type keyLog struct {
	table  memory.Saved
	secret driver.Secret
	step   int64 // compactionStep, except in tests

	saved, next uint64   // the file has the chunks in [saved, next)
	keepFrom    uint64   // those before it are to be deleted
	unsaved     [][]byte // these are to follow

	whole      extent // from keepFrom on
	compacting bool
	compacted  extent // since the compaction began
	nextShard  int    // of the compaction
}

// An extent describes the log from one of its chunks on.
type extent struct {
	first   uint64
	bytes   int64
	expires int64 // when its first record does
}

func (e *extent) add(bytes int, expires int64) {
	e.bytes += int64(bytes)
	e.expires = min(e.expires, expires)
}

// load imports the file's next chunk, and reports whether it is well formed.
func (l *keyLog) load(key, chunk []byte, now int64) bool {
	if len(key) != 8 {
		return false
	}
	n := binary.BigEndian.Uint64(key)
	if l.next == 0 {
		l.saved, l.keepFrom = n, n
	}
	l.next = n + 1
	l.whole.add(len(chunk), never)
	return readKeys(chunk, l.secret, func(r memory.Record) {
		expires := r.State.Expires()
		if expires == 0 {
			expires = now
		}
		l.whole.add(0, expires)
		l.table.Import(r, now)
	})
}

// collect takes the table's changes, and a step of any compaction that is due. The
// last call completes that.
func (l *keyLog) collect(now int64, last bool) {
	add := func(r memory.Record) { l.add(r, now) }
	before := l.whole.bytes
	complete := l.table.ExportChanges(add)
	step := max(l.step, 2*(l.whole.bytes-before))

	l.table.Sweep(now, last)
	if !complete {
		l.unsaved = nil
		l.beginCompaction()
	} else if !l.compacting && (l.whole.bytes > l.table.Size(keyHead)*3/2 || now >= l.whole.expires+longestStay) {
		l.beginCompaction()
	}
	for end := l.compacted.bytes + step; l.compacting && (l.compacted.bytes < end || last || !complete); {
		l.table.ExportShard(l.nextShard, now, add)
		if l.nextShard++; l.nextShard == l.table.Shards() {
			l.compacting = false
			l.whole = l.compacted
			l.keepFrom = l.compacted.first
		}
	}
}

func (l *keyLog) beginCompaction() {
	l.compacting = true
	l.compacted = extent{first: l.next + uint64(len(l.unsaved)), expires: never}
	l.nextShard = 0
}

func (l *keyLog) add(r memory.Record, now int64) {
	n := len(l.unsaved) - 1
	if n < 0 || len(l.unsaved[n]) > chunkSize-256 || l.compacting && l.compacted.bytes == 0 {
		l.unsaved = append(l.unsaved, make([]byte, 0, chunkSize))
		n++
	}
	before := len(l.unsaved[n])
	l.unsaved[n] = appendKey(l.unsaved[n], r, l.secret, now)
	bytes, expires := len(l.unsaved[n])-before, max(r.State.Expires(), now)
	l.whole.add(bytes, expires)
	l.compacted.add(bytes, expires)
}

// isSaved reports whether the file has all that was collected.
func (l *keyLog) isSaved() bool { return len(l.unsaved) == 0 && l.keepFrom == l.saved }

func (l *keyLog) write(c *change) {
	for n := l.saved; n < min(l.keepFrom, l.next); n++ {
		c.set(keysBucket, sequenceKey(n), nil)
	}
	for i, chunk := range l.unsaved {
		if n := l.next + uint64(i); n >= l.keepFrom {
			c.set(keysBucket, sequenceKey(n), chunk)
		}
	}
}

// written notes that a write has been committed.
func (l *keyLog) written() {
	l.saved = l.keepFrom
	l.next += uint64(len(l.unsaved))
	l.unsaved = nil
}

// due returns when to collect again if nothing changes.
func (l *keyLog) due(now int64) int64 {
	if l.compacting {
		return now
	}
	return max(l.whole.expires, now+time.Minute.Microseconds())
}
