package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

type login func(password string) error

// each runs test in each protocol, unary and streaming, against a server of its own.
func each(t *testing.T, app func() (http.Handler, error), test func(*testing.T, login)) {
	for protocol, options := range map[string][]connect.ClientOption{
		"connect": nil, "connect json": {connect.WithProtoJSON()}, "grpc": {connect.WithGRPC()}, "grpc-web": {connect.WithGRPCWeb()},
	} {
		for _, method := range []string{loginMethod, watchMethod} {
			t.Run(protocol+method, func(t *testing.T) {
				handler, err := app()
				if err != nil {
					t.Fatal(err)
				}
				server := httptest.NewUnstartedServer(handler)
				server.EnableHTTP2 = true
				server.StartTLS()
				defer server.Close()
				client := connect.NewClient[text, text](server.Client(), server.URL+method, options...)
				test(t, func(password string) error {
					request := connect.NewRequest(wrapperspb.String(password))
					if method == loginMethod {
						_, err := client.CallUnary(t.Context(), request)
						return err
					}
					stream, err := client.CallServerStream(t.Context(), request)
					if err != nil {
						return err
					}
					defer stream.Close()
					for stream.Receive() {
						t.Log(stream.Msg())
					}
					return stream.Err()
				})
			})
		}
	}
}

func TestOnlyFailuresCount(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	each(t, func() (http.Handler, error) { return app(nil) }, func(t *testing.T, login login) {
		for range 6 {
			if err := login("sesame"); err != nil {
				t.Fatal(err)
			}
		}
		for range 3 {
			if err := login("no"); connect.CodeOf(err) != connect.CodeUnauthenticated {
				t.Fatal(err)
			}
		}
		err := login("sesame")
		refusal, ok := errors.AsType[*connect.Error](err)
		if !ok || refusal.Code() != connect.CodeResourceExhausted || len(refusal.Details()) != 1 || refusal.Details()[0].Type() != "google.rpc.RetryInfo" {
			t.Fatalf("got %v", err)
		}
	})
}

func TestEachReasonHasItsCode(t *testing.T) {
	hour := core.SlidingWindow(1, time.Hour)
	for code, c := range map[connect.Code]struct {
		deny []string
		rule core.Rule
	}{
		connect.CodePermissionDenied: {[]string{"127.0.0.1", "::1"}, core.Rule{Limit: hour}},
		connect.CodeUnavailable:      {nil, core.Rule{Limit: hour, Cost: func(*core.Request) int64 { return 2 }, Status: 503}},
		connect.CodeInvalidArgument:  {nil, core.Rule{Limit: hour, Cost: func(*core.Request) int64 { return -1 }}},
		connect.CodeDeadlineExceeded: {nil, core.Rule{Limit: hour, Timeout: 10 * time.Millisecond}},
	} {
		c.rule.Name = "api"
		stuck := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		each(t, func() (http.Handler, error) {
			limiter, err := core.New(core.Config{Deny: c.deny, OnRefuse: refuse, Logger: slog.New(slog.DiscardHandler)})
			return chilimit.New(limiter, c.rule)(stuck), err
		}, func(t *testing.T, login login) {
			if err := login("sesame"); connect.CodeOf(err) != code {
				t.Errorf("got %v, want %v", err, code)
			}
		})
	}
}

func TestACallByGETMeetsTheRulesOfPOST(t *testing.T) {
	const method = "/demo.Search/Find"
	limiter, err := core.New(core.Config{OnRefuse: refuse, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	limit := chilimit.New(limiter, core.Rule{
		Name: "search", Routes: []string{"POST " + method}, Key: core.ByJSON("user"), Limit: core.SlidingWindow(2, time.Hour),
	})
	safe := connect.WithIdempotency(connect.IdempotencyNoSideEffects)
	server := httptest.NewServer(limit(connect.NewUnaryHandler(method, func(_ context.Context, r *connect.Request[structpb.Struct]) (*connect.Response[text], error) {
		return connect.NewResponse(wrapperspb.String(r.HTTPMethod())), nil
	}, safe)))
	defer server.Close()

	post := []connect.ClientOption{connect.WithProtoJSON()}
	binaryGet := []connect.ClientOption{safe, connect.WithHTTPGet()}
	get := slices.Concat(post, binaryGet)
	for i, c := range []struct {
		options    []connect.ClientOption
		user, want string
	}{
		{post, "ada", "POST"}, {get, "ada", "GET"}, {get, "ada", "resource_exhausted"}, {post, "ada", "resource_exhausted"},
		{get, "bob; & co", "GET"}, {binaryGet, "ada", "invalid_argument"},
	} {
		message := &structpb.Struct{Fields: map[string]*structpb.Value{"user": structpb.NewStringValue(c.user)}}
		client := connect.NewClient[structpb.Struct, text](server.Client(), server.URL+method, c.options...)
		answer, err := client.CallUnary(t.Context(), connect.NewRequest(message))
		got := connect.CodeOf(err).String()
		if err == nil {
			got = answer.Msg.GetValue()
		}
		if got != c.want {
			t.Errorf("call %d: got %s, want %s; %v", i, got, c.want, err)
		}
	}
}
