// Package diag writes log lines whose number stays small under any traffic: samples, and warnings that
// are given once.
package diag

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync/atomic"
)

// A Log is where lines go. The zero Log follows [slog.Default].
type Log struct{ To *slog.Logger }

// Logger returns the logger to write to now.
func (l Log) Logger() *slog.Logger { return cmp.Or(l.To, slog.Default()) }

// A Once lets one event through. The zero value is ready, and safe for concurrent use.
type Once struct{ done atomic.Bool }

// First reports whether this is the first call.
func (o *Once) First() bool { return !o.done.Load() && !o.done.Swap(true) }

// Clip shortens a client's text for a log line.
func Clip(text string) string { return fmt.Sprintf("%.128s", text) }
