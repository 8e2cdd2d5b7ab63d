package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/overridelog"
	"github.com/sluice/sluice/core/store/driver"
)

const (
	// A request starts a poll in the background if the last one is this old.
	pollEvery = 400 * time.Millisecond
	// staleAfter is the age of the last poll at which a request waits for the next.
	staleAfter = 800 * time.Millisecond
)

// A log keeps its subscriber in step with a driver's log. It polls only when there are requests.
type log struct {
	store  *Store
	driver driver.Log

	start      time.Time
	polled     atomic.Int64 // when the last poll ended, since start
	hasRemoved atomic.Bool  // this process has appended a removal

	turn    chan struct{}  // full during a call; it guards the next three
	version driver.Version // that the subscriber has
	heard   time.Time      // when the server last answered
	known   knownRecords

	mu         sync.Mutex
	subscriber overridelog.Subscriber
	polling    chan struct{} // closed when the poll that is out ends; or nil
	began      time.Time     // of that poll
}

func newLog(s *Store, d driver.Log) *log {
	return &log{store: s, driver: d, start: time.Now(), turn: make(chan struct{}, 1)}
}

// Log returns the store's log of overrides, or nil if its driver keeps none.
func (s *Store) Log() overridelog.Log {
	if s.log == nil {
		return nil
	}
	return s.log
}

func (l *log) queue() *queue { return l.store.queueOf(l.driver.LogKey()) }

// Subscribe implements [overridelog.Log].
func (l *log) Subscribe(s overridelog.Subscriber) overridelog.Subscriber {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.subscriber == nil {
		l.subscriber = s
		l.polled.Store(int64(-staleAfter))
		l.startPoll()
	}
	return l.subscriber
}

// Now implements [overridelog.Log].
func (*log) Now() time.Time { return time.Now() }

// Refresh implements [overridelog.Log]. It takes at most half of the Timeout.
func (l *log) Refresh(ctx context.Context) time.Duration {
	now := time.Since(l.start)
	age := now - time.Duration(l.polled.Load())
	if age < pollEvery {
		return 0
	}
	l.mu.Lock()
	l.startPoll()
	done, until := l.polling, l.began.Add(l.store.Timeout/2)
	l.mu.Unlock()
	if age < staleAfter || done == nil || time.Until(until) <= 0 || l.queue().isDown() {
		return 0
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(time.Until(until)):
	}
	return time.Since(l.start) - now
}

// pollIfRemoved starts a poll if this process may be the only one to know of a removal.
func (l *log) pollIfRemoved() {
	if l.hasRemoved.Load() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.startPoll()
	}
}

// startPoll starts a poll unless one is out. The caller holds the lock.
func (l *log) startPoll() {
	if l.polling == nil && l.store.spawn(l.poll) {
		l.polling, l.began = make(chan struct{}), time.Now()
	}
}

func (l *log) poll() {
	_ = l.inTurn(l.store.ctx, l.catchUp) // the subscriber keeps what it has, and requests report an outage
	l.mu.Lock()
	defer l.mu.Unlock()
	l.polled.Store(int64(time.Since(l.start)))
	close(l.polling)
	l.polling = nil
}

