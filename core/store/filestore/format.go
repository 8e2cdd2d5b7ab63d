package filestore

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// formatVersion is that of the layout in this file. Every later release must open it.
//
// The file is a bbolt database with these buckets. Numbers are little-endian unless
// they are keys.
//
//	sluice     "format": the version, in decimal; "header": a header
//	keys       a big-endian sequence number: a chunk of key records
//	overrides  a hash of the topic and the key: an override in force
//	recent     a big-endian sequence number: a change of an override
//
// The chunks are a log, in which a key's last record is the one that holds.
const formatVersion = 1

const (
	mainBucket      = "sluice"
	keysBucket      = "keys"
	overridesBucket = "overrides"
	recentBucket    = "recent"

	formatKey = "format"
	headerKey = "header"
)

var dataBuckets = []string{keysBucket, overridesBucket, recentBucket}

// A header is written with each save, and followed by its checksum.
type header struct {
	Seed    [16]byte     // of the digests
	Check   store.Digest // the seed, encrypted with the Secret
	SavedAt int64        // on the store's clock, in microseconds
	// Sum is the total of the checksums of the entries in the data buckets. bbolt has no
	// checksums, and a total also shows that an entry is missing.
	Sum uint64
}

func (h *header) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, h) // It fails only on a type of no fixed size.
	return binary.LittleEndian.AppendUint64(b, checksum(mainBucket, nil, b))
}

func (h *header) decode(b []byte) (ok bool) {
	_, err := binary.Decode(b, binary.LittleEndian, h)
	return err == nil && string(h.encode()) == string(b)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(bucket string, key, value []byte) uint64 {
	sum := crc32.Checksum([]byte(bucket), castagnoli)
	return 1<<32 | uint64(crc32.Update(crc32.Update(sum, castagnoli, key), castagnoli, value))
}

func sequenceKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// keyHead is the size of what precedes the state in a key record: the key and its counter's
// hash, which are encrypted together (16), its share (2), and the length of the state (4).
const keyHead = 22

// appendKey adds r to a chunk. A key that has expired or gone has no state.
func appendKey(chunk []byte, r memory.Record, secret driver.Secret, now int64) []byte {
	var id store.Digest
	binary.LittleEndian.PutUint64(id[:], r.Key)
	binary.LittleEndian.PutUint64(id[8:], r.Counter)
	id = secret.Encrypt(id)
	chunk = binary.LittleEndian.AppendUint16(append(chunk, id[:]...), r.Share)
	chunk = append(chunk, 0, 0, 0, 0)
	if start := len(chunk); r.State.Expires() > now {
		chunk = r.State.Encode(chunk, anyRate)
		binary.LittleEndian.PutUint32(chunk[start-4:], uint32(len(chunk)-start))
	}
	return chunk
}

// anyRate is the kind that states are encoded as. Only slots have another encoding.
var anyRate = strategy.SlidingWindow

// readKeys calls read with each record in a chunk, and reports whether the chunk is well formed.
func readKeys(chunk []byte, secret driver.Secret, read func(memory.Record)) (ok bool) {
	var state strategy.State
	id, text := new(store.Digest), string(chunk)
	for at := 0; at < len(chunk); {
		head := chunk[at:]
		if len(head) < keyHead {
			return false
		}
		size := binary.LittleEndian.Uint32(head[18:])
		if uint64(size) > uint64(len(head)-keyHead) {
			return false
		}
		at += keyHead + int(size)
		state.Decode(text[at-int(size):at], anyRate)
		*id = secret.Decrypt(store.Digest(head))
		read(memory.Record{
			Key: binary.LittleEndian.Uint64(id[:]), Counter: binary.LittleEndian.Uint64(id[8:]),
			Share: binary.LittleEndian.Uint16(head[16:]), State: &state,
		})
	}
	return true
}

// An overrideHead is followed by the override's topic and its text.
type overrideHead struct {
	Key       store.Digest // encrypted
	At        int64        // in microseconds
	Life      time.Duration
	Remove    bool
	TopicSize uint32
}

// overrideKey returns the key under which r replaces any record with its Topic and Key.
func overrideKey(r *driver.Record, secret driver.Secret) [16]byte {
	key := secret.Encrypt(r.Key)
	sum := sha256.Sum256(append(key[:], r.Topic...))
	return [16]byte(sum[:])
}

func encodeOverride(r *driver.Record, secret driver.Secret) []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, overrideHead{secret.Encrypt(r.Key), r.At.UnixMicro(), r.Life, r.Remove, uint32(len(r.Topic))})
	return append(append(b, r.Topic...), r.Text...)
}

func decodeOverride(b []byte, secret driver.Secret) (_ driver.Record, ok bool) {
	var head overrideHead
	n, err := binary.Decode(b, binary.LittleEndian, &head)
	if err != nil || uint64(head.TopicSize) > uint64(len(b)-n) {
		return driver.Record{}, false
	}
	rest := string(b[n:])
	return driver.Record{
		Topic: rest[:head.TopicSize], Key: secret.Decrypt(head.Key), Text: rest[head.TopicSize:],
		Life: head.Life, Remove: head.Remove, At: time.UnixMicro(head.At),
	}, true
}
