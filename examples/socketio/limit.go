package main

import (
	"context"
	"time"

	"github.com/zishang520/socket.io/servers/socket/v3"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
)

// A slowHandler runs inside its rules' Concurrency and Timeout. A listener added
// with On cannot, as Socket.IO does not say when one has returned.
type slowHandler func(ctx context.Context, s *socket.Socket, args []any) error

// limit puts a guard before all of a socket's events, and reports whether the
// socket itself is allowed.
func limit(sockets *event.Sockets, s *socket.Socket, slow map[string]slowHandler) bool {
	guard, err := sockets.Open(&core.Request{HTTP: s.Request().Request()}, func(int, string) { disconnect(s) })
	if err != nil {
		_ = s.Emit("refused", event.RefusalOf(err))
		disconnect(s)
		return false
	}
	_ = s.On("disconnect", func(...any) { guard.Close() })
	if s.Disconnected() || s.Conn().ReadyState() != "open" { // it has gone already
		guard.Close()
	}
	s.Use(func(packet []any, next func(error)) {
		name, _ := packet[0].(string) // a client can send a number
		e := event.Event{Name: name, Reply: func(r event.Refusal) { refuse(s, packet, r) }}
		if handler := slow[name]; handler != nil {
			guard.Go(e, func(ctx context.Context) error { return handler(ctx, s, packet[1:]) })
		} else {
			guard.Post(e, func(context.Context) error { next(nil); return nil })
		}
	})
	return true
}

// disconnect ends a socket, and then its connection. Disconnect(true) would do
// both at once, but loses what has yet to be sent, and the client reconnects.
func disconnect(s *socket.Socket) {
	s.Disconnect(false)
	time.AfterFunc(time.Second, func() { s.Conn().Close(true) })
}

// refuse tells the client, which next(err) would not.
func refuse(s *socket.Socket, packet []any, r event.Refusal) {
	if !acknowledge(packet, map[string]any{"error": r.Message, "retry_after": r.RetryAfter}) {
		_ = s.Emit("refused", r)
	}
}

// acknowledge answers an event, and reports whether the client asked for that.
func acknowledge(args []any, answer any) bool {
	if len(args) == 0 {
		return false
	}
	ack, asked := args[len(args)-1].(socket.Ack)
	if asked {
		ack([]any{answer}, nil)
	}
	return asked
}
