package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/examples/internal/demotest"
	"github.com/sluice/sluice/internal/stores"
)

// A replica serves the app over pipes, which follow a bubble's clock.
type replica struct {
	conns chan net.Conn
}

func (r replica) Accept() (net.Conn, error) {
	if conn, ok := <-r.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (r replica) Close() error { close(r.conns); return nil }
func (replica) Addr() net.Addr { return &net.TCPAddr{} }

type pipe struct{ net.Conn }

func (pipe) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1234} }

func start(t *testing.T, open stores.Opener) replica {
	r, server := replica{make(chan net.Conn)}, &http.Server{Handler: demotest.Start(t, app, open)}
	go func() { _ = server.Serve(r) }()
	t.Cleanup(func() {
		synctest.Wait() // for the handlers to release their slots
		_ = server.Close()
	})
	return r
}

func (r replica) dial() (*websocket.Conn, *http.Response, error) {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		r.conns <- pipe{far}
		return near, nil
	}}
	return websocket.Dial(context.Background(), "ws://chat.test/ws", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
}

type client struct {
	*testing.T
	conn *websocket.Conn
}

func (r replica) join(t *testing.T) client {
	t.Helper()
	conn, _, err := r.dial()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	c := client{t, conn}
	c.expect("welcome")
	return c
}

func (c client) send(name, text string) client {
	c.Helper()
	if err := wsjson.Write(c.Context(), c.conn, message{Event: name, Text: text}); err != nil {
		c.Fatal(err)
	}
	return c
}

func (c client) expect(name string) (in message) {
	c.Helper()
	if err := wsjson.Read(c.Context(), c.conn, &in); err != nil || in.Event != name {
		c.Fatalf("got %+v, %v; want a %q event", in, err, name)
	}
	return in
}

func TestMessagesAreLimitedAcrossReplicas(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		first, second := start(t, open), start(t, open)
		ada, bob := first.join(t), first.join(t)
		for range 5 {
			ada.send("say", "hi").expect("said")
			if got := bob.expect("said"); got.From != "guest 1" || got.Text != "hi" {
				t.Errorf("bob got %+v", got)
			}
		}
		time.Sleep(3 * time.Second)
		again := second.join(t)
		want := event.Refusal{Event: "say", Message: "You are sending too fast.", Reason: core.ReasonLimit, Rule: "say", RetryAfter: 7}
		if got := *again.send("say", "hi").expect("refused").Refusal; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		time.Sleep(7 * time.Second)
		again.send("say", "hi").expect("said")
	})
}

func TestBytesAreLimitedAndRefusalsCloseTheSocket(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		c, long := start(t, open).join(t), strings.Repeat("x", 8000)
		c.send("say", long).expect("said")
		c.send("no such event", long).expect("error")
		for range 10 {
			if got := c.send("say", long).expect("refused").Refusal; got.Rule != "bytes" {
				t.Errorf("got %+v", got)
			}
		}
		if _, _, err := c.conn.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
			t.Errorf("got %v, want close code 1008", err)
		}
	})
}

func TestSlowCommandTimesOutAndAnswersLate(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		c, began := start(t, open).join(t), time.Now()
		c.send("count", "").send("say", "meanwhile").expect("said")
		if got := c.expect("refused").Refusal; got.Reason != core.ReasonTimeout || time.Since(began) != time.Second {
			t.Errorf("got %+v after %v", got, time.Since(began))
		}
		if got := c.expect("counted"); got.Text != "In the room: 1." {
			t.Errorf("got %+v", got)
		}
	})
}

func TestOpenSocketsAreLimited(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		replicas := []replica{start(t, open), start(t, open)}
		var last client
		for i := range 5 {
			last = replicas[i%2].join(t)
		}
		if _, response, err := replicas[1].dial(); response == nil || response.StatusCode != http.StatusTooManyRequests {
			t.Fatalf("a sixth socket got %v", err)
		}
		_ = last.conn.CloseNow()
		time.Sleep(time.Second)
		replicas[1].join(t)
	})
}

func TestPage(t *testing.T) {
	handler, err := app(nil)
	if err != nil {
		t.Fatal(err)
	}
	w := httptest.NewRecorder()
	if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)); !strings.Contains(w.Body.String(), `id="countdown"`) {
		t.Errorf("status %d: %s", w.Code, w.Body)
	}
}
