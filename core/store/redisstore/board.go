package redisstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
)

const (
	// A replica with traffic reads the board's version this often. One without does
	// so at a quarter of the time that it has been idle, and stops after maxIdle.
	pollEvery = 400 * time.Millisecond
	maxIdle   = time.Hour
	// staleAfter is the age of a copy at which a request waits for a poll.
	staleAfter = 800 * time.Millisecond
)

// A board keeps its reader in step with Redis. Times are since start.
type board struct {
	start        time.Time
	used, polled atomic.Int64 // when the last request or change came, and the last poll ended

	turn    chan struct{} // full during a call; it guards the next two
	version version       // that the reader has
	heard   time.Time     // when Redis last answered

	mu      sync.Mutex
	reader  store.Reader
	timer   *time.Timer
	polling chan struct{} // closed when the poll that is out ends; or nil
	began   time.Time     // of that poll
}

// Subscribe implements [store.Board]. A limiter calls it and the next five; a service need not.
func (s *Store) Subscribe(r store.Reader) store.Reader {
	b := &s.board
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		b.reader = r
		b.used.Store(int64(time.Since(b.start)))
		b.polled.Store(int64(-staleAfter))
		s.startPoll()
	}
	return b.reader
}

// Now implements [store.Board].
func (s *Store) Now() time.Time { return time.Now() }

// Freshen implements [store.Board]. It takes at most half of the Timeout.
func (s *Store) Freshen(ctx context.Context) time.Duration {
	b := &s.board
	now := time.Since(b.start)
	if now-time.Duration(b.used.Load()) > pollEvery {
		b.used.Store(int64(now))
	}
	if now-time.Duration(b.polled.Load()) < staleAfter {
		return 0
	}
	b.mu.Lock()
	s.startPoll()
	done, until := b.polling, b.began.Add(s.timeout/2)
	b.mu.Unlock()
	if done == nil || time.Until(until) <= 0 || s.router.lane(s.names.boardKey("version")).isDown() {
		return 0
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(time.Until(until)):
	}
	return time.Since(b.start) - now
}

// startPoll starts a poll unless one is out. The caller holds the board's lock.
func (s *Store) startPoll() {
	b := &s.board
	if b.polling == nil && s.spawn(s.poll) {
		b.polling, b.began = make(chan struct{}), time.Now()
	}
}

func (s *Store) poll() {
	b := &s.board
	_ = s.inTurn(s.ctx, s.catchUp) // the reader keeps what it has, and requests report an outage
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Since(b.start)
	b.polled.Store(int64(now))
	close(b.polling)
	b.polling = nil
	if b.timer != nil {
		b.timer.Stop()
	}
	if idle := now - time.Duration(b.used.Load()); idle < maxIdle && s.ctx.Err() == nil {
		b.timer = time.AfterFunc(max(pollEvery, idle/4), func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			s.startPoll()
		})
	}
}

// A boardCall is work on the board that has its turn.
type boardCall func(context.Context, redis.UniversalClient) error

// inTurn makes a call once no other is out, unless waiting ends first.
func (s *Store) inTurn(waiting context.Context, call boardCall) error {
	select {
	case s.board.turn <- struct{}{}:
		defer func() { <-s.board.turn }()
	case <-waiting.Done():
		return waiting.Err()
	}
	client, ctx, cancel := s.wire(s.client)
	defer cancel()
	if err := s.router.prepare(ctx, s.names.boardKey("version")); err != nil {
		return err
	}
	return call(ctx, client)
}

// operate makes a call for an operator, who waits no longer than a call may take.
func (s *Store) operate(ctx context.Context, call boardCall) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.router.lane(s.names.boardKey("version")).isDown() {
		return errTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.wireTimeout(), errTimeout)
	defer cancel()
	done := make(chan error, 1)
	if !s.spawn(func() { done <- s.inTurn(ctx, call) }) {
		return errClosed
	}
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("redisstore: %w", err)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Sync implements [store.Board].
func (s *Store) Sync(ctx context.Context) error { return s.operate(ctx, s.catchUp) }

// Post implements [store.Board].
func (s *Store) Post(waiting context.Context, n store.Note) error {
	post, err := s.names.postArguments(&n)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(s.wireTimeout())
	return s.operate(waiting, func(ctx context.Context, client redis.UniversalClient) error {
		// A frozen server would run the post after its error. So a read goes first, to show that it answers.
		if time.Since(s.board.heard) > time.Millisecond {
			if err := s.catchUp(ctx, client); err != nil {
				return err
			}
		}
		if waiting.Err() != nil || time.Now().After(deadline) {
			return errTimeout // its caller has been told that it failed
		}
		count, _ := s.board.version.parts()
		reply, err := s.runBoard(ctx, client, append([]any{"post", count}, post...)...)
		if err != nil {
			return err
		}
		return s.follow(client, &reply)
	})
}

// Recent implements [store.Board].
func (s *Store) Recent(ctx context.Context) ([]store.Note, error) {
	var reply boardReply
	err := s.operate(ctx, func(ctx context.Context, client redis.UniversalClient) error {
		latest, err := s.readVersion(ctx, client)
		if latest != "" {
			reply, err = s.runBoard(ctx, client, "last", store.RecentNotes)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply.notes, nil
}

// catchUp gives the reader what has been posted since its version.
func (s *Store) catchUp(ctx context.Context, client redis.UniversalClient) error {
	b := &s.board
	latest, err := s.readVersion(ctx, client)
	switch {
	case err != nil:
		return err
	case latest == b.version:
		b.heard = time.Now()
		return nil
	case latest == "": // the last note has ended, or Redis has lost its data
		b.deliver(nil, true, latest)
		return nil
	case b.version == "":
		err = s.readWhole(client, latest)
	default:
		var reply boardReply
		count, _ := b.version.parts()
		if reply, err = s.runBoard(ctx, client, "since", count); err == nil {
			err = s.follow(client, &reply)
		}
	}
	if reader := b.subscriber(); isForbidden(err) && reader != nil {
		reader.Forbidden(err)
	}
	return err
}

// follow takes in the end of the log. That starts with the last note that the reader
// has, unless the reader is too far behind, or a failover has changed the past.
func (s *Store) follow(client redis.UniversalClient, reply *boardReply) error {
	if _, id := s.board.version.parts(); id == "" || id != reply.firstID {
		return s.readWhole(client, reply.version)
	}
	s.board.deliver(reply.notes[1:], false, reply.version)
	return nil
}

// readWhole reads every note, a page at a time. What is posted meanwhile comes
// after from, and so is read again at the next poll.
func (s *Store) readWhole(client redis.UniversalClient, from version) error {
	var notes []store.Note
	for cursor := "0"; ; {
		_, ctx, cancel := s.wire(nil)
		page, err := s.runBoard(ctx, client, "page", cursor)
		cancel()
		if err != nil {
			return err
		}
		if notes, cursor = append(notes, page.notes...), page.cursor; cursor == "0" {
			s.board.deliver(notes, true, from)
			return nil
		}
	}
}

func (b *board) subscriber() store.Reader {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reader
}

func (b *board) deliver(notes []store.Note, whole bool, v version) {
	if reader := b.subscriber(); reader != nil {
		reader.Read(notes, whole)
		b.version, b.heard = v, time.Now()
		b.used.Store(int64(time.Since(b.start))) // more may follow
	}
}
