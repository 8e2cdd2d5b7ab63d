package driver

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/store"
)

// A Log is a driver that also keeps operators' overrides: the records that are in force,
// and a log of the latest changes to them. Each process keeps a copy, and polls for changes.
type Log interface {
	// LogKey returns a key on the shard that has the log.
	LogKey() string
	// ReadLog returns the records that follow a version, oldest first. It is called a few
	// times a second, so it should cost little if there are none.
	ReadLog(ctx context.Context, after Version) (Page, error)
	// ReadLast returns the last n records of the log, oldest first.
	ReadLast(ctx context.Context, n int) (Page, error)
	// ReadInForce returns some of the records in force. The first cursor is "", and the page has the next.
	ReadInForce(ctx context.Context, cursor string) (Page, error)
	// Append adds records to the log, each in place of any with its Topic and Key, and then
	// answers as ReadLog does. Records that have an At already are being restored, which happens
	// only on a [Volatile] driver. Append adds those only if the log is still at the version after.
	Append(ctx context.Context, after Version, records []Record) (Page, error)
}

// A Version names a point in a log. It is "" for an empty one.
type Version string

// A Page is a part of a log.
type Page struct {
	Records []Record
	Now     time.Time // the server's; it may be zero if there are no records
	Version Version   // the latest
	// Gap says that the log does not go on from the version that was asked for, as it
	// has been trimmed or lost. The page then has no records.
	Gap bool
	// Cursor is "" on the last page of the records in force.
	Cursor string
}

// A Record is a text about a topic and a client.
type Record struct {
	Topic  string
	Key    store.Digest // or zero
	Text   string
	Life   time.Duration // from At; 0 if it has no end
	Remove bool          // it only takes the place of another, and is never in force
	At     time.Time     // set by the server
}
