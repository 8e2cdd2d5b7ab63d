// This example is a WebSocket chat that limits open sockets, messages, bytes
// and a slow command.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

//go:embed page.html
var page []byte

const (
	maxMessage  = 8 << 10
	countPeriod = 1500 * time.Millisecond // how long the slow command takes
)

func main() {
	demo.Main(app, "open $URL in two tabs, and send six messages quickly")
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{Store: counters})
	if err != nil {
		return nil, err
	}
	gate, err := limiter.Gate(
		core.Rule{Name: "say", Events: []string{"say"}, Limit: core.SlidingWindow(5, 10*time.Second), Message: "You are sending too fast."},
		core.Rule{Name: "count", Events: []string{"count"}, Limit: core.Concurrency(1).Queue(1).DropOldest(), Key: core.ByConnection(), Timeout: time.Second},
		core.Rule{Name: "events", Limit: core.TokenBucket(60, time.Minute), Key: core.Join(core.ByIP(), core.ByEvent())},
		core.Rule{Name: "bytes", Limit: core.TokenBucket(16<<10, time.Minute), Cost: event.Size, Message: "You have sent too much text."},
	)
	if err != nil {
		return nil, err
	}
	sockets, err := event.New(event.Config{Events: gate, CloseAfter: 10})
	if err != nil {
		return nil, err
	}

	router := chi.NewRouter()
	router.Get("/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(page)
	})
	router.With(chilimit.New(limiter,
		core.Rule{Name: "open-sockets", Limit: core.Concurrency(5)},
		core.Rule{Name: "new-sockets", Limit: core.SlidingWindow(30, time.Minute)},
	)).Handle("/ws", &chat{sockets: sockets})
	return router, nil
}

type chat struct {
	sockets *event.Sockets
	room    room
}

// A message is what goes over the socket, either way.
type message struct {
	Event   string         `json:"event"`
	From    string         `json:"from,omitempty"`
	Text    string         `json:"text,omitempty"`
	Refusal *event.Refusal `json:"refusal,omitempty"`
}

func (c *chat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(maxMessage)

	guard, err := c.sockets.Open(chilimit.Request(r), func(code int, reason string) {
		_ = conn.Close(websocket.StatusCode(code), reason)
	})
	if err != nil {
		return
	}
	defer guard.Close()

	me := c.room.join(guard.Context(), conn)
	defer c.room.leave(me)
	for {
		_, data, err := conn.Read(guard.Context())
		if err != nil {
			return
		}
		var in message
		if json.Unmarshal(data, &in) != nil {
			in = message{} // it still counts, as an event with no name
		}
		// A refusal returns the text, so that the page can offer it again.
		reply := func(refusal event.Refusal) { me.write(message{Event: "refused", Text: in.Text, Refusal: &refusal}) }
		e := event.Event{Name: in.Event, Size: len(data), Reply: reply}
		if in.Event == "count" {
			guard.Go(e, func(context.Context) error { return c.count(me) })
		} else {
			_ = guard.Do(e, func(context.Context) error { return c.handle(me, in) })
		}
	}
}

func (c *chat) handle(me *member, in message) error {
	if in.Event == "say" {
		c.room.broadcast(message{Event: "said", From: me.name, Text: in.Text})
	} else {
		me.write(message{Event: "error", Text: `Send JSON such as {"event": "say", "text": "hello"}.`})
	}
	return nil
}

// count stands for work that outlasts its rule's Timeout and is worth finishing.
func (c *chat) count(me *member) error {
	time.Sleep(countPeriod)
	me.write(message{Event: "counted", Text: c.room.describe()})
	return nil
}
