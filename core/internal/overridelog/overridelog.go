// Package overridelog is the contract between a store that keeps operators' overrides
// and the limiters that read them.
package overridelog

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// A Log keeps records for every process that shares a store.
type Log interface {
	// Subscribe makes s the log's subscriber, unless it has one, and returns the one
	// that it has. All the limiters on a store share that.
	Subscribe(s Subscriber) Subscriber
	// Append puts a record in place of any with its Topic and Key. The subscriber has it on return.
	Append(ctx context.Context, r driver.Record) error
	// Sync returns once the subscriber has all that was appended before the call.
	Sync(ctx context.Context) error
	// Refresh is for each request. If the subscriber may be a second behind, it waits a
	// little for that to catch up, and returns for how long.
	Refresh(ctx context.Context) time.Duration
	// Recent returns the last [RecentRecords] that were appended, removals too, oldest first.
	Recent(ctx context.Context) ([]driver.Record, error)
	// Now returns the time on the clock that the subscriber's records are dated by.
	Now() time.Time
}

// RecentRecords is how many records [Log.Recent] returns at most.
const RecentRecords = 100

// A Subscriber keeps a copy of a log. Its methods are called one at a time.
type Subscriber interface {
	// Read takes in records, oldest first. If whole is set, there are no others.
	Read(records []driver.Record, whole bool)
	// Forbidden says that the store does not let this process read the records.
	Forbidden(err error)
}

// A Handle gives the store that embeds it a log, and adds nothing to its API.
type Handle struct{ log Log }

// NewHandle returns the handle of log.
func NewHandle(log Log) Handle { return Handle{log} }

func (h Handle) overrideLog() Log { return h.log }

// Of returns the log of s, or nil if it has none.
func Of(s store.Store) Log {
	if h, ok := s.(interface{ overrideLog() Log }); ok {
		return h.overrideLog()
	}
	return nil
}
