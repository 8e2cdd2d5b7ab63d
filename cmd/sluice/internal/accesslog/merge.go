package accesslog

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Reordering is how far out of order a log's lines may be.
type Reordering struct {
	// Span is how much older than earlier ones a line may be.
	Span time.Duration
	// MaxBytes caps the requests that are held, and so may shorten the span. 0 is no cap.
	MaxBytes int64
}

// Merge calls visit with the requests of all the logs, in order of time. The
// logs may overlap and come in any order. A line that is further out of order
// than allowed is put in order if it can be, and is otherwise skipped as [Late].
//
// It returns the shortest span that memory left it. visit must not keep its pointer.
func Merge(logs []*Log, allowed Reordering, visit func(*Entry)) (span time.Duration, _ error) {
	logs = slices.DeleteFunc(slices.Clone(logs), (*Log).Empty)
	slices.SortStableFunc(logs, func(a, b *Log) int {
		return cmp.Or(cmp.Compare(a.block[0].time, b.block[0].time), cmp.Compare(a.Name, b.Name))
	})
	held := seconds{visit: visit}
	for span = allowed.Span; ; {
		// The log that is furthest behind decides what can no longer be overtaken.
		next := -1
		for i, l := range logs {
			if len(l.block) > 0 && (next < 0 || l.reached < logs[next].reached) {
				next = i
			}
		}
		if next < 0 {
			held.releaseBefore(math.MaxInt64)
			return span, nil
		}
		l := logs[next]
		held.releaseBefore((l.reached - allowed.Span.Microseconds()) / 1e6)
		for allowed.MaxBytes > 0 && held.bytes > allowed.MaxBytes {
			span = min(span, time.Duration(max(l.reached/1e6-held.all[0].unix-1, 0))*time.Second)
			held.releaseFirst()
		}
		for _, w := range l.block {
			if !held.add(w.time, next, l.data[w.start:w.end]) {
				l.skips.add(l.Name, w.line, Late, nil)
			}
		}
		l.advance()
		if err := l.readBlock(); err != nil {
			return span, err
		}
	}
}
