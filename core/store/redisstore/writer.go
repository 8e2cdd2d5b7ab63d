package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
)

// retryWriteBack is the pause while all that is left is out of reach.
const retryWriteBack = time.Second

// A writer gives the watcher a goroutine for as long as it has something to write back.
type writer struct {
	watcher atomic.Pointer[store.Watcher]
	nudge   chan struct{} // cuts a pause short
	turn    chan struct{} // full during a WriteBack
	wakes   atomic.Int64  // not 0 while the goroutine runs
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

// writeBackAtClose also tries the servers that no probe has yet found to be back.
func (s *Store) writeBackAtClose() {
	if w := s.writer.watcher.Load(); w != nil && s.ctx.Err() == nil {
		(*w).Closing()
	}
	if s.ctx.Err() != nil || s.writer.wakes.Load() == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, closeWait)
	defer cancel()
	s.router.each((*lane).tryAgain)
	s.writer.writeBack(ctx)
}
