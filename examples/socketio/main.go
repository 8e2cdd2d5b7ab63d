// This example limits a Socket.IO server's sockets and events, over polling and
// WebSocket alike. The hook itself is in limit.go.
package main

import (
	"context"
	"net/http"
	"time"

	"github.com/zishang520/socket.io/servers/socket/v3"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

const maxSockets = 20

func main() {
	demo.Main(app, "npm install && node check.mjs $URL websocket    # or polling; 3 hellos a minute for each IP")
}

func app(counters store.Store) (http.Handler, error) {
	return serve(socket.NewServer(nil, nil), counters)
}

func serve(server *socket.Server, counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{Store: counters})
	if err != nil {
		return nil, err
	}
	byIPAndEvent := core.Join(core.ByIP(), core.ByEvent())
	events, err := limiter.Gate(
		core.Rule{Name: "hello", Events: []string{"hello"}, Limit: core.SlidingWindow(3, time.Minute), Key: byIPAndEvent},
		core.Rule{Name: "report", Events: []string{"report"}, Limit: core.Concurrency(1), Key: core.ByConnection(), Timeout: 500 * time.Millisecond},
		core.Rule{Name: "events", Limit: core.TokenBucket(60, time.Minute), Key: byIPAndEvent},
	)
	if err != nil {
		return nil, err
	}
	connections, err := limiter.Gate(core.Rule{Name: "open-sockets", Limit: core.Concurrency(maxSockets)})
	if err != nil {
		return nil, err
	}
	sockets, err := event.New(event.Config{Events: events, Connections: connections, CloseAfter: 100})
	if err != nil {
		return nil, err
	}

	err = server.On("connection", func(args ...any) {
		s := args[0].(*socket.Socket)
		if limit(sockets, s, map[string]slowHandler{"report": report}) {
			_ = s.On("hello", func(args ...any) { acknowledge(args, map[string]bool{"ok": true}) })
		}
	})
	mux := http.NewServeMux()
	mux.Handle("/socket.io/", server.ServeHandler(nil))
	return mux, err
}

// report stands for work that outlasts its rule's Timeout and is worth
// finishing. An event has one acknowledgement, which the notice of the timeout
// may take, so the result goes as an event of its own.
func report(_ context.Context, s *socket.Socket, args []any) error {
	time.Sleep(time.Second)
	acknowledge(args, map[string]bool{"ok": true})
	return s.Emit("report", map[string]int{"rows": 42})
}
