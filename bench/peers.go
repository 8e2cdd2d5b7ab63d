package main

import (
	"context"
	"net"
	"net/http"

	"github.com/didip/tollbooth/v8"
	tollboothlimiter "github.com/didip/tollbooth/v8/limiter"
	"github.com/gin-gonic/gin"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"
	"github.com/go-redis/redis_rate/v10"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"github.com/redis/go-redis/v9"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	throttledmemory "github.com/throttled/throttled/v2/store/memstore"
	ululelimiter "github.com/ulule/limiter/v3"
	ululegin "github.com/ulule/limiter/v3/drivers/middleware/gin"
	ululestd "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"
	"golang.org/x/time/rate"
)

// Each peer is set up as its own documentation advises, to count by the address
// of the TCP peer. Where that leaves a choice, it gets the cheaper one.

var sethvargo = sethvargoBy(httplimit.IPKeyFunc())

func sethvargoBy(key httplimit.KeyFunc) *contestant {
	return &contestant{name: "sethvargo", header: "X-RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
		store, err := memorystore.New(&memorystore.Config{Tokens: uint64(n), Interval: window})
		if err != nil {
			return nil, err
		}
		middleware, err := httplimit.NewMiddleware(store, key)
		return &entry{
			decide: func(c client) (bool, error) {
				_, _, _, allowed, err := store.Take(context.Background(), c.text)
				return allowed, err
			},
			std:    middleware.Handle,
			finish: func() error { return store.Close(context.Background()) },
		}, err
	}}
}

// httprateAdvised takes the address from Chi's middleware, as its README does.
var httprateAdvised = &contestant{name: "httprate", header: "X-RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
	limit := httprate.LimitBy(n, window, func(r *http.Request) (string, error) {
		return httprate.CanonicalizeIP(chimiddleware.GetClientIP(r.Context())), nil
	})
	// Its only call for a verdict sets headers, so this one leaves them out.
	bare, request := httprate.NewRateLimiter(n, window, httprate.WithResponseHeaders(httprate.ResponseHeaders{})), new(http.Request)
	return &entry{
		decide: func(c client) (bool, error) { return !bare.OnLimit(nil, request, c.text), nil },
		std:    func(next http.Handler) http.Handler { return chimiddleware.ClientIPFromRemoteAddr(limit(next)) },
	}, nil
}}

// httprateDirect reads the address itself, as the deprecated LimitByIP does,
// which saves a middleware.
var httprateDirect = &contestant{name: "httprate, by RemoteAddr", header: "X-RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
	return &entry{std: httprate.LimitBy(n, window, func(r *http.Request) (string, error) {
		ip, _, err := net.SplitHostPort(r.RemoteAddr)
		return httprate.CanonicalizeIP(ip), err
	})}, nil
}}

var ulule = &contestant{
	name:     "ulule",
	header:   "X-RateLimit-Remaining",
	inMemory: func(n int) (*entry, error) { return ululeEntry(ululememory.NewStore(), n), nil },
	onRedis: func(_ *bench, rdb redis.UniversalClient, n int) (*entry, error) {
		store, err := ululeredis.NewStore(rdb)
		return ululeEntry(store, n), err
	},
}

func ululeEntry(store ululelimiter.Store, n int) *entry {
	limiter := ululelimiter.New(store, ululelimiter.Rate{Limit: int64(n), Period: window})
	return &entry{
		decide: func(c client) (bool, error) {
			state, err := limiter.Get(context.Background(), c.text)
			return !state.Reached, err
		},
		std: ululestd.NewMiddleware(limiter).Handler,
		gin: func() gin.HandlerFunc { return ululegin.NewMiddleware(limiter) },
	}
}

var throttledGCRA = &contestant{name: "throttled", header: "X-RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
	store, err := throttledmemory.NewCtx(0) // a plain map: the README's LRU of 65,536 would forget clients
	if err != nil {
		return nil, err
	}
	limiter, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerDuration(n, window), MaxBurst: n - 1})
	if err != nil {
		return nil, err
	}
	middleware := throttled.HTTPRateLimiterCtx{RateLimiter: limiter, VaryBy: &throttled.VaryBy{RemoteAddr: true}}
	return &entry{
		decide: func(c client) (bool, error) {
			refused, _, err := limiter.RateLimitCtx(context.Background(), c.text, 1)
			return !refused, err
		},
		std: middleware.RateLimit,
	}, nil
}}

var tollboothBucket = &contestant{name: "tollbooth", header: "RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
	limiter := tollbooth.NewLimiter(float64(n)/window.Seconds(), nil).
		SetBurst(n).
		SetIPLookup(tollboothlimiter.IPLookup{Name: "RemoteAddr"}).
		SetIgnoreURL(true)
	return &entry{
		decide: func(c client) (bool, error) { return !limiter.LimitReached(c.text), nil },
		std:    tollbooth.HTTPMiddleware(limiter),
	}, nil
}}

var echoOwn = &contestant{name: "Echo's own (no headers)", inMemory: func(n int) (*entry, error) {
	store := echomiddleware.NewRateLimiterMemoryStoreWithConfig(echomiddleware.RateLimiterMemoryStoreConfig{
		Rate: rate.Limit(float64(n) / window.Seconds()), Burst: n, ExpiresIn: window,
	})
	return &entry{
		decide: func(c client) (bool, error) { return store.Allow(c.text) },
		echo:   func() echo.MiddlewareFunc { return echomiddleware.RateLimiter(store) },
	}, nil
}}

var redisRate = &contestant{name: "redis_rate", onRedis: func(_ *bench, rdb redis.UniversalClient, n int) (*entry, error) {
	limiter, limit := redis_rate.NewLimiter(rdb), redis_rate.Limit{Rate: n, Burst: n, Period: window}
	return &entry{decide: func(c client) (bool, error) {
		result, err := limiter.Allow(context.Background(), c.text, limit)
		return err == nil && result.Allowed == 1, err
	}}, nil
}}
