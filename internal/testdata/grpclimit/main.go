// This program checks that an installed grpclimit refuses a second call.
package main

import (
	"context"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/grpclimit"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	gate := must(must(core.New(core.Config{})).Gate(core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Hour)}))
	server := grpc.NewServer(grpc.UnaryInterceptor(grpclimit.Unary(gate)), grpc.StreamInterceptor(grpclimit.Stream(gate)))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go server.Serve(listener)
	defer server.Stop()

	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	for _, want := range []codes.Code{codes.OK, codes.ResourceExhausted} {
		if _, err := grpc_health_v1.NewHealthClient(conn).Check(context.Background(), nil); status.Code(err) != want {
			log.Fatalf("got %v, want %v", err, want)
		}
	}
}
