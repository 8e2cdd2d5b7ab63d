package remote

import (
	"encoding/binary"

	"github.com/sluice/sluice/core/store"
)

// An ID is one key of one counter, within this process.
type ID struct {
	Counter uint64
	Key     store.Digest
}

// IDOf returns what op operates on.
func IDOf(op *store.Op) ID { return ID{op.Counter.Hash(), op.Key} }

// Hash returns a hash of the ID.
func (i ID) Hash() uint64 { return i.Counter ^ binary.LittleEndian.Uint64(i.Key[:]) }
