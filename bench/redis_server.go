package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bench/internal/process"
)

// A redisServer is the run's own Redis.
type redisServer struct {
	process *process.Server
	client  *redis.Client
	version string
}

func startRedis(ctx context.Context, flags ...string) (*redisServer, error) {
	addr, err := process.FreeAddr()
	if err != nil {
		return nil, err
	}
	p, err := process.StartRedis(ctx, addr, flags...)
	if err != nil {
		return nil, err
	}
	s := &redisServer{process: p, client: redis.NewClient(&redis.Options{Addr: addr})}
	info := s.client.InfoMap(ctx, "server")
	if err := info.Err(); err != nil {
		s.stop()
		return nil, err
	}
	s.version = info.Item("Server", "redis_version")
	return s, nil
}

func (s *redisServer) stop() {
	_ = s.client.Close()
	s.process.Stop()
}

// usage is what Redis has done since it started.
type usage struct {
	cpu   time.Duration
	reads int // from its clients' sockets
}

func (s *redisServer) usage(ctx context.Context) (usage, error) {
	info := s.client.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return usage{}, err
	}
	user, userErr := time.ParseDuration(info.Item("CPU", "used_cpu_user") + "s")
	system, systemErr := time.ParseDuration(info.Item("CPU", "used_cpu_sys") + "s")
	reads, readsErr := strconv.Atoi(info.Item("Stats", "total_reads_processed"))
	return usage{user + system, reads}, errors.Join(userErr, systemErr, readsErr)
}

// A snapshot holds the dump of each key.
type snapshot map[string]*redis.StringCmd

func (s *redisServer) snapshot(ctx context.Context) (snapshot, error) {
	keys, err := s.client.Keys(ctx, "*").Result()
	if err != nil {
		return nil, err
	}
	dumps, pipe := snapshot{}, s.client.Pipeline()
	for _, key := range keys {
		dumps[key] = pipe.Dump(ctx, key)
	}
	_, err = pipe.Exec(ctx)
	return dumps, err
}

// restore replaces all data with a snapshot's.
func (s *redisServer) restore(ctx context.Context, dumps snapshot) error {
	pipe := s.client.Pipeline()
	pipe.FlushAll(ctx)
	for key, dump := range dumps {
		pipe.Restore(ctx, key, window, dump.Val())
	}
	_, err := pipe.Exec(ctx)
	return err
}