// inTurn calls f once no other call is out, unless ctx ends first.
func (l *log) inTurn(ctx context.Context, f func() error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// operate calls f in its turn for an operator, who waits no longer than a call may take.
func (l *log) operate(ctx context.Context, f func() error) error {
	s := l.store
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := l.queue().downFor(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, CallTimeout(s.Timeout), s.errTimeout)
	defer cancel()
	done := make(chan error, 1)
	if !s.spawn(func() { done <- l.inTurn(ctx, f) }) {
		return s.errClosed
	}
	select {
	case err := <-done:
		if err != nil {
			return s.named(err)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Sync implements [overridelog.Log].
func (l *log) Sync(ctx context.Context) error { return l.operate(ctx, l.catchUp) }

// Append implements [overridelog.Log].
func (l *log) Append(waiting context.Context, r driver.Record) error {
	deadline := time.Now().Add(CallTimeout(l.store.Timeout))
	return l.operate(waiting, func() error {
		// A frozen server would append after the error. So a read goes first, to show that it answers.
		if time.Since(l.heard) > time.Millisecond {
			if err := l.catchUp(); err != nil {
				return err
			}
		}
		if waiting.Err() != nil || time.Now().After(deadline) {
			return context.DeadlineExceeded // its caller has been told that it failed
		}
		if r.Remove && l.store.volatile != nil {
			l.hasRemoved.Store(true)
			l.store.idle.start(l.store)
		}
		return l.follow(func(ctx context.Context) (driver.Page, error) {
			return l.driver.Append(ctx, l.version, []driver.Record{r})
		})
	})
}

// Recent implements [overridelog.Log].
func (l *log) Recent(ctx context.Context) ([]driver.Record, error) {
	var page driver.Page
	err := l.operate(ctx, func() (err error) {
		page, err = l.readLast(overridelog.RecentRecords)
		return err
	})
	if err != nil {
		return nil, err
	}
	return onLocalClock(&page), nil
}

// call makes one round trip.
func (l *log) call(f func(context.Context) (driver.Page, error)) (driver.Page, error) {
	ctx, cancel := l.store.callContext()
	defer cancel()
	page, err := f(ctx)
	if err != nil && !errors.Is(err, driver.ErrForbidden) {
		l.queue().checkIfIdle() // Otherwise only a request for one of its keys would find a promoted standby.
	}
	return page, err
}

func (l *log) readLast(n int) (driver.Page, error) {
	return l.call(func(ctx context.Context) (driver.Page, error) { return l.driver.ReadLast(ctx, n) })
}

// catchUp gives the subscriber what has been appended since its version.
func (l *log) catchUp() error {
	err := l.follow(func(ctx context.Context) (driver.Page, error) { return l.driver.ReadLog(ctx, l.version) })
	if subscriber := l.subscribed(); errors.Is(err, driver.ErrForbidden) && subscriber != nil {
		subscriber.Forbidden(err)
	}
	return err
}

// follow takes in the page that read returns. After a gap, it restores what the
// server has lost, if that is the cause, and reads all the records.
func (l *log) follow(read func(context.Context) (driver.Page, error)) error {
	e := l.epoch()
	page, err := l.call(read)
	if err == nil && page.Gap && !l.known.isEmpty() {
		e, err = l.restore()
	}
	whole := page.Gap
	if err == nil && whole {
		page, err = l.readWhole(keptRemovals)
	}
	if err != nil {
		return err
	}
	if subscriber := l.subscribed(); subscriber != nil {
		if l.store.volatile != nil {
			l.known.read(&page, whole, e)
		}
		if whole || len(page.Records) > 0 {
			subscriber.Read(onLocalClock(&page), whole)
		}
		l.version, l.heard = page.Version, time.Now()
	}
	return nil
}

// readWhole reads those of the last n records that have ended, and then those in force. What is
// appended meanwhile comes after the page's version, and so is read again at the next poll.
func (l *log) readWhole(n int) (driver.Page, error) {
	whole, err := l.readLast(n)
	if err != nil || whole.Version == "" {
		return whole, err
	}
	whole.Records = slices.DeleteFunc(whole.Records, func(r driver.Record) bool { return !hasEnded(&r, whole.Now) })
	for cursor := ""; ; {
		page, err := l.call(func(ctx context.Context) (driver.Page, error) { return l.driver.ReadInForce(ctx, cursor) })
		whole.Records, whole.Now, cursor = append(whole.Records, page.Records...), page.Now, page.Cursor
		if err != nil || cursor == "" {
			return whole, err
		}
	}
}

func (l *log) subscribed() overridelog.Subscriber {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.subscriber
}

// onLocalClock returns the records of a page that has just been read, dated by this process's clock.
func onLocalClock(page *driver.Page) []driver.Record {
	now := time.Now()
	for i := range page.Records {
		page.Records[i].At = now.Add(page.Records[i].At.Sub(page.Now))
	}
	return page.Records
}
