package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
)

func ExampleNew() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	store := redisstore.New(rdb, redisstore.Config{Secret: []byte(os.Getenv("LIMITS_SECRET"))})
	defer store.Close()

	limiter, err := core.New(core.Config{Store: store})
	if err != nil {
		panic(err)
	}
	_ = limiter // for ginlimit.New, echolimit.New or chilimit.New
}

func ExampleNew_sentinel() {
	rdb := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName:    "main",
		SentinelAddrs: []string{"sentinel-1:26379", "sentinel-2:26379", "sentinel-3:26379"},
	})
	defer rdb.Close()
	defer redisstore.New(rdb, redisstore.Config{}).Close()
}

func ExampleNew_cluster() {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{"redis-1:6379", "redis-2:6379", "redis-3:6379"},
	})
	defer rdb.Close()
	defer redisstore.New(rdb, redisstore.Config{}).Close()
}

func ExampleNew_ring() {
	rdb := redis.NewRing(&redis.RingOptions{
		Addrs: map[string]string{"a": "redis-a:6379", "b": "redis-b:6379"},
	})
	defer rdb.Close()
	defer redisstore.New(rdb, redisstore.Config{}).Close()
}

// A service starts while Redis is out of reach, and each rule's OnStoreError applies.
func Example_outage() {
	rdb := redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") },
	})
	defer rdb.Close()
	store := redisstore.New(rdb, redisstore.Config{})
	defer store.Close()
	limiter, err := core.New(core.Config{Store: store, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err)
	}

	once := core.FixedWindow(1, time.Hour)
	for _, rule := range []core.Rule{
		{Name: "api", Limit: once, Key: core.ByUser()},
		{Name: "search", Limit: once, Key: core.ByUser(), OnStoreError: core.FailOpen},
		{Name: "sms", Limit: once, Key: core.ByUser(), OnStoreError: core.FailClosed},
	} {
		gate, err := limiter.Gate(rule)
		if err != nil {
			panic(err)
		}
		first, _ := gate.Enter(context.Background(), &core.Request{User: "u42"})
		second, _ := gate.Enter(context.Background(), &core.Request{User: "u42"})
		fmt.Println(rule.Name, first.Allowed, second.Allowed)
	}
	// Output:
	// api true false
	// search true true
	// sms false false
}
