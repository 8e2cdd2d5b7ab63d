// Package grpclimit limits the calls of a gRPC server, by the same gates and
// policy file as HTTP routes.
//
//	grpc.NewServer(
//		grpc.ChainUnaryInterceptor(grpclimit.Unary(gate)),
//		grpc.ChainStreamInterceptor(grpclimit.Stream(gate)),
//	)
//
// To a rule, a call is a POST to "/package.Service/Method". Its metadata are the
// headers, its peer gives the address and the TLS state, and its context has the
// values of earlier interceptors. Refund and ResetOn get the HTTP status that
// stands for its code. A handler's context works with [core.Settle] and [core.Outcome].
//
// A refusal has the code that fits its reason, usually RESOURCE_EXHAUSTED, with
// RetryInfo, QuotaFailure, ErrorInfo and the trailer that a client's retry policy obeys.
package grpclimit

import (
	"context"
	"net/http"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/core"
)

// Unary returns an interceptor that applies whatever rules the gate has to each
// unary call. It panics if gate is nil.
func Unary(gate *core.Gate) grpc.UnaryServerInterceptor {
	mount(gate)
	return func(ctx context.Context, message any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		c := newCall(ctx, info.FullMethod)
		c.carry(message)
		var reply any
		err := c.serve(gate, func(ctx context.Context) (err error) {
			c.delivered.Store(true)
			if reply, err = handler(c.enter(ctx), message); err != nil {
				return err
			}
			return c.rpc.Send(func() int64 { return sizeOf(reply) })
		})
		if err != nil {
			return nil, err
		}
		return reply, nil
	}
}

// Stream returns an interceptor that applies whatever rules the gate has to each
// stream, which holds its slots until its handler returns. It panics if gate is nil.
//
// Rules whose Events list [core.MessageEvent] apply to each message that the
// handler receives. A message that is refused ends its stream.
func Stream(gate *core.Gate) grpc.StreamServerInterceptor {
	mount(gate)
	return func(service any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		c := newCall(ss.Context(), info.FullMethod)
		// That is how an UnknownServiceHandler is called, for any name that a client makes up.
		c.unrouted = service == nil && info.IsClientStream && info.IsServerStream
		c.http.Body, c.http.ContentLength = &c.body, -1
		return c.serve(gate, func(context.Context) error {
			return handler(service, &stream{ServerStream: ss, call: c, ctx: c.enter(c.rpc.Stream())})
		})
	}
}

func mount(gate *core.Gate) {
	if gate == nil {
		panic("grpclimit: the gate is nil; check the error from Limiter.Gate")
	}
	gate.Mount()
}

// Message returns the decoded message that a rule's function is asked about: that of
// a unary call, or one that a stream has received. It is nil for anything else.
func Message(r *core.Request) any {
	if s, ok := r.Source.(*source); ok {
		return s.body.message
	}
	return nil
}

// Pass returns the verdict of the innermost gate that a handler's call has passed,
// for its figures. ok is false if there is none.
func Pass(ctx context.Context) (pass core.Pass, ok bool) {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok {
		return core.Pass{}, false
	}
	return c.rpc.Pass(), true
}

// Request returns a handler's call as a gate sees it, for [core.Limiter.Peek] and
// the like. message is the one that keys from the body read, or nil.
func Request(ctx context.Context, message any) *core.Request {
	method, _ := grpc.Method(ctx)
	s := new(source)
	s.open(ctx, method)
	if message != nil {
		s.carry(message)
	}
	return &s.request
}

// A Server lists its services, as a [*grpc.Server] does.
type Server interface {
	GetServiceInfo() map[string]grpc.ServiceInfo
}

// Coverage lists the server's methods with the gate's rules that cover them.
func Coverage(server Server, gate *core.Gate) core.Coverage {
	var routes []core.Route
	for name, service := range server.GetServiceInfo() {
		for _, method := range service.Methods {
			routes = append(routes, core.Route{Method: http.MethodPost, Path: "/" + name + "/" + method.Name})
		}
	}
	return gate.Cover(routes)
}
