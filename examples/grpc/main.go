// This example limits a Gin route, an Echo v5 route and a gRPC method by one policy
// file, which it follows while it runs. Replicas with the same -redis share the
// counter. In this directory:
//
//	go run .
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/echo5limit"
	"github.com/sluice/sluice/examples/internal/demo"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/grpclimit"
)

func main() {
	path := flag.String("policy", "limits.yaml", "the policy `file`")
	addr := flag.String("grpc", "127.0.0.1:9090", "the `address` to listen on for gRPC")
	demo.Main(func(counters store.Store) (http.Handler, error) {
		gate, err := follow(context.Background(), *path, counters)
		if err != nil {
			return nil, err
		}
		listener, err := net.Listen("tcp", *addr)
		if err != nil {
			return nil, fmt.Errorf("%w; choose another address with -grpc", err)
		}
		go func() { log.Fatal(grpcServer(gate).Serve(listener)) }()
		fmt.Printf("For gRPC, try:\n\n  grpcurl -plaintext %s grpc.health.v1.Health/Check\n\n", listener.Addr())

		mux := http.NewServeMux()
		mux.Handle("/gin/", ginRouter(gate))
		mux.Handle("/echo/", echoRouter(gate))
		return mux, nil
	},
		"curl -i $URL/gin/hello",
		"curl -i $URL/echo/hello   # the fourth call to any of the three is refused; edit the file, and try again",
	)
}

// follow returns a gate that follows the policy at path until ctx ends.
func follow(ctx context.Context, path string, counters store.Store) (*core.Gate, error) {
	file, err := policy.Open(path, policy.Config{Limiter: core.Config{Store: counters}})
	if err != nil {
		return nil, err
	}
	go file.Watch(ctx)
	return file.Gate(), nil
}

func ginRouter(gate *core.Gate) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(ginlimit.FromGate(gate))
	router.GET("/gin/hello", func(c *gin.Context) { c.String(http.StatusOK, "hello from Gin\n") })
	return router
}

func echoRouter(gate *core.Gate) http.Handler {
	e := echo.New()
	e.Use(echo5limit.FromGate(gate))
	e.GET("/echo/hello", func(c *echo.Context) error { return c.String(http.StatusOK, "hello from Echo\n") })
	return e
}

func grpcServer(gate *core.Gate) *grpc.Server {
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.Unary(gate)),
		grpc.ChainStreamInterceptor(grpclimit.Stream(gate)),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	return server
}
