package event_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
)

func newGate(t testing.TB, config core.Config, rules ...core.Rule) *core.Gate {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	limiter, err := core.New(config)
	if err != nil {
		t.Fatal(err)
	}
	gate, err := limiter.Gate(rules...)
	if err != nil {
		t.Fatal(err)
	}
	return gate
}

func newSockets(t testing.TB, config event.Config) *event.Sockets {
	t.Helper()
	sockets, err := event.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return sockets
}

func from(ip string) *core.Request { return &core.Request{IP: netip.MustParseAddr(ip)} }

// A client is a guard, and a timeline of what its socket is sent.
type client struct {
	*event.Guard
	t     *testing.T
	began time.Time

	mu    sync.Mutex
	lines []string
}

func connect(t *testing.T, sockets *event.Sockets, handshake *core.Request) *client {
	t.Helper()
	c := &client{t: t, began: time.Now()}
	var err error
	if c.Guard, err = sockets.Open(handshake, func(code int, _ string) { c.note("closed %d", code) }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// only returns the one client of a limiter with the rules.
func only(t *testing.T, config core.Config, rules ...core.Rule) *client {
	t.Helper()
	return connect(t, newSockets(t, event.Config{Events: newGate(t, config, rules...)}), from("192.0.2.1"))
}

func (c *client) note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines = append(c.lines, fmt.Sprintf("%v ", time.Since(c.began))+fmt.Sprintf(format, args...))
}

// work returns an event, and a handler that takes d whatever its context does.
func (c *client) work(name string, d time.Duration) (event.Event, event.Handler) {
	return event.Event{Name: name, Reply: func(r event.Refusal) { c.note("%s %s", name, r.Reason) }},
		func(context.Context) error {
			time.Sleep(d)
			c.note("%s done", name)
			return nil
		}
}

// expect lets a minute pass and checks the timeline.
func (c *client) expect(want ...string) {
	c.t.Helper()
	time.Sleep(time.Minute)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.lines, want) {
		c.t.Errorf("\n got %q\nwant %q", c.lines, want)
	}
}

func nothing(context.Context) error { return nil }

func (c *client) allows(name string) bool { return c.Do(event.Event{Name: name}, nothing) == nil }
