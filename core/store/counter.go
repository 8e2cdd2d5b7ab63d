package store

import (
	"crypto/sha256"
	"encoding/binary"
	"net/url"
	"strconv"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

// A Counter is a limit together with the name under which its keys are kept.
// It does not change once made.
type Counter struct {
	Limit strategy.Limit
	// InFlight says that the counter only tracks requests that have not ended. It
	// means nothing once every process that has charged it is gone.
	InFlight bool

	name string
	hash uint64
}

// NewCounter returns the counter of a rule's limit. A rule that needs several
// counters for one limit tells them apart by role, a word; otherwise it is "".
func NewCounter(rule, role string, limit strategy.Limit) *Counter {
	name := url.QueryEscape(rule) + ":" + limit.Kind.Code()
	if limit.Kind != strategy.Concurrency {
		name += ":" + (time.Duration(limit.Window) * time.Microsecond).String()
	}
	if limit.Kind == strategy.Calendar {
		name += ":" + url.QueryEscape(limit.Zone.String())
	}
	if limit.StartDay > 1 {
		name += ":day" + strconv.Itoa(limit.StartDay)
	}
	if role != "" {
		name += ":" + role
	}
	sum := sha256.Sum256([]byte(name))
	return &Counter{Limit: limit, InFlight: limit.Kind == strategy.Concurrency, name: name, hash: binary.LittleEndian.Uint64(sum[:])}
}

// Name identifies the counter across processes and releases. It holds the
// rule, the strategy and the window, so that a change of either starts afresh,
// and not the count, so that a change of that applies at once. It has no
// spaces, braces or glob characters. Its form is part of the stored format:
//
//	RULE:STRATEGY[:WINDOW][:ZONE][:DAY][:ROLE]
//
// STRATEGY is [strategy.Kind.Code], and DAY is "day17" for a month that starts
// on the 17th. ROLE is "download" or "upload" for bandwidth, "kept" for the
// failures that earn a ban, "inflight" for costs that may yet be refunded, or
// "warned0.8" for the record of that threshold's warning.
func (c *Counter) Name() string { return c.name }

// Hash returns a hash of Name that is the same in every process and release.
func (c *Counter) Hash() uint64 { return c.hash }
