package event_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/internal/stores"
)

var hello = core.Rule{Name: "hello", Events: []string{"hello"}, Limit: core.SlidingWindow(3, time.Minute), Key: core.Join(core.ByIP(), core.ByEvent())}

func TestTenEventsASecondApart(t *testing.T) {
	for _, replicas := range []int{1, 2} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				var clients []*client
				for range replicas {
					clients = append(clients, only(t, core.Config{Store: open()}, hello))
				}
				results, refusals := 0, 0
				for i := range 10 {
					want := event.Refusal{Event: "hello", Message: "Too many requests.", Reason: core.ReasonLimit, Rule: "hello", RetryAfter: int64(60 - i)}
					_ = clients[i%replicas].Do(event.Event{Name: "hello", Reply: func(got event.Refusal) {
						if refusals++; got != want {
							t.Errorf("got %+v, want %+v", got, want)
						}
					}}, func(context.Context) error { results++; return nil })
					time.Sleep(time.Second)
				}
				if results != 3 || refusals != 7 {
					t.Errorf("%d results and %d refusals", results, refusals)
				}
			})
		})
	}
}

func TestReconnecting(t *testing.T) {
	one := core.FixedWindow(1, time.Hour)
	sockets := newSockets(t, event.Config{Events: newGate(t, core.Config{},
		core.Rule{Name: "ip", Events: []string{"ip"}, Limit: one},
		core.Rule{Name: "user", Events: []string{"user"}, Limit: one, Key: core.ByUser()},
		core.Rule{Name: "socket", Events: []string{"socket"}, Limit: one, Key: core.Join(core.ByIP(), core.ByConnection())},
	)})
	for _, step := range []struct{ ip, user, want string }{
		{"192.0.2.1", "ada", "ip user socket"},
		{"192.0.2.1", "ada", "socket"},
		{"192.0.2.2", "ada", "ip socket"},
		{"192.0.2.1", "bob", "user socket"},
	} {
		handshake := from(step.ip)
		handshake.User = step.user
		c := connect(t, sockets, handshake)
		var allowed []string
		for _, name := range []string{"ip", "user", "socket", "ip", "user", "socket"} {
			if c.allows(name) {
				allowed = append(allowed, name)
			}
		}
		if c.Close(); strings.Join(allowed, " ") != step.want {
			t.Errorf("%+v: got %v", step, allowed)
		}
	}
}

func TestUnlistedNamesShareACounterAndALabel(t *testing.T) {
	labels := map[string]bool{}
	c := only(t, core.Config{Observe: func(d core.Decision) { labels[d.Client()] = true }},
		hello, core.Rule{Name: "each", Limit: core.FixedWindow(2, time.Hour), Key: core.ByEvent()})
	for i, name := range []string{"a", "", "HELLO", "hello ", "\x00\xff", "b"} {
		if c.allows(name) != (i < 2) {
			t.Errorf("%q: wrong verdict", name)
		}
	}
	if len(labels) != 1 || !labels["event=(other)"] {
		t.Errorf("labels: %v", labels)
	}
	if !c.allows("hello") {
		t.Error("a listed name shares their counter")
	}
	var echoed string
	_ = c.Do(event.Event{Name: "x" + strings.Repeat("é", 1<<10), Reply: func(r event.Refusal) { echoed = r.Event }}, nothing)
	if echoed != "x"+strings.Repeat("é", 63) {
		t.Errorf("a long name came back as %q", echoed)
	}
}

func TestSizeAsCost(t *testing.T) {
	c := only(t, core.Config{}, core.Rule{Name: "bytes", Limit: core.FixedWindow(100, time.Hour), Cost: event.Size})
	for _, step := range []struct {
		size int
		want core.Reason
	}{{60, ""}, {41, core.ReasonLimit}, {101, core.ReasonNeverFits}, {-1, core.ReasonBadRequest}, {40, ""}, {1, core.ReasonLimit}} {
		if err := c.Do(event.Event{Size: step.size}, nothing); event.RefusalOf(err).Reason != step.want {
			t.Errorf("%+v: got %v", step, err)
		}
	}
}

