package event

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/work"
	"github.com/sluice/sluice/internal/wrap"
)

// maxDeciding caps the connections that a listener is asking the store about. Connections that wait
// under a rule are capped by [core.Config.MaxWaiters] instead.
const maxDeciding = 1024

// Listen returns a listener that accepts only those of inner's connections that
// the gate allows, and closes the rest. It panics if gate is nil.
//
// The client is the connection's peer. A rate limits new connections, and a [core.Concurrency] slot is
// held until the connection is closed. A Timeout closes the connection. Connections are decided
// concurrently, so a connection that waits for quota, a slot or the store holds up no other.
//
// For TLS, put this listener inside the TLS listener, so that a refused client costs no handshake.
func Listen(inner net.Listener, gate *core.Gate) net.Listener {
	if gate == nil {
		panic("event: the gate is nil; check the error from Limiter.Gate")
	}
	l := &listener{
		Listener: inner, gate: gate, panics: panicLog{gate: gate},
		deciding: make(chan struct{}, maxDeciding), wanted: make(chan struct{}),
		allowed: make(chan net.Conn), failed: make(chan error),
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	go l.pull()
	return l
}

type listener struct {
	net.Listener
	gate   *core.Gate
	panics panicLog
	ctx    context.Context
	cancel context.CancelFunc

	// deciding has an entry for each connection that is being decided.
	deciding chan struct{}
	// wanted is signalled when Accept has nothing to return.
	wanted  chan struct{}
	allowed chan net.Conn
	failed  chan error
}

// Accept asks for more connections only while none is ready, so the connections that a slow server has
// yet to take stay in the system's backlog.
func (l *listener) Accept() (net.Conn, error) {
	for l.ctx.Err() == nil {
		select {
		case conn := <-l.allowed:
			return conn, nil
		default:
		}
		select {
		case conn := <-l.allowed:
			return conn, nil
		case err := <-l.failed:
			return nil, err
		case l.wanted <- struct{}{}:
		case <-l.ctx.Done():
		}
	}
	return nil, &net.OpError{Op: "accept", Net: l.Addr().Network(), Addr: l.Addr(), Err: net.ErrClosed}
}

// Close also closes the connections that Accept has not returned.
func (l *listener) Close() error {
	l.cancel()
	return l.Listener.Close()
}

// pull takes connections from the inner listener as Accept wants them.
func (l *listener) pull() {
	defer l.cancel()
	for {
		select {
		case <-l.wanted:
		case <-l.ctx.Done():
			return
		}
		conn, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			send(l.ctx, l.failed, err)
		case send(l.ctx, l.deciding, struct{}{}):
			go l.admit(conn)
		default:
			_ = conn.Close()
		}
	}
}

// admit hands conn to Accept, or closes it.
func (l *listener) admit(conn net.Conn) {
	decided := sync.OnceFunc(func() { <-l.deciding })
	accepted := false
	defer func() {
		decided()
		if !accepted {
			_ = conn.Close()
		}
	}()
	defer l.panics.catch("", nil)

	var request core.Request
	if peer := conn.RemoteAddr(); peer != nil {
		request.IP = clientip.Parse(peer.String())
	}
	pass, err := l.gate.Enter(work.WithOnQueued(l.ctx, decided), &request)
	decided()
	if err == nil && pass.Allowed {
		conn = hold(conn, pass)
		accepted = send(l.ctx, l.allowed, conn)
	}
}

// hold wraps conn so that closing it finishes the pass, and the pass's Timeout closes it.
func hold(conn net.Conn, pass core.Pass) net.Conn {
	life, cancel := pass.Context(context.Background())
	stop := context.AfterFunc(life, func() {
		_ = conn.Close()
		pass.Done(0)
	})
	return wrap.OnClose(conn, func() {
		stop()
		cancel()
		pass.Done(0)
	})
}

// send reports whether it has sent value before ctx ended.
func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
