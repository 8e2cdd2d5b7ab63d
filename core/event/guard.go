package event

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/respond"
)

// These errors come from [Guard.Do].
var (
	ErrClosed   = errors.New("sluice: the guard is closed")
	ErrPanicked = errors.New("sluice: the event's handler panicked")
)

// A Guard limits one socket's events. It is safe for concurrent use.
//
// Events reach the gate in the order of the calls to Do, Post and Go, which differ in who waits. Use
// Do in a read loop, Post in a library's callback that must not block, and Go for slow work that later
// events may overtake. With all three, a panic is logged and the socket stays open.
type Guard struct {
	sockets     *Sockets
	client      core.Request
	closeSocket func(code int, reason string)
	socket      core.Pass // This is the pass from Config.Connections.
	ctx         context.Context
	cancel      context.CancelFunc

	mu      sync.Mutex
	closed  bool
	pending int
	// last is closed when the newest event lets the next event go on.
	last chan struct{}
	// strikes has those within CloseWindow, oldest first.
	strikes []strike
}

// Do runs handler on the caller's goroutine if e is allowed, and returns its
// error. Otherwise it returns a [*core.RefusedError], as it does after a
// Timeout, or [ErrClosed] or [ErrPanicked]. The client has been told already.
//
// A handler must not call Do on its own guard, because the handler could then wait for itself.
func (g *Guard) Do(e Event, handler Handler) error {
	t, err := g.join(e, handler)
	if err != nil {
		return err
	}
	return t.run()
}

// Post is [Guard.Do] on another goroutine. Later events wait until handler has
// returned, so handlers run one at a time, in order.
func (g *Guard) Post(e Event, handler Handler) {
	if t, err := g.join(e, handler); err == nil {
		go func() { _ = t.run() }()
	}
}

// Go is [Guard.Do] on another goroutine. Later events wait only until e has its verdict or has joined
// a queue, so handlers run concurrently, as far as [core.Concurrency] lets them.
func (g *Guard) Go(e Event, handler Handler) {
	if t, err := g.join(e, handler); err == nil {
		t.yields = true
		go func() { _ = t.run() }()
	}
}

// Context returns a context that has the handshake's values and ends when the
// guard closes. Write to the socket with it: a handler's own context has ended
// by the time of a late result.
func (g *Guard) Context() context.Context { return g.ctx }

// Close drops the events that wait, cancels the contexts of running handlers and releases the socket's
// slots. A handler keeps its own slots until it returns, and Close does not wait for handlers. Close
// may be called more than once.
func (g *Guard) Close() {
	g.shut()
	g.cancel()
	g.socket.Done(0)
}

// shut stops further events, and reports whether the guard was still open.
func (g *Guard) shut() (first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	first = !g.closed
	g.closed = true
	return first
}

func (g *Guard) isShut() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.closed
}

// expel ends the socket. The context ends last, or a read or write that uses the context would break
// the connection before the close code is sent.
func (g *Guard) expel(reason string) {
	if g.shut() {
		defer g.Close()
		if g.closeSocket != nil {
			g.closeSocket(PolicyViolation, reason)
		}
	}
}

// join puts an event at the end of the socket's queue, or refuses the event.
func (g *Guard) join(e Event, handler Handler) (*task, error) {
	g.mu.Lock()
	switch {
	case g.closed:
		g.mu.Unlock()
		return nil, ErrClosed
	case g.pending >= g.sockets.config.MaxPending:
		g.mu.Unlock()
		refused := &core.RefusedError{Pass: core.Pass{
			Reason: core.ReasonBusy, RetryAfter: time.Second,
			Status: http.StatusTooManyRequests, Message: "Too many events are in progress.",
		}}
		g.refuse(&e, refused)
		return nil, refused
	}
	defer g.mu.Unlock()
	next := make(chan struct{})
	t := &task{
		guard: g, event: e, handler: handler,
		ready: g.last, yield: sync.OnceFunc(func() { close(next) }), told: make(chan struct{}),
	}
	g.pending++
	g.last = next
	return t, nil
}

func (g *Guard) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pending--
}

// refuse tells the client of a refusal, and ends the socket if it has had too many.
func (g *Guard) refuse(e *Event, refused *core.RefusedError) {
	defer g.sockets.panics.catch(e.Name, nil)
	if g.strike(refused) {
		defer g.expel("too many refused events")
	}
	e.reply(refused)
}

// A strike is a refusal that counts towards CloseAfter.
type strike struct {
	rule    string
	at      time.Time
	retryAt time.Time // as the client is told it; zero if waiting will not help
}

// strike counts a refusal, and reports whether the socket has reached CloseAfter. It forgives
// the rule's last refusal if the client has waited as that asked.
func (g *Guard) strike(refused *core.RefusedError) bool {
	config, reason := &g.sockets.config, refused.Reason
	if config.CloseAfter == 0 || reason == core.ReasonTimeout || reason == core.ReasonDropped || reason == core.ReasonStore {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	for i, last := range slices.Backward(g.strikes) {
		if last.rule != refused.Rule {
			continue
		}
		if !last.retryAt.IsZero() && !now.Before(last.retryAt) {
			g.strikes = slices.Delete(g.strikes, i, i+1)
		}
		break
	}
	next := strike{rule: refused.Rule, at: now}
	if wait := respond.Seconds(refused.RetryAfter); wait > 0 {
		next.retryAt = now.Add(time.Duration(wait) * time.Second)
	}
	g.strikes = slices.DeleteFunc(append(g.strikes, next), func(s strike) bool { return now.Sub(s.at) >= config.CloseWindow })
	return len(g.strikes) >= config.CloseAfter
}
