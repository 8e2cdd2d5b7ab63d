package store

// A Reporter is a store that can describe itself.
type Reporter interface {
	Stats() Stats
}

// Stats is a store's state and its totals since it was made. A store leaves
// zero what does not apply to it.
type Stats struct {
	Keys      int64  // in memory, with expired ones not yet dropped
	Bytes     int64  // of memory
	Evictions uint64 // live keys dropped for want of memory

	Degraded  bool      // a server is out of reach
	Errors    uint64    // batches that got no answer, or only part of one
	Losses    uint64    // restarts and failovers in which a server has lost data
	Latency   Histogram // seconds for each call to a server
	BatchSize Histogram // requests in each call to a server

	// A limiter fills in the rest. One entry is a ban, a slot, or a key's
	// charges or refunds in one window.
	Backlog int64  // entries that wait to be written back
	Dropped uint64 // entries given up because the backlog was full
	InDoubt uint64 // entries given up because their call may have run
}

// A Histogram counts observations by size.
type Histogram struct {
	Count   uint64
	Sum     float64
	Buckets map[float64]uint64 // how many were at most the key
}
