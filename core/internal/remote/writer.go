package remote

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	// retryWriteBack is the pause while all that is left is out of reach.
	retryWriteBack = time.Second
	// retryAtClose is that pause during Close, which has little time.
	retryAtClose = 50 * time.Millisecond
)

// A Watcher is the limiters' side of a store's background work. It is safe for concurrent use.
type Watcher interface {
	// Undone says that the store has sent refunds of its own, for a batch that it
	// had to split or whose caller had left. results and err are as from Apply.
	Undone(refunds []store.Op, results []strategy.Decision, err error)
	// WriteBack applies what the store has missed, as far as the store reaches
	// its servers, and reports whether any is left.
	WriteBack(ctx context.Context) (left bool)
	// Closing gives back the quota that has been drawn ahead, before the last WriteBack.
	Closing()
	// Unwritten describes what is still to be written back.
	Unwritten() Unwritten
	// Logger returns the logger for the store's warnings.
	Logger() *slog.Logger
}

// Unwritten is what a [Watcher] has decided and the store is not known to have.
type Unwritten struct {
	Keys int   // The number of keys that the rest concerns, counting a key once for each rule.
	Cost int64 // The sum of the charges.
	Bans int   // The number of bans and pauses.
	// Others is the number of refunds, resets and changes to slots.
	Others int
	// InDoubt is the running total that [store.Stats] has.
	InDoubt uint64
}

// A writer gives the watcher a goroutine for as long as it has something to write back.
type writer struct {
	watcher atomic.Pointer[Watcher]
	nudge   chan struct{} // cuts a pause short
	turn    chan struct{} // full during a WriteBack
	wakes   atomic.Int64  // not 0 while the goroutine runs

	closeWait time.Duration // how long Close tries to write back
}

// Watch makes w the store's watcher, unless it has one, and returns the one
// that it has. All the limiters on a store share that.
func (s *Store) Watch(w Watcher) Watcher {
	if s.writer.watcher.CompareAndSwap(nil, &w) && s.Warning != "" {
		w.Logger().Warn(s.Warning)
	}
	return *s.writer.watcher.Load()
}

// Wake has the store call its watcher's WriteBack, soon and until nothing is left.
func (s *Store) Wake() {
	if s.writer.wakes.Add(1) == 1 {
		s.spawn(s.keepWritingBack)
	} else if s.metrics.down.Load() == 0 {
		s.writer.hurry()
	}
}

func (w *writer) hurry() {
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

func (w *writer) writeBack(ctx context.Context) (left bool) {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return true
	}
	watcher := w.watcher.Load()
	return watcher != nil && (*watcher).WriteBack(ctx)
}

func (s *Store) keepWritingBack() {
	for w := &s.writer; ; {
		wakes := w.wakes.Load()
		if !w.writeBack(s.ctx) && w.wakes.CompareAndSwap(wakes, 0) {
			return
		}
		select {
		case <-s.ctx.Done():
			return
		case <-w.nudge:
		case <-time.After(retryWriteBack):
		}
	}
}

// writeBackAtClose writes back until nothing is left or closeWait has passed, and returns
// an error that says what is lost. It also tries the servers that count as down, because
// one that is slow, or has only just come back, can still take the backlog.
func (s *Store) writeBackAtClose() error {
	watcher := s.writer.watcher.Load()
	if watcher == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.writer.closeWait)
	defer cancel()
	doubtedBefore := (*watcher).Unwritten().InDoubt
	(*watcher).Closing()
	for ctx.Err() == nil {
		for q := range s.eachQueue {
			q.tryAgain()
		}
		if !s.writer.writeBack(ctx) {
			break
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryAtClose):
		}
	}
	lost := (*watcher).Unwritten()
	lost.InDoubt -= doubtedBefore
	return s.lossError(lost)
}

// lossError describes what Close has failed to write back. It returns nil if that is nothing.
func (s *Store) lossError(lost Unwritten) error {
	var unsent, inDoubt error
	if lost.Keys > 0 {
		unsent = s.errorf("%s did not confirm the write-back within %v, so this is lost: "+
			"keys: %d, cost charged: %d, bans: %d, refunds, resets and slots: %d", s.Server, s.writer.closeWait, lost.Keys, lost.Cost, lost.Bans, lost.Others)
	}
	if lost.InDoubt > 0 {
		inDoubt = s.errorf("calls got no answer during Close, so %s may lack their charges, refunds or resets: %d", s.Server, lost.InDoubt)
	}
	return errors.Join(unsent, inDoubt)
}

// SetCloseWait sets how long Close tries to write back. It is for tests.
func (s *Store) SetCloseWait(d time.Duration) { s.writer.closeWait = d }
