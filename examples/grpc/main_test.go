package main

import (
	"bytes"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// A door makes one call to a server, and reports whether it was allowed.
type door func() bool

func httpDoor(t *testing.T, handler http.Handler, path string) door {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return func() bool {
		response, err := server.Client().Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusTooManyRequests {
			t.Fatal(path, response.Status)
		}
		return response.StatusCode == http.StatusOK
	}
}

// dial starts the server, and returns a client of it.
func dial(t *testing.T, server *grpc.Server, options ...grpc.DialOption) grpc_health_v1.HealthClient {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return grpc_health_v1.NewHealthClient(conn)
}

func grpcDoor(t *testing.T, server *grpc.Server) door {
	client := dial(t, server)
	return func() bool {
		_, err := client.Check(t.Context(), nil)
		if err != nil && status.Code(err) != codes.ResourceExhausted {
			t.Fatal(err)
		}
		return err == nil
	}
}

// Each server has a limiter of its own, so they have only the file and Redis in common.
func TestThreeServersShareOneLimit(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	redis, path := redistest.Start(t), filepath.Join(t.TempDir(), "limits.yaml")
	text, err := os.ReadFile("limits.yaml")
	if err != nil {
		t.Fatal(err)
	}
	write := func(text []byte) {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(text)
	var gates [3]*core.Gate
	for i := range gates {
		shared := redisstore.New(redis.Client(t), redisstore.Config{Timeout: 10 * time.Second})
		t.Cleanup(func() { _ = shared.Close() })
		if gates[i], err = follow(t.Context(), path, shared); err != nil {
			t.Fatal(err)
		}
	}
	doors := map[string]door{
		"Gin": httpDoor(t, ginRouter(gates[0]), "/gin/hello"), "Echo": httpDoor(t, echoRouter(gates[1]), "/echo/hello"), "gRPC": grpcDoor(t, grpcServer(gates[2])),
	}
	round := func(want bool) {
		t.Helper()
		for name, call := range doors {
			if got := call(); got != want {
				t.Fatalf("%s allowed the call: %v", name, got)
			}
		}
	}
	round(true)
	round(false)

	write(bytes.Replace(text, []byte("3/1m"), []byte("9/1m"), 1))
	for _, gate := range gates {
		for deadline := time.Now().Add(20 * time.Second); gate.Rules()[0].Limit.Count() != 9; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the file was not reloaded")
			}
		}
	}
	round(true)
	round(true)
	round(false)
}
