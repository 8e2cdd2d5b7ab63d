package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/ginlimit"
)

var (
	sluiceBucket = sluice("Sluice, token bucket", core.TokenBucket)
	sluiceWindow = sluice("Sluice, sliding window", core.SlidingWindow)

	ours = []*contestant{sluiceBucket, sluiceWindow}

	// quiet leaves the cost of logging in, and the sampled refusals out of the tables.
	quiet = slog.New(slog.NewTextHandler(io.Discard, nil))
)

func sluice(name string, limit func(int64, time.Duration) core.Limit) *contestant {
	rule := func(n int) core.Rule { return core.Rule{Name: "api", Limit: limit(int64(n), window)} }
	return &contestant{
		name:     name,
		ours:     true,
		header:   "X-RateLimit-Remaining",
		inMemory: func(n int) (*entry, error) { return sluiceEntry(nil, rule(n)) },
		onRedis:  func(b *bench, rdb redis.UniversalClient, n int) (*entry, error) { return b.sluiceOnRedis(rdb, rule(n)) },
	}
}

func newGate(config core.Config, rules ...core.Rule) (*core.Gate, error) {
	config.Logger = quiet
	limiter, err := core.New(config)
	if err != nil {
		return nil, err
	}
	return limiter.Gate(rules...)
}

func sluiceEntry(counters store.Store, rules ...core.Rule) (*entry, error) {
	gate, err := newGate(core.Config{Store: counters}, rules...)
	if err != nil {
		return nil, err
	}
	return gateEntry(gate), nil
}

func gateEntry(gate *core.Gate) *entry {
	return &entry{
		decide: func(c client) (bool, error) {
			pass, err := gate.Enter(context.Background(), &core.Request{IP: c.addr})
			pass.Done(http.StatusOK)
			return pass.Allowed, err
		},
		std:  chilimit.FromGate(gate),
		gin:  func() gin.HandlerFunc { return ginlimit.FromGate(gate) },
		echo: func() echo.MiddlewareFunc { return echolimit.FromGate(gate) },
	}
}

func (b *bench) sluiceOnRedis(rdb redis.UniversalClient, rules ...core.Rule) (*entry, error) {
	counters := redisstore.New(rdb, redisstore.Config{Timeout: b.redisTimeout})
	e, err := sluiceEntry(counters, rules...)
	if err != nil {
		return nil, errors.Join(err, counters.Close())
	}
	e.calls = func() float64 { return counters.Stats().BatchSize.Sum }
	e.finish = func() (err error) {
		if failed := counters.Stats().Errors; failed > 0 {
			err = fmt.Errorf("%d decisions were made in memory, because Redis failed or the machine is too busy", failed)
		}
		return errors.Join(err, counters.Close())
	}
	return e, nil
}
