// Package driver is the contract of a server that keeps counters for many processes.
// A driver only carries calls to its server. Package remotestore makes a store of it, with
// a timeout, batching, a circuit breaker, write-back, leases, overrides and statistics.
//
// Use redisstore or pgstore; import this package only to write another driver, and check
// that one with storetest. The contract may still change.
package driver

import (
	"context"
	"errors"

	"github.com/sluice/sluice/core/store"
)

// A Driver applies calls on a server. It is safe for concurrent use. It may also implement
// the other interfaces in this package, and [io.Closer].
type Driver interface {
	// Key returns the name under which the server keeps a counter's state for a client.
	Key(counter string, client store.Digest) string

	// Exec applies each call atomically. For each, it calls [Call.Apply] or sets Err.
	// It heeds ctx's deadline, never sends a call twice, and keeps none.
	Exec(ctx context.Context, shard Shard, calls []*Call)
}

// A Wrapper is a driver that passes its calls on to another, which has the optional methods.
type Wrapper interface {
	Unwrap() Driver
}

// The errors that a store looks for in a driver's. See [Mark].
var (
	// ErrNotSent says that nothing of a call has run, or ever will. After any other error
	// the call is in doubt, and is not sent again.
	ErrNotSent = errors.New("the call has not run")
	// ErrForbidden says that the server does not let this client use the [Log] or the [Fleet].
	ErrForbidden = errors.New("the server forbids the call")
)

// Mark returns an error that has the text of err, and wraps both err and mark.
func Mark(err, mark error) error { return marked{err, mark} }

type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.error, m.mark} }

// A Shard names one of a driver's servers. It is "" if there is only one, or if a key's is not known.
type Shard string

// A Sharder is a driver with several servers. Each gets its own queue and circuit
// breaker, so that one that fails holds up no other.
type Sharder interface {
	// Shard returns the key's server. It does not block. The keys of one client are on one server.
	Shard(key string) Shard
}

// A Scope says which keys one call may touch together.
type Scope uint32

// The scopes, from the widest to the narrowest.
const (
	ScopeShard  Scope = iota // all that are on its shard
	ScopeClient              // those of one client
	ScopeKey                 // no two
)

// A ScopeError is the error of a call that has not run because its keys lie on several
// servers, or on another than its shard. They are sent again, in calls of that scope.
type ScopeError struct {
	Scope   Scope
	Lasting bool // no later call to the shard may be wider
}

func (ScopeError) Error() string { return "the call's keys lie on several servers" }

// A Preparer is a driver that has work to do before a shard's first call, and after an outage.
// Without it, a shard is one server, on which a call may touch any keys.
type Preparer interface {
	// Prepare connects to the shard, on which key lies, and finds out what is behind it.
	// Until it succeeds, each call has one key.
	Prepare(ctx context.Context, shard Shard, key string) (Layout, error)
}

// A Layout describes a shard.
type Layout struct {
	Scope Scope
	// Proxied says that there may be several servers behind the shard. Lost data is then not restored.
	Proxied bool
	// Isolated says that a key which moves here from another shard comes without its state, which is then restored.
	Isolated bool
	// MaxCalls, unless it is 0, is the most calls that the driver can have out at once. Requests
	// that arrive while so many are out share the next call, and do not wait for a connection apart.
	MaxCalls int
}

// A Reconnecter is a driver that can look for a server which has moved.
type Reconnecter interface {
	// Reconnect is called four times a second while a shard is failing, with attempts
	// that count from 0. It does not block.
	Reconnect(shard Shard, attempt int)
}

// An Inquirer is a driver that can tell whether a call has run after its answer was lost.
// It keeps the answer to a call under that call's Receipt, for at least ten minutes.
type Inquirer interface {
	// Inquire calls [Call.Apply] if the call has run. Otherwise it keeps the call from ever running,
	// and sets Err to one that wraps [ErrNotSent]. If nobody can tell, it sets another Err.
	// It returns an error if it got no answer, and is then called again.
	Inquire(ctx context.Context, shard Shard, call *Call) error
}
