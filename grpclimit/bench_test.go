package grpclimit_test

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/grpclimit"
)

// A sink is a transport that drops metadata.
type sink struct{}

func (sink) Method() string               { return unaryMethod }
func (sink) SetHeader(metadata.MD) error  { return nil }
func (sink) SendHeader(metadata.MD) error { return nil }
func (sink) SetTrailer(metadata.MD) error { return nil }

// incoming returns a context such as a server gives a call from grpc-go's client.
func incoming() context.Context {
	ctx := peer.NewContext(context.Background(), &peer.Peer{Addr: &net.TCPAddr{IP: client.AsSlice(), Port: 4000}})
	ctx = metadata.NewIncomingContext(ctx, metadata.Pairs(":authority", "api.test", "content-type", "application/grpc", "user-agent", "grpc-go"))
	return grpc.NewContextWithServerTransportStream(ctx, sink{})
}

func echo(_ context.Context, message any) (any, error) { return message, nil }

var plenty = core.TokenBucket(1e15, time.Second)

func BenchmarkUnary(b *testing.B) {
	for name, limit := range map[string]core.Limit{"allowed": plenty, "refused": once} {
		b.Run(name, func(b *testing.B) {
			interceptor := grpclimit.Unary(newGate(b, core.Config{}, core.Rule{Name: "api", Limit: limit}))
			ctx, info, message := incoming(), &grpc.UnaryServerInfo{FullMethod: unaryMethod}, &pb.SimpleRequest{Payload: payload(100)}
			b.ReportAllocs()
			for b.Loop() {
				_, _ = interceptor(ctx, message, info, echo)
			}
		})
	}
}

// An endless stream always has a message.
type endless struct{ grpc.ServerStream }

func (endless) Context() context.Context { return incoming() }
func (endless) RecvMsg(any) error        { return nil }

func BenchmarkMessage(b *testing.B) {
	for name, events := range map[string][]string{"unlimited": nil, "limited": messages} {
		b.Run(name, func(b *testing.B) {
			interceptor := grpclimit.Stream(newGate(b, core.Config{}, core.Rule{Name: "api", Events: events, Limit: plenty}))
			err := interceptor(nil, endless{}, &grpc.StreamServerInfo{FullMethod: duplexMethod}, func(_ any, stream grpc.ServerStream) (err error) {
				message := sized(100)
				b.ReportAllocs()
				for b.Loop() {
					err = stream.RecvMsg(message)
				}
				return err
			})
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
