package event

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/keypart"
)

// Config configures [Sockets]. Only Events is required.
type Config struct {
	// Events is the gate that each event passes.
	Events *core.Gate
	// Connections is a gate that each socket passes once, in [Sockets.Open]. Its slots are held until
	// the guard closes, and its Timeout closes the socket. Socket.IO needs this gate, since polling
	// has no connection for middleware to watch.
	Connections *core.Gate

	// CloseAfter closes a socket at this many refusals within CloseWindow. Timeouts, events dropped
	// from a queue and failures of the store do not count, nor does a refusal whose wait the client
	// has kept to. The default, 0, never closes a socket.
	CloseAfter int
	// CloseWindow defaults to a minute.
	CloseWindow time.Duration

	// MaxPending caps the events of one socket that are waiting or running, each of which has a
	// goroutine. Further events are refused as busy. The default is 128.
	MaxPending int
}

const (
	defaultCloseWindow = time.Minute
	defaultMaxPending  = 128
)

// check returns what is wrong with the config.
func (c *Config) check() error {
	var errs []error
	for _, check := range []struct {
		failed bool
		text   string
	}{
		{c.Events == nil, "Events: the gate is nil; check the error from Limiter.Gate"},
		{c.Events != nil && c.Events == c.Connections, "Connections: it is the gate in Events; give it one of its own"},
		{c.CloseAfter < 0, "CloseAfter: it is negative; give a count, or 0 never to close"},
		{c.CloseWindow < 0, "CloseWindow: it is negative; give a duration, or 0 for a minute"},
		{c.CloseWindow > 0 && c.CloseAfter == 0, "CloseWindow: it would never be used; set CloseAfter"},
		{c.MaxPending < 0, "MaxPending: it is negative; give a count, or 0 for 128"},
	} {
		if check.failed {
			errs = append(errs, fmt.Errorf("sluice: event.Config.%s", check.text))
		}
	}
	return errors.Join(errs...)
}

// Sockets makes a guard for each of a service's sockets. It is safe for
// concurrent use and has nothing to close.
type Sockets struct {
	config Config
	panics panicLog
}

// New returns Sockets, or an error that names each invalid field of config.
func New(config Config) (*Sockets, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.CloseWindow = cmp.Or(config.CloseWindow, defaultCloseWindow)
	config.MaxPending = cmp.Or(config.MaxPending, defaultMaxPending)
	return &Sockets{config: config, panics: panicLog{gate: config.Events}}, nil
}

// PolicyViolation is the WebSocket close code with which a guard ends a socket.
const PolicyViolation = 1008

// Open returns the guard for a new socket, which the caller must close. The
// only error is a [*core.RefusedError] from [Config.Connections].
//
// The handshake is from an adapter's Request function, before its handler has
// returned, or is any other request. The guard keeps a copy, with the client's
// IP, user, plan and route as they are now.
//
// closeSocket is called at most once, when the guard ends the socket. If closeSocket is nil, the guard
// only closes itself.
func (s *Sockets) Open(handshake *core.Request, closeSocket func(code int, reason string)) (*Guard, error) {
	g := &Guard{sockets: s, client: s.keep(handshake), closeSocket: closeSocket}
	ctx := context.Background()
	if g.client.HTTP != nil {
		ctx = g.client.HTTP.Context()
	}
	if gate := s.config.Connections; gate != nil {
		g.socket, _ = gate.Enter(ctx, &g.client)
		if !g.socket.Allowed { // Enter returns no error, because ctx never ends.
			return nil, g.socket.Err()
		}
	}
	g.ctx, g.cancel = context.WithCancel(ctx)
	life, cancel := g.socket.Context(g.ctx)
	if _, timed := life.Deadline(); timed {
		context.AfterFunc(life, func() {
			defer cancel()
			defer s.panics.catch("", nil)
			g.expel("the connection has been open too long")
		})
	}
	return g, nil
}

// keep returns a copy of the handshake that stays valid after the handshake's context has ended and
// the framework has recycled its own context.
func (s *Sockets) keep(handshake *core.Request) core.Request {
	var live core.Request
	if handshake != nil {
		live = *handshake
	}
	live = s.config.Events.Limiter().Identify(live)
	kept := core.Request{
		IP: live.IP, User: live.User, Plan: live.Plan,
		Connection: cmp.Or(live.Connection, rand.Text()), Parts: map[string]string{},
	}
	maps.Copy(kept.Parts, live.Parts)
	if route := live.Route(); route != "" {
		kept.Parts[keypart.Route] = route
	}
	if live.HTTP == nil {
		return kept
	}
	kept.HTTP = live.HTTP.Clone(context.WithoutCancel(live.HTTP.Context()))
	kept.HTTP.Body = http.NoBody
	kept.HTTP.ContentLength = 0
	if source, ok := live.Source.(core.Detacher); ok {
		detached := source.Detach(kept.HTTP)
		kept.HTTP = detached.HTTP
		kept.Source = detached.Source
	}
	return kept
}
