package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bench/internal/process"
	"github.com/sluice/sluice/core"
)

// topologies measures decisions on one server, with and without TLS, and on a cluster, as callers grow.
func (b *bench) topologies(ctx context.Context, r *report) error {
	dir, err := os.MkdirTemp("", "sluice-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, secured, err := startRedisWithTLS(ctx, dir)
	if err != nil {
		return err
	}
	defer server.stop()
	defer secured.Close()
	nodes, err := startCluster(ctx, dir)
	defer nodes.stop()
	if err != nil {
		return err
	}
	clustered := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].client.Options().Addr}})
	defer clustered.Close()

	field := b.chosen([]*contestant{sluiceBucket, sluiceWindow, redisRate, sluiceWithGlobal(0), sluiceWithGlobal(advanceBy), redisRateWithGlobal})
	rates, cpu := newTable("Thousands of decisions a second", field), newTable("Redis's CPU for each decision (µs)", field)
	few := min(16, b.callers)
	for _, c := range []struct {
		name    string
		client  redis.UniversalClient
		servers servers
		callers int
		goal    float64
	}{
		{"One server", server.client, servers{server}, 1, 0.8},
		{"One server", server.client, servers{server}, few, 2.3},
		{"One server", server.client, servers{server}, b.callers, 5},
		{"Cluster", clustered, nodes, few, 1.7},
		{"Cluster", clustered, nodes, b.callers, 3},
		{"TLS", secured, servers{server}, 1, 0.8},
		{"TLS", secured, servers{server}, few, 2.3},
		{"TLS", secured, servers{server}, b.callers, 5},
	} {
		title := c.name + ", " + plural(c.callers, "caller")
		got, err := b.interleave(ctx, title, field, func(who *contestant) (figures, error) {
			for _, s := range c.servers {
				if err := s.restore(ctx, nil); err != nil {
					return nil, err
				}
			}
			return b.topologyTurn(ctx, c.client, c.servers, who, load{callers: c.callers, keys: b.redisKeys, left: clientLimit - 1})
		})
		if err != nil {
			return err
		}
		rates.add(title, 1, got.column(thousands))
		cpu.add(title, 1, got.column(redisCPU))
		r.target("Topology: "+title+" (against redis_rate)", sluiceBucket, got.get(sluiceBucket, thousands)/got.get(redisRate, thousands), atLeast(c.goal, "×"))
	}
	r.print("Topologies", fmt.Sprintf("Each turn starts on empty servers, and takes %s in order, with a limit of %d. The cluster has %d nodes, on the same cores. TLS is the one server's own.",
		plural(b.redisKeys, "key"), clientLimit, len(nodes)), rates, cpu)
	return nil
}

func (b *bench) topologyTurn(ctx context.Context, rdb redis.UniversalClient, all servers, c *contestant, l load) (_ figures, err error) {
	limit, _ := l.limit(c)
	e, err := c.onRedis(b, rdb, limit)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	clients := c.shuffled(0, l.keys, l.keys)
	// This opens the connections and loads the scripts, and is the first client's first request.
	if err := e.expect(clients[0], true); err != nil {
		return nil, err
	}
	if err := together(l.callers, func(worker int) error { return e.expect(c.client(l.keys+worker), true) }); err != nil {
		return nil, err
	}
	before, err := all.cpu(ctx)
	if err != nil {
		return nil, err
	}
	n, took, err := b.drive(e, l, clients)
	if err != nil {
		return nil, err
	}
	after, err := all.cpu(ctx)
	got := figures{thousands: float64(n) / took.Seconds() / 1000, redisCPU: nanosEach(after-before, n) / 1000}
	return got, errors.Join(err, b.checkShared(rdb, c, l, clients[0], (n+l.keys-1)/l.keys))
}

// sluiceWithGlobal has a token bucket for each client, beside one for everybody.
func sluiceWithGlobal(advance time.Duration) *contestant {
	c := &contestant{name: "Sluice, and a global rule", ours: true}
	if advance > 0 {
		c.name += " with Advance"
	}
	c.onRedis = func(b *bench, rdb redis.UniversalClient, n int) (*entry, error) {
		return b.sluiceOnRedis(rdb,
			core.Rule{Name: "api", Limit: core.TokenBucket(int64(n), window)},
			core.Rule{Name: "all", Limit: core.TokenBucket(plenty, window), Key: core.Global(), Advance: advance})
	}
	return c
}

// redisRateWithGlobal does the same job, in two calls.
var redisRateWithGlobal = &contestant{name: "redis_rate, and a global rule", onRedis: func(b *bench, rdb redis.UniversalClient, n int) (*entry, error) {
	own, ownErr := redisRate.onRedis(b, rdb, n)
	all, allErr := redisRate.onRedis(b, rdb, plenty)
	return &entry{decide: func(c client) (bool, error) {
		if allowed, err := own.decide(c); !allowed {
			return false, err
		}
		return all.decide(client{text: "everybody"})
	}}, errors.Join(ownErr, allErr)
}}

type servers []*redisServer

// cpu returns how much the servers have used since they started.
func (all servers) cpu(ctx context.Context) (total time.Duration, _ error) {
	for _, s := range all {
		u, err := s.usage(ctx)
		if err != nil {
			return 0, err
		}
		total += u.cpu
	}
	return total, nil
}

func (all servers) stop() {
	for _, s := range all {
		s.stop()
	}
}

// startCluster starts three nodes that keep their files in dir. The caller must
// stop those that it returns, even with an error.
func startCluster(ctx context.Context, dir string) (nodes servers, _ error) {
	const size, slots = 3, 16384
	for i := range size {
		busAddr, err := process.FreeAddr()
		if err != nil {
			return nodes, err
		}
		_, bus, _ := net.SplitHostPort(busAddr)
		node, err := startRedis(ctx, "--cluster-enabled", "yes", "--cluster-port", bus, "--dir", dir, "--cluster-config-file", bus+".conf")
		if err != nil {
			return nodes, err
		}
		errs := []error{node.client.ClusterAddSlotsRange(ctx, i*slots/size, (i+1)*slots/size-1).Err()}
		host, port, _ := net.SplitHostPort(node.client.Options().Addr)
		for _, other := range nodes {
			errs = append(errs, other.client.Do(ctx, "cluster", "meet", host, port, bus).Err())
		}
		nodes = append(nodes, node)
		if err := errors.Join(errs...); err != nil {
			return nodes, err
		}
	}
	deadline := time.Now().Add(30 * time.Second)
	for _, node := range nodes {
		for !strings.Contains(node.client.ClusterInfo(ctx).Val(), "cluster_state:ok") {
			if time.Now().After(deadline) || ctx.Err() != nil {
				return nodes, errors.New("the cluster did not form")
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nodes, nil
}
