package main

import (
	"net/http/httptest"
	"reflect"
	"testing"
	"time"

	"github.com/zishang520/socket.io/clients/engine/v3"
	"github.com/zishang520/socket.io/clients/socket/v3"
	servers "github.com/zishang520/socket.io/servers/socket/v3"
	"github.com/zishang520/socket.io/v3/pkg/types"

	"github.com/sluice/sluice/internal/stores"
)

// patience only ends a test that has failed.
const patience = 30 * time.Second

type object = map[string]any

// A dialer connects to one of two replicas.
type dialer func(replica int) *client

// each runs test over both transports and on both stores.
func each(t *testing.T, test func(*testing.T, dialer)) {
	for name, transport := range map[string]engine.TransportCtor{"polling": socket.Polling, "websocket": socket.WebSocket} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stores.EachLive(t, func(t *testing.T, open stores.Opener) {
				replicas := []replica{start(t, open), start(t, open)}
				test(t, func(i int) *client { return replicas[i].dial(t, transport) })
			})
		})
	}
}

type replica struct {
	server *servers.Server
	url    string
	ready  chan struct{} // the server greets a socket before it can take its events
}

func start(t *testing.T, open stores.Opener) replica {
	server := servers.NewServer(nil, nil)
	handler, err := serve(server, open())
	if err != nil {
		t.Fatal(err)
	}
	ready := make(chan struct{}, 1)
	_ = server.On("connection", func(...any) { ready <- struct{}{} })
	web := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.Close(nil)
		_ = web.Config.Close() // httptest's own Close waits for long polls
	})
	return replica{server, web.URL, ready}
}

type client struct {
	*testing.T
	server *servers.Server
	socket *socket.Socket
	heard  chan heard
}

// heard is an event from the server, or an acknowledgement, named "ack".
type heard struct {
	name string
	data object
}

// dial may take several tries, as the Go client listens for its handshake only
// after asking for it, and can miss a quick answer.
func (r replica) dial(t *testing.T, transport engine.TransportCtor) *client {
	for wait := 100 * time.Millisecond; wait < patience; wait *= 2 {
		options := socket.DefaultOptions()
		options.SetTransports(types.NewSet(transport))
		options.SetReconnection(false)
		options.SetAutoConnect(false)
		options.SetTimeout(time.Hour)
		manager := socket.NewManager(r.url, options)
		c := &client{t, r.server, manager.Socket("/", nil), make(chan heard, 1000)}
		for _, name := range []string{"connect", "disconnect", "refused", "report"} {
			_ = c.socket.On(types.EventName(name), func(args ...any) { c.hear(name, args) })
		}
		opened := make(chan bool, 1)
		giveUp := time.AfterFunc(wait, func() { opened <- false })
		manager.Open(func(err error) {
			if err == nil && giveUp.Stop() {
				c.socket.Connect() // here, so that it comes before the first long poll
				opened <- true
			}
		})
		if <-opened {
			t.Cleanup(func() { c.socket.Close() })
			c.expect("connect")
			<-r.ready
			return c
		}
	}
	t.Fatal("cannot connect")
	return nil
}

func (c *client) hear(name string, args []any) {
	h := heard{name: name}
	if len(args) > 0 {
		h.data, _ = args[0].(object)
	}
	c.heard <- h
}

// nudge ends the long poll of a socket, as the Go client sends nothing during one.
func (c *client) nudge(id string) { _ = c.server.To(servers.Room(id)).Emit("nudge") }

func (c *client) next() heard {
	c.Helper()
	for began := time.Now(); time.Since(began) < patience; c.nudge(c.socket.Id()) {
		select {
		case h := <-c.heard:
			return h
		case <-time.After(10 * time.Millisecond):
		}
	}
	c.Fatal("the server has not answered")
	return heard{}
}

func (c *client) expect(name string) object {
	c.Helper()
	h := c.next()
	if h.name != name {
		c.Fatalf("got %+v, want %s", h, name)
	}
	return h.data
}

func (c *client) ask(name string) heard {
	c.Helper()
	c.socket.EmitWithAck(name)(func(args []any, _ error) { c.hear("ack", args) })
	return c.next()
}

func TestHelloIsLimitedAcrossSocketsAndReplicas(t *testing.T) {
	each(t, func(t *testing.T, dial dialer) {
		clients := []*client{dial(0), dial(1)}
		for i := range 10 {
			got := clients[i%2].ask("hello").data
			retry, _ := got["retry_after"].(float64)
			want := object{"ok": true}
			if i >= 3 {
				want = object{"error": "Too many requests.", "retry_after": min(max(retry, 1), 60)}
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("hello %d: got %v, want %v", i+1, got, want)
			}
		}
		fresh := dial(0)
		_ = fresh.socket.Emit("hello")
		if got := fresh.expect("refused"); got["rule"] != "hello" {
			t.Errorf("a new socket, with no acknowledgement, got %v", got)
		}
	})
}

func TestSlowHandlerTimesOutAndAnswersLate(t *testing.T) {
	each(t, func(t *testing.T, dial dialer) {
		c := dial(0)
		if got := c.ask("report"); got.data["error"] != "The request took too long." {
			t.Errorf("first: %v", got)
		}
		if got := c.expect("report"); got["rows"] != 42.0 {
			t.Errorf("then: %v", got)
		}
	})
}

func TestOpenSocketsAreLimited(t *testing.T) {
	each(t, func(t *testing.T, dial dialer) {
		var last *client
		for i := range maxSockets {
			if last = dial(i % 2); last.ask("hello").name != "ack" {
				t.Fatalf("socket %d was refused", i+1)
			}
		}
		extra := dial(0)
		if got := extra.expect("refused"); got["rule"] != "open-sockets" {
			t.Errorf("got %v", got)
		}
		extra.expect("disconnect")

		id := last.socket.Id()
		last.socket.Close()
		for began := time.Now(); dial(0).ask("hello").name != "ack"; last.nudge(id) {
			if time.Since(began) > patience {
				t.Fatal("a closed socket has kept its slot")
			}
		}
	})
}

func TestRefusalsCloseTheSocket(t *testing.T) {
	each(t, func(_ *testing.T, dial dialer) {
		c := dial(0)
		for range 3 + 99 {
			_ = c.socket.Emit("hello")
		}
		for range 99 {
			c.expect("refused")
		}
		_ = c.socket.Emit("hello")
		c.expect("refused")
		c.expect("disconnect")
	})
}
