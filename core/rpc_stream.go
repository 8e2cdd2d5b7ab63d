package core

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/work"
)

// MessageEvent is the event, in [Rule.Events], of each message that an RPC's stream receives.
// Only the rules that list it apply to messages.
const MessageEvent = "message"

// An rpcStream is what an RPC keeps about its messages.
type rpcStream struct {
	outer  *rpcStream // This is the same stream in the enclosing gate.
	uri    string
	cancel context.CancelCauseFunc
	begun  atomic.Bool // A message has been sent.
	client *Request    // The client is identified once, at the first message.

	mu      sync.Mutex
	closed  bool
	end     func(status int) // This ends the message that the handler has. It may be nil.
	charged *nested.Scope    // This records what that message is already charged for.
}

type rpcStreamKey struct{}

// Stream makes the call a stream, and must come before its other methods. It returns
// the handler's context, which also ends if a message is refused or times out.
func (c *RPC) Stream() context.Context {
	s := &rpcStream{uri: c.scope.Request.RequestURI}
	if outer, ok := c.ctx.Value(rpcStreamKey{}).(*rpcStream); ok && outer.uri == s.uri {
		s.outer = outer
	}
	c.stream = s
	c.ctx, s.cancel = context.WithCancelCause(context.WithValue(c.ctx, rpcStreamKey{}, s))
	return c.ctx
}

// Receive runs read, which waits for a stream's next message, and passes that through the gate
// as a [MessageEvent]. describe is called only if a rule needs it, and returns the call's request
// with the message's Size. The error is read's, or else one that ends the call.
//
// A message holds its slots until Receive is called again, and has then succeeded. If the handler
// returns first, the message gets the call's status.
func (c *RPC) Receive(read func() error, describe func() *Request) error {
	if err := c.err(); err != nil {
		return err
	}
	c.stream.hold(nil, nil, http.StatusOK)
	resume := work.Pause(c.ctx)
	err := read()
	resume()
	_, listed := c.gate.policy.Load().events[MessageEvent]
	if err != nil || !listed && !pace.Of(c.pass.work).Paces(pace.Upload) {
		return err
	}
	r := describe()
	if err := pace.Of(c.pass.work).Pay(c.ctx, pace.Upload, r.Size); err != nil || !listed {
		return c.fail(err)
	}
	return c.fail(c.admit(r))
}

// admit decides on a message, and waits until the handler may have it.
func (c *RPC) admit(r *Request) error {
	pass, charged, err := c.enterMessage(r)
	if err != nil {
		return err
	}
	if pass.work == nil {
		c.stream.hold(nil, charged, 0)
		return nil
	}
	ctx, cancel := pass.Context(c.ctx)
	stop := context.AfterFunc(ctx, func() {
		if timedOut, ok := errors.AsType[*RefusedError](context.Cause(ctx)); ok {
			_ = c.fail(timedOut)
		}
	})
	c.stream.hold(func(status int) {
		stop()
		cancel()
		pass.Done(status)
	}, charged, 0)
	if err := pace.Of(pass.work).Pay(ctx, pace.Upload, r.Size); err != nil {
		return err
	}
	return pace.Of(pass.work).Pay(ctx, pace.Download, r.Size)
}

func (c *RPC) enterMessage(r *Request) (Pass, *nested.Scope, error) {
	stream := c.stream
	if stream.client == nil {
		found := c.gate.limiter.Identify(*r)
		stream.client = &Request{IP: found.IP, User: found.User, Plan: found.Plan, Connection: stream.connection()}
	}
	s := newScratch(c.ctx, c.gate)
	defer s.release()
	s.request = *r
	s.request.IP, s.request.User, s.request.Plan = stream.client.IP, stream.client.User, stream.client.Plan
	s.request.Event, s.request.Connection = MessageEvent, stream.client.Connection
	s.origin.rules = &s.origin.policy.ofEvents // The stream has passed the other rules.
	s.origin.outer.Scope = stream.outerCharges()
	out := s.decide()
	if err := out.err(); err != nil {
		return Pass{}, nil, err
	}
	charged := new(nested.Scope)
	openScope(r.HTTP.Context(), charged, r.HTTP, s.origin.outer.Scope, out)
	return out.pass(), charged, nil
}

// connection returns a name for the stream. It is the name that an enclosing gate has given, if any
// has.
func (s *rpcStream) connection() string {
	for outer := s.outer; outer != nil; outer = outer.outer {
		if outer.client != nil {
			return outer.client.Connection
		}
	}
	return rand.Text()
}

// outerCharges returns what the gates around this one have charged for the newest message.
func (s *rpcStream) outerCharges() (charged *nested.Scope) {
	for outer := s.outer; outer != nil && charged == nil; outer = outer.outer {
		outer.mu.Lock()
		charged = outer.charged
		outer.mu.Unlock()
	}
	return charged
}

// hold ends the handler's previous message with status, and keeps the next message. If the stream has
// closed, as for a goroutine that has outlived the handler, the next message is ended at once.
func (s *rpcStream) hold(end func(status int), charged *nested.Scope, status int) {
	s.mu.Lock()
	if !s.closed {
		end, s.end, s.charged = s.end, end, charged
	}
	s.mu.Unlock()
	if end != nil {
		end(status)
	}
}

// close ends the stream, unless s is nil. status is the call's status, or 0.
func (s *rpcStream) close(status int) {
	if s == nil {
		return
	}
	s.mu.Lock()
	s.closed = true
	end := s.end
	s.end = nil
	s.mu.Unlock()
	if end != nil {
		end(status)
	}
	s.cancel(nil)
}
