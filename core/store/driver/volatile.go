package driver

import (
	"context"
	"errors"
)

// A Volatile driver's servers can lose writes that they have confirmed, in a restart or a
// failover. The store then puts back what its process last saw.
//
// To learn of such a change before it decides anything, the store names an epoch in each
// call. A server remembers the epochs that have begun on it, in a place that a restart loses,
// a standby does not get, and a command that deletes all data leaves alone. Exec fails a
// call with [ErrUnknownEpoch] unless its Epoch is "", has begun, or the call has Begin set.
type Volatile interface {
	// Swap does each swap atomically.
	Swap(ctx context.Context, shard Shard, swaps []*Swap) error
}

// ErrUnknownEpoch is the error of a call that has not run because its epoch has not begun on the server.
var ErrUnknownEpoch = errors.New("the server has restarted, or another has taken over")

// A Swap reads keys of one client, and writes them if they have the values that it expects.
type Swap struct {
	Keys []string
	// Values has the value that each key is expected to have, or "" for none. The driver
	// replaces it with what the keys did have.
	Values []string
	// Writes has a write for each key, or is empty to read only.
	Writes []Write

	Now int64 // set by the driver to the server's time, in microseconds since the Unix epoch
}

// A Write is a key's new value.
type Write struct {
	Value   []byte
	Expires int64 // on the server's clock; if that has passed, the key is deleted
}