func TestHandlersRefundAndSettle(t *testing.T) {
	c := only(t, core.Config{},
		core.Rule{Name: "login", Events: []string{"login"}, Limit: core.FixedWindow(1, time.Hour), Refund: core.Succeeded},
		core.Rule{Name: "tokens", Events: []string{"ask"}, Limit: core.FixedWindow(5, time.Hour), Settle: true, Timeout: time.Hour})
	wrong := errors.New("wrong password")
	if !c.allows("login") || !errors.Is(c.Do(event.Event{Name: "login"}, func(context.Context) error { return wrong }), wrong) || c.allows("login") {
		t.Error("want a success to be refunded, and a failure to count")
	}
	err := c.Do(event.Event{Name: "ask"}, func(ctx context.Context) error { return core.Settle(ctx, "tokens", 5) })
	if err != nil || c.allows("ask") {
		t.Errorf("the cost was not settled: %v", err)
	}
}

func TestCloseAfterRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, core.Config{}, core.Rule{Name: "none", Events: []string{"no"}, Limit: core.FixedWindow(0, time.Hour)})
		c := connect(t, newSockets(t, event.Config{Events: gate, CloseAfter: 3, CloseWindow: 10 * time.Second}), from("192.0.2.1"))
		for _, pause := range []time.Duration{0, 5 * time.Second, 5 * time.Second, time.Second} {
			time.Sleep(pause)
			_ = c.Do(c.work("yes", 0)) // an allowed event clears nothing
			_ = c.Do(event.Event{Name: "no"}, nothing)
		}
		if err := c.Do(c.work("yes", 0)); !errors.Is(err, event.ErrClosed) || c.Context().Err() == nil {
			t.Errorf("after closing: %v", err)
		}
		c.expect("0s yes done", "5s yes done", "10s yes done", "11s yes done", "11s closed 1008")
	})
}

func TestClientThatKeepsToEachWaitIsNotClosed(t *testing.T) {
	for _, limit := range []core.Limit{core.SlidingWindow(5, 10*time.Second), core.TokenBucket(1, 1500*time.Millisecond), core.FixedWindow(2, time.Second)} {
		synctest.Test(t, func(t *testing.T) {
			gate := newGate(t, core.Config{}, core.Rule{Name: "say", Limit: limit})
			c := connect(t, newSockets(t, event.Config{Events: gate, CloseAfter: 2}), from("192.0.2.1"))
			refusals, wait := 0, time.Duration(0)
			say := event.Event{Name: "say", Reply: func(r event.Refusal) { refusals, wait = refusals+1, time.Duration(r.RetryAfter)*time.Second }}
			for ; refusals < 50; time.Sleep(wait) {
				if wait = 0; errors.Is(c.Do(say, nothing), event.ErrClosed) {
					t.Fatalf("%v: closed after %d refusals", limit, refusals)
				}
			}
			for range 10 {
				_ = c.Do(say, nothing)
			}
			if err := c.Do(say, nothing); !errors.Is(err, event.ErrClosed) {
				t.Errorf("%v: a flood got %v", limit, err)
			}
		})
	}
}

func TestTimeoutsAndDropsDoNotClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, core.Config{}, core.Rule{Name: "one", Limit: core.Concurrency(1).Queue(1).DropOldest(), Timeout: time.Second})
		c := connect(t, newSockets(t, event.Config{Events: gate, CloseAfter: 1}), from("192.0.2.1"))
		c.Go(c.work("a", 2*time.Second))
		time.Sleep(time.Millisecond)
		c.Go(c.work("b", 0))
		c.Go(c.work("c", 0))
		c.expect("1ms b dropped", "1s a timeout", "1.001s c timeout", "2s a done")
	})
}

