package main

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	"github.com/redis/go-redis/v9"
)

// window is the span of every limit. It is long, so that no quota comes back
// during a run and every key has to be remembered.
const window = 24 * time.Hour

// plenty is a limit that one client cannot use up during a run.
const plenty = 1_000_000_000

// A contestant is a limiter with one algorithm.
type contestant struct {
	name string
	ours bool // it is Sluice
	// header is where it tells a client what is left, or "" if it does not.
	header string

	// These make a limiter of n per window for each client. One of them may be nil.
	inMemory func(n int) (*entry, error)
	onRedis  func(*bench, redis.UniversalClient, int) (*entry, error)
}

// An entry is one limiter. What the library does not offer is nil.
type entry struct {
	// decide is the library's own call for a verdict, without HTTP.
	decide func(client) (allowed bool, err error)

	// These make the middleware. As in a service, only the one that is mounted gets made.
	std  func(http.Handler) http.Handler
	gin  func() gin.HandlerFunc
	echo func() echo.MiddlewareFunc
	// inner is a second limiter to mount after this one, or nil.
	inner *entry

	// calls returns how many batches Sluice has sent to Redis.
	calls func() float64

	// finish ends the limiter's goroutines, and reports any failure that it hid.
	finish func() error
}

func (e *entry) close() error {
	if e.finish == nil {
		return nil
	}
	return e.finish()
}

// expect asks for a verdict, and returns an error unless it is want.
func (e *entry) expect(c client, want bool) error {
	allowed, err := e.decide(c)
	if err == nil && allowed != want {
		return fmt.Errorf("wrong verdict for %v: allowed is %t", c.addr, allowed)
	}
	return err
}

// expectLeft spends a client's quota, and returns an error unless it was n.
func (e *entry) expectLeft(c client, n int) error {
	for i := range n + 1 {
		if err := e.expect(c, i < n); err != nil {
			return fmt.Errorf("request %d, with %d left at first: %w", i+1, n, err)
		}
	}
	return nil
}

// A client is an IP address, in the form that a contestant's decide takes.
type client struct {
	addr netip.Addr
	text string // only for peers
}

// address returns the ith address of 10.0.0.0/8. It is a key; nothing is sent to it.
func address(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
}

func (c *contestant) client(i int) client {
	if c.ours || c == baseline {
		return client{addr: address(i)}
	}
	return client{address(i), address(i).String()}
}

// baseline is what the harness and the router cost by themselves.
var baseline = &contestant{name: "no limiter", inMemory: func(int) (*entry, error) {
	return &entry{decide: func(client) (bool, error) { return true, nil }}, nil
}}

var contestants = []*contestant{
	sluiceBucket, sluiceWindow,
	sethvargo, httprateAdvised, httprateDirect, ulule, throttledGCRA, tollboothBucket, echoOwn, redisRate,
}

// inMemory returns the baseline and the chosen contestants that count in memory.
func (b *bench) inMemory() []*contestant {
	field := slices.DeleteFunc(b.chosen(contestants), func(c *contestant) bool { return c.inMemory == nil })
	return slices.Insert(field, 0, baseline)
}
