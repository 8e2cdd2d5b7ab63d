package driver

import (
	"context"
	"time"
)

// A Fleet is a driver that also keeps a summary of each replica, so that any
// replica's admin page can show them all. A replica's ID is a short run of letters and digits.
type Fleet interface {
	// FleetKey returns a key on the shard that has the summaries.
	FleetKey() string
	// PutSummary puts data in place of the replica's summary, until life has passed.
	// A life of 0 removes the summary.
	PutSummary(ctx context.Context, replica string, data []byte, life time.Duration) error
	// ListSummaries returns when each replica's summary expires, for at most limit of those
	// that have not, and the server's time.
	ListSummaries(ctx context.Context, limit int) (expires map[string]time.Time, now time.Time, _ error)
	// ReadSummaries returns the summaries of those replicas that have one, in any order.
	ReadSummaries(ctx context.Context, replicas []string) ([]Summary, error)
}

// A Summary is what a replica has last put. Its times are the server's.
type Summary struct {
	Replica     string
	Data        []byte
	At, Expires time.Time
}