func TestPanicsAreLoggedAndSampled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		sockets := newSockets(t, event.Config{Events: newGate(t, core.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))},
			core.Rule{Name: "one", Events: []string{"listed", "other"}, Limit: core.Concurrency(1)})})
		fail := func(context.Context) error { panic("oh\nno") }
		for range 50 {
			c := connect(t, sockets, from("192.0.2.1"))
			c.Post(event.Event{Name: "listed"}, fail)
			if err := c.Do(event.Event{Name: "listed"}, fail); !errors.Is(err, event.ErrPanicked) || !c.allows("listed") {
				t.Fatalf("got %v, or the slot has leaked", err)
			}
		}
		time.Sleep(10 * time.Second)
		connect(t, sockets, from("192.0.2.1")).Go(event.Event{Name: "secret"}, fail)
		synctest.Wait()
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		if len(lines) != 2 || !strings.Contains(lines[0], `event=listed panic="oh\nno"`) || !strings.Contains(lines[0], "guard_test.go") ||
			!strings.Contains(lines[1], "event=(other)") || !strings.Contains(lines[1], "skipped=99") {
			t.Errorf("log:\n%s", &log)
		}
	})
}

func TestPanicsInRulesAndRepliesAreCaught(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := only(t, core.Config{},
			core.Rule{Name: "key", Events: []string{"key"}, Limit: core.Cooldown(time.Hour), Key: core.KeyFunc(func(*core.Request) string { panic("key") })},
			core.Rule{Name: "slow", Events: []string{"slow"}, Limit: core.Unlimited(), Timeout: time.Second})
		c.Post(c.work("key", 0))
		c.Post(event.Event{Name: "slow", Reply: func(event.Refusal) { panic("reply") }}, func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		})
		c.Post(c.work("next", 0))
		c.expect("1s next done")
	})
}

func TestConnectionsGate(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		replica := func() *event.Sockets {
			return newSockets(t, event.Config{
				Events:      newGate(t, core.Config{}),
				Connections: newGate(t, core.Config{Store: open()}, core.Rule{Name: "open", Limit: core.Concurrency(1), Timeout: time.Hour}),
			})
		}
		first, second := replica(), replica()
		c := connect(t, first, from("192.0.2.1"))
		time.Sleep(5 * time.Minute) // longer than a lease
		if _, err := second.Open(from("192.0.2.1"), nil); event.RefusalOf(err).Rule != "open" {
			t.Errorf("a second socket got %v", err)
		}
		c.Close()
		c.expect()

		c = connect(t, second, from("192.0.2.1"))
		time.Sleep(time.Hour)
		c.expect("1h0m0s closed 1008")
		connect(t, first, from("192.0.2.1"))
	})
}

func TestNoClient(t *testing.T) {
	c := connect(t, newSockets(t, event.Config{Events: newGate(t, core.Config{}, hello)}), nil)
	if err := c.Do(event.Event{Name: "hello"}, nothing); event.RefusalOf(err).Reason != core.ReasonNoClient {
		t.Errorf("got %v", err)
	}
}

func TestConfigMistakes(t *testing.T) {
	gate := newGate(t, core.Config{})
	for want, config := range map[string]event.Config{
		"Events: the gate is nil":     {},
		"Connections: it is the gate": {Events: gate, Connections: gate},
		"CloseAfter: it is negative":  {Events: gate, CloseAfter: -1},
		"CloseWindow: it is negative": {Events: gate, CloseAfter: 1, CloseWindow: -1},
		"CloseWindow: it would never": {Events: gate, CloseWindow: time.Second},
		"MaxPending: it is negative":  {Events: gate, MaxPending: -1},
	} {
		if _, err := event.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkDo(b *testing.B) {
	sockets := newSockets(b, event.Config{Events: newGate(b, core.Config{}, core.Rule{Name: "all", Limit: core.TokenBucket(1e12, time.Second)})})
	guard, _ := sockets.Open(from("192.0.2.1"), nil)
	defer guard.Close()
	for b.Loop() {
		if err := guard.Do(event.Event{Name: "hello"}, nothing); err != nil {
			b.Fatal(err)
		}
	}
}
