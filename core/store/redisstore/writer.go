package redisstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
)

const (
	// retryWriteBack is the pause while all that is left is out of reach.
	retryWriteBack = time.Second
	// retryAtClose is that pause during Close, which has little time.
	retryAtClose = 50 * time.Millisecond
)

// A writer gives the watcher a goroutine for as long as it has something to write back.
type writer struct {
	watcher atomic.Pointer[store.Watcher]
	nudge   chan struct{} // cuts a pause short
	turn    chan struct{} // full during a WriteBack
	wakes   atomic.Int64  // not 0 while the goroutine runs

	closeWait time.Duration // how long Close tries to write back
}

// Watch implements [store.Remote]. A limiter calls it; a service need not.
func (s *Store) Watch(w store.Watcher) store.Watcher {
	s.writer.watcher.CompareAndSwap(nil, &w)
	return *s.writer.watcher.Load()
}

// Wake implements [store.Remote]. A limiter calls it; a service need not.
func (s *Store) Wake() {
	if s.writer.wakes.Add(1) == 1 {
		s.spawn(s.keepWritingBack)
	} else if s.meter.down.Load() == 0 {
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
	if watcher == nil || s.ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.writer.closeWait)
	defer cancel()
	doubtedBefore := (*watcher).Unwritten().InDoubt
	(*watcher).Closing()
	for ctx.Err() == nil {
		s.router.each((*lane).tryAgain)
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
	return lossError(lost, s.writer.closeWait)
}

// lossError describes what Close has failed to write back. It returns nil if that is nothing.
func lossError(lost store.Unwritten, waited time.Duration) error {
	var unsent, inDoubt error
	if lost.Keys > 0 {
		unsent = fmt.Errorf("redisstore: Redis did not confirm the write-back within %v, so this is lost: "+
			"keys: %d, cost charged: %d, bans: %d, refunds, resets and slots: %d", waited, lost.Keys, lost.Cost, lost.Bans, lost.Others)
	}
	if lost.InDoubt > 0 {
		inDoubt = fmt.Errorf("redisstore: calls got no answer during Close, so Redis may lack their charges, refunds or resets: %d", lost.InDoubt)
	}
	return errors.Join(unsent, inDoubt)
}
