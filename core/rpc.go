package core

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/respond"
)

// An RPC is a call that [Gate.ServeRPC] has allowed. It is only for those who write an adapter.
type RPC struct {
	gate    *Gate
	pass    Pass
	scope   nested.Scope
	values  respond.Values
	ctx     context.Context // This is the handler's context.
	stream  *rpcStream      // The stream is nil in a unary call.
	failure atomic.Pointer[error]
}

// ServeRPC is only for an adapter. It is [Gate.Serve] for a protocol that has HTTP's paths and headers, but carries
// messages and answers with a gRPC code. It is all that package grpclimit needs.
//
// r.HTTP has the call's context, and the call's method as its path and RequestURI. r.Size is the
// length of a message that came with the call, or negative if the length is not known. The rate limit
// headers are set in header, before handle runs. For a gate inside another gate, header should start
// with the outer gate's headers.
//
// r.HTTP.Body is the message as JSON. If the message's fields have other names too, give the body the
// method FieldPath(path string) string, which spells the path of a [ByJSON] as the JSON does.
//
// ServeRPC returns nil if handle has answered. Otherwise the adapter must answer with the
// error, which is a [*RefusedError], the context's, or one that the RPC's methods have returned.
// Under a Timeout, handle runs on another goroutine, and may go on after ServeRPC has returned.
func (g *Gate) ServeRPC(r *Request, header http.Header, handle func(context.Context, *RPC) (code uint32)) error {
	c, err := g.enterRPC(r, header)
	if err != nil {
		return err
	}
	size := r.Size
	run := func(ctx context.Context) (status int) {
		defer c.scope.Close(&c.scope.Request)
		defer func() {
			if c.scope.Err() != nil { // The client has left, so the last message keeps its charges.
				status = 0
			}
			c.stream.close(status)
		}()
		c.ctx = ctx
		if c.fail(pace.Of(c.pass.work).Pay(ctx, pace.Upload, size)) == nil {
			status = respond.StatusOfCode(handle(ctx, c))
		}
		if refused, ok := errors.AsType[*RefusedError](c.err()); ok {
			return refused.Status
		}
		return status
	}
	if c.pass.work == nil {
		run(&c.scope)
	} else if timedOut := c.pass.work.Call(&c.scope, run, c.logPanic); timedOut != nil {
		return timedOut
	}
	return c.err()
}

func (g *Gate) enterRPC(r *Request, header http.Header) (*RPC, error) {
	s := newScratch(r.HTTP.Context(), g)
	defer s.release()
	s.request = *r
	s.origin.outer.Scope = nested.Of(r.HTTP)
	out := s.decide()
	if err := out.err(); err != nil {
		setHeaders(header, g.limiter.config.Headers, out, nil)
		return nil, err
	}
	c := &RPC{gate: g, pass: out.pass()}
	setHeaders(header, g.limiter.config.Headers, out, &c.values)
	openScope(s.ctx, &c.scope, r.HTTP, s.origin.outer.Scope, out)
	return c, nil
}

// Pass returns the gate's verdict, for its limit, remaining and reset. Its Done does nothing.
func (c *RPC) Pass() Pass {
	pass := c.pass
	pass.work = nil
	return pass
}

// Send must be called before each message is sent, and waits while a [Bandwidth] rule says so.
// size is called only under such a rule, and returns the message's length, or a negative
// number if that is not known. An error ends the call.
func (c *RPC) Send(size func() int64) error {
	if err := c.err(); err != nil {
		return err
	}
	w := c.pass.work
	if c.stream != nil && !c.stream.begun.Swap(true) {
		w.Stream()
	}
	if !pace.Of(w).Paces(pace.Download) {
		return nil
	}
	return c.fail(pace.Of(w).Pay(c.ctx, pace.Download, size()))
}

// fail ends the call with err, unless err is nil or the call has failed already. It returns err.
func (c *RPC) fail(err error) error {
	if err != nil && c.failure.CompareAndSwap(nil, new(err)) && c.stream != nil {
		c.stream.cancel(err)
	}
	return err
}

func (c *RPC) err() error {
	if failure := c.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// logPanic logs the stack of a panic on the goroutine of a call with a Timeout.
func (c *RPC) logPanic(cause any) {
	l := c.gate.limiter
	if skipped, ok := l.rpcPanics.Take(diag.Period, 1); ok {
		l.Logger().Error("sluice: panic in a call under a Timeout", "panic", cause, "skipped", skipped, "stack", string(debug.Stack()))
	}
}
