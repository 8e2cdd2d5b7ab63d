package main

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/core"
)

// newGateway is the manual's recipe.
func newGateway() *runtime.ServeMux {
	isQuota := func(key string) bool {
		return key == "retry-after" || strings.HasPrefix(key, "x-ratelimit-") || strings.HasPrefix(key, "ratelimit")
	}
	mux := runtime.NewServeMux(
		runtime.WithOutgoingHeaderMatcher(func(key string) (string, bool) {
			if isQuota(key) {
				return key, true
			}
			return runtime.MetadataHeaderPrefix + key, true
		}),
		runtime.WithErrorHandler(func(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
			md, _ := runtime.ServerMetadataFromContext(ctx)
			for key, values := range md.TrailerMD { // A refusal has only trailers.
				if isQuota(key) {
					w.Header()[http.CanonicalHeaderKey(key)] = values
				}
			}
			runtime.DefaultHTTPErrorHandler(ctx, mux, m, w, r, err)
		}),
	)
	return mux
}

// A refusableStream gives the gateway a refusal's trailers in place of the header that it lacks.
type refusableStream struct{ grpc.ClientStream }

func (s refusableStream) Header() (metadata.MD, error) {
	header, err := s.ClientStream.Header()
	if header == nil && err == nil {
		return s.Trailer(), nil
	}
	return header, err
}

var forwardRefusals = grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return refusableStream{stream}, err
})

// checkHandler makes the calls that protoc-gen-grpc-gateway generates for a unary method.
func checkHandler(mux *runtime.ServeMux, client grpc_health_v1.HealthClient) runtime.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, _ map[string]string) {
		_, marshaler := runtime.MarshalerForRequest(mux, r)
		ctx, err := runtime.AnnotateContext(r.Context(), mux, r, grpc_health_v1.Health_Check_FullMethodName)
		if err != nil {
			runtime.HTTPError(r.Context(), mux, marshaler, w, r, err)
			return
		}
		var md runtime.ServerMetadata
		answer, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Header(&md.HeaderMD), grpc.Trailer(&md.TrailerMD))
		ctx = runtime.NewServerMetadataContext(ctx, md)
		if err != nil {
			runtime.HTTPError(ctx, mux, marshaler, w, r, err)
			return
		}
		runtime.ForwardResponseMessage(ctx, mux, marshaler, w, r, answer)
	}
}

// watchHandler makes the calls that are generated for a server stream, and ends the stream after one message.
func watchHandler(mux *runtime.ServeMux, client grpc_health_v1.HealthClient) runtime.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, _ map[string]string) {
		_, marshaler := runtime.MarshalerForRequest(mux, r)
		var stream grpc_health_v1.Health_WatchClient
		var md runtime.ServerMetadata
		ctx, err := runtime.AnnotateContext(r.Context(), mux, r, grpc_health_v1.Health_Watch_FullMethodName)
		if err == nil {
			stream, err = client.Watch(ctx, &grpc_health_v1.HealthCheckRequest{})
		}
		if err == nil {
			md.HeaderMD, err = stream.Header()
		}
		if err != nil {
			runtime.HTTPError(r.Context(), mux, marshaler, w, r, err)
			return
		}
		received := false
		runtime.ForwardResponseStream(runtime.NewServerMetadataContext(ctx, md), mux, marshaler, w, r, func() (proto.Message, error) {
			if received {
				return nil, io.EOF
			}
			received = true
			return stream.Recv()
		})
	}
}

func TestAGatewayForwardsTheWaitAndTheQuota(t *testing.T) {
	limiter, err := core.New(core.Config{TrustedProxies: []string{"127.0.0.1"}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	// The wait is too long for a pushback, which must not hide it.
	gate, err := limiter.Gate(core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	mux, client := newGateway(), dial(t, grpcServer(gate), forwardRefusals)
	for path, handler := range map[string]runtime.HandlerFunc{"/check": checkHandler(mux, client), "/watch": watchHandler(mux, client)} {
		if err := mux.HandlePath(http.MethodGet, path, handler); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		client, path string
		status       int
	}{{"192.0.2.1:1", "/check", 200}, {"192.0.2.1:1", "/check", 429}, {"192.0.2.2:1", "/watch", 200}, {"192.0.2.2:1", "/watch", 429}} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c.path, nil)
		r.RemoteAddr = c.client
		mux.ServeHTTP(w, r)
		h := w.Result().Header
		wait, _ := strconv.Atoi(h.Get("Retry-After"))
		if w.Code != c.status || h.Get("X-RateLimit-Remaining") != "0" || (wait > 3000 && wait <= 3600) != (c.status == 429) {
			t.Errorf("%+v: got %d with %v", c, w.Code, h)
		}
	}
}
