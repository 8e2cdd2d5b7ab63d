package grpclimit

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/core"
)

// A call is one call's stay in one interceptor. Once it is allowed, it is the handler's context.
type call struct {
	context.Context
	source
	rpc *core.RPC

	// first is the call in the outermost interceptor, which tells the client of the quotas of all.
	first  *call
	quotas atomic.Pointer[http.Header] // of first; nil once they have been sent
	header http.Header                 // the quotas, as far as this gate; does not change once it is shared

	allowed   atomic.Bool
	delivered atomic.Bool            // the handler has had a message
	latest    atomic.Pointer[source] // of a stream's messages
	result    error                  // the handler's
}

type callKey struct{}

func newCall(ctx context.Context, method string) *call {
	c := new(call)
	c.open(ctx, method)
	c.first, c.header = c, http.Header{}
	if outer, ok := ctx.Value(callKey{}).(*call); ok && outer.url.Path == c.url.Path {
		c.first = outer.first
		maps.Copy(c.header, outer.header)
	}
	return c
}

// enter returns the handler's context.
func (c *call) enter(parent context.Context) context.Context {
	c.Context = parent
	return c
}

// Value implements [context.Context].
func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// serve runs handle if the gate allows the call, and returns the error for the client.
func (c *call) serve(gate *core.Gate, handle func(context.Context) error) error {
	err := gate.ServeRPC(&c.request, c.header, func(ctx context.Context, rpc *core.RPC) uint32 {
		c.rpc = rpc
		c.allowed.Store(true)
		c.first.quotas.Store(&c.header)
		c.result = handle(ctx)
		return uint32(codeOf(c.result))
	})
	if !c.allowed.Load() {
		c.first.quotas.Store(&c.header)
	}
	if err == nil {
		err = c.result
	} else {
		err = c.refuse(err)
	}
	if c.first == c {
		c.tell(err == nil)
	}
	return err
}

// codeOf returns the code that the server sends for a handler's error.
func codeOf(err error) codes.Code {
	if s, ok := status.FromError(err); ok {
		return s.Code()
	}
	return status.FromContextError(err).Code()
}

// refuse returns the status for an error from the gate, and tells the client when to retry.
func (c *call) refuse(err error) error {
	ctx := c.http.Context()
	if refused, ok := errors.AsType[*core.RefusedError](err); ok {
		pass := refused.Pass
		if c.delivered.Load() {
			pass.RetryAfter = 0 // a retry would do the handler's work again
		}
		trailer := metadata.MD{}
		if takesPushback(codeFor(pass)) {
			trailer[pushbackKey] = []string{pushback(ctx, pass)}
		}
		if pass.RetryAfter > 0 {
			trailer[retryAfterKey] = []string{strconv.FormatInt(int64((pass.RetryAfter+time.Second-1)/time.Second), 10)}
		}
		_ = grpc.SetTrailer(ctx, trailer) // the client may have gone
	}
	return c.status(err)
}

// status returns the status for an error from the gate.
func (c *call) status(err error) error {
	refused, ok := errors.AsType[*core.RefusedError](err)
	switch {
	case !ok && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)):
		return status.FromContextError(err).Err()
	case !ok:
		return status.Error(codes.Internal, err.Error())
	case refused.Reason == core.ReasonBadRequest:
		s := c.latest.Load()
		if s == nil {
			s = &c.source
		}
		if s.body.unusable != nil {
			return status.Errorf(codes.Internal, "sluice: rule %q: %v", refused.Rule, s.body.unusable)
		}
	}
	return Status(refused.Pass).Err()
}

// tell sends the quotas, once: in the header of a call that is being answered, and otherwise
// in the trailer, as a client retries no call that has had a header.
func (c *call) tell(answered bool) {
	header := c.first.quotas.Swap(nil)
	if header == nil || len(*header) == 0 {
		return
	}
	md := make(metadata.MD, len(*header))
	for name, values := range *header {
		md[lower(name)] = values
	}
	// The handler may have sent its header already.
	if ctx := c.http.Context(); !answered || grpc.SetHeader(ctx, md) != nil {
		_ = grpc.SetTrailer(ctx, md) // the client may have gone
	}
}

// lower returns a header's name as metadata have it. The usual ones cost no allocation.
func lower(name string) string {
	switch name {
	case "X-Ratelimit-Limit":
		return "x-ratelimit-limit"
	case "X-Ratelimit-Remaining":
		return "x-ratelimit-remaining"
	case "X-Ratelimit-Reset":
		return "x-ratelimit-reset"
	}
	return strings.ToLower(name)
}
