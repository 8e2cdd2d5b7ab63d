package grpclimit_test

import (
	"fmt"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/grpclimit"
)

func Example() {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := limiter.Gate(
		core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute), Except: []string{"/grpc.health.v1.Health/*"}},
		core.Rule{Name: "login", Routes: []string{"/shop.Accounts/Login"}, Limit: core.SlidingWindow(5, time.Hour), Refund: core.Succeeded},
	)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.Unary(gate)),
		grpc.ChainStreamInterceptor(grpclimit.Stream(gate)),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())

	fmt.Println(grpclimit.Coverage(server, gate).Unmatched)
	// Output: [{login Routes /shop.Accounts/Login}]
}

func ExampleStream() {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	talk := []string{"/shop.Chat/Talk"}
	gate, err := limiter.Gate(
		core.Rule{Name: "open-chats", Routes: talk, Limit: core.Concurrency(3)},
		core.Rule{Name: "messages", Routes: talk, Events: []string{"message"}, Limit: core.TokenBucket(10, time.Second), Wait: time.Second},
	)
	if err != nil {
		log.Fatal(err)
	}
	grpc.NewServer(grpc.ChainStreamInterceptor(grpclimit.Stream(gate)))
}
