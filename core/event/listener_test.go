package event_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/stores"
)

// A backlog is a listener whose clients can have any address.
type backlog struct {
	conns  chan net.Conn
	errs   chan error
	ctx    context.Context
	cancel context.CancelFunc
}

func (b *backlog) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case err := <-b.errs:
		return nil, err
	case <-b.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (b *backlog) Close() error { b.cancel(); return nil }
func (*backlog) Addr() net.Addr { return &net.TCPAddr{} }

// A peer is a connection that records what became of it.
type peer struct {
	net.Conn
	addr     netip.Addr
	accepted atomic.Pointer[net.Conn]
	closed   atomic.Bool
}

func (p *peer) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(p.addr, 1234))
}
func (p *peer) Close() error { p.closed.Store(true); return nil }

func (p *peer) is(t *testing.T, want string) *peer {
	t.Helper()
	synctest.Wait()
	got := "waiting"
	if p.closed.Load() {
		got = "closed"
	} else if p.accepted.Load() != nil {
		got = "open"
	}
	if got != want {
		t.Fatalf("%v is %s, want %s", p.addr, got, want)
	}
	return p
}

func (b *backlog) dial(ip string) *peer {
	p := &peer{addr: netip.MustParseAddr(ip)}
	b.conns <- p
	return p
}

func listen(t *testing.T, gate *core.Gate) (*backlog, net.Listener) {
	b := &backlog{conns: make(chan net.Conn, 5000), errs: make(chan error, 1)}
	b.ctx, b.cancel = context.WithCancel(t.Context())
	return b, event.Listen(b, gate)
}

// serve accepts connections, and keeps them open until the test ends.
func serve(t *testing.T, gate *core.Gate) *backlog {
	b, l := listen(t, gate)
	conns := make(chan []net.Conn)
	go func() {
		var all []net.Conn
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			conn.(interface{ NetConn() net.Conn }).NetConn().(*peer).accepted.Store(&conn)
			all = append(all, conn)
		}
		conns <- all
	}()
	t.Cleanup(func() {
		_ = l.Close()
		for _, conn := range <-conns {
			_ = conn.Close()
		}
		synctest.Wait()
	})
	return b
}

func TestListenerLimits(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		b := serve(t, newGate(t, core.Config{Store: open(), Deny: []string{"203.0.113.9"}},
			core.Rule{Name: "open", Limit: core.Concurrency(2)},
			core.Rule{Name: "new", Limit: core.SlidingWindow(3, time.Minute)},
			core.Rule{Name: "service", Limit: core.Concurrency(3), Key: core.Global()}))
		b.dial("203.0.113.9").is(t, "closed")
		first, second := b.dial("192.0.2.1").is(t, "open"), b.dial("::ffff:192.0.2.1").is(t, "open")
		b.dial("192.0.2.1").is(t, "closed") // open
		b.dial("2001:db8::1").is(t, "open")
		b.dial("192.0.2.3").is(t, "closed") // service

		_ = (*first.accepted.Load()).Close()
		b.dial("192.0.2.1").is(t, "open")
		_ = (*second.accepted.Load()).Close()
		b.dial("192.0.2.1").is(t, "closed") // new
		time.Sleep(time.Minute)
		b.dial("192.0.2.1").is(t, "open")
	})
}

func TestWaitingConnectionsHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := serve(t, newGate(t, core.Config{}, core.Rule{Name: "open", Limit: core.Concurrency(1).Queue(2000)}))
		first, second := b.dial("192.0.2.1").is(t, "open"), b.dial("192.0.2.1").is(t, "waiting")
		for range 1500 {
			b.dial("192.0.2.1")
		}
		b.dial("192.0.2.2").is(t, "open")
		_ = (*first.accepted.Load()).Close()
		second.is(t, "open")

		last := b.dial("192.0.2.1").is(t, "waiting")
		_ = b.Close()
		last.is(t, "closed")
		second.is(t, "open")
	})
}

// A slowStore takes a second over its first few calls.
type slowStore struct {
	store.Store
	slow atomic.Int64
}

func (s *slowStore) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	if s.slow.Add(-1) >= 0 {
		time.Sleep(time.Second)
	}
	return s.Store.Apply(ctx, ops, results)
}

func TestListenerWithASlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &slowStore{Store: memstore.New(memstore.Config{})}
		b := serve(t, newGate(t, core.Config{Store: s}, core.Rule{Name: "new", Limit: core.TokenBucket(5000, time.Second)}))
		s.slow.Store(1)
		slow := b.dial("192.0.2.1").is(t, "waiting")
		b.dial("192.0.2.2").is(t, "open")
		time.Sleep(time.Second)
		slow.is(t, "open")

		s.slow.Store(2000)
		for range 2000 {
			slow = b.dial("192.0.2.1")
		}
		if synctest.Wait(); s.slow.Load() != 2000-1024 {
			t.Errorf("the store has %d calls at once", 2000-s.slow.Load())
		}
		time.Sleep(2 * time.Second)
		slow.is(t, "open")
	})
}

func TestListenerTimeoutAndPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := serve(t, newGate(t, core.Config{}, core.Rule{
			Name: "open", Limit: core.Concurrency(1), Timeout: time.Minute,
			When: func(r *core.Request) bool { return r.IP.Is4() || r.HTTP.Host == "" },
		}))
		b.dial("2001:db8::1").is(t, "closed")
		first := b.dial("192.0.2.1").is(t, "open")
		time.Sleep(time.Minute)
		first.is(t, "closed")
		b.dial("192.0.2.1").is(t, "open")
	})
}

func TestAcceptErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, l := listen(t, newGate(t, core.Config{}))
		full := errors.New("too many open files")
		b.errs <- full
		if _, err := l.Accept(); !errors.Is(err, full) {
			t.Errorf("got %v", err)
		}
		b.dial("192.0.2.1")
		if _, err := l.Accept(); err != nil {
			t.Errorf("after an error: %v", err)
		}
		for range 10 {
			b.dial("192.0.2.1")
		}
		if synctest.Wait(); len(b.conns) < 8 {
			t.Errorf("only %d connections are left in the backlog, with nobody accepting", len(b.conns))
		}
		_ = l.Close()
		if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestListenerUnderHTTPS(t *testing.T) {
	gate := newGate(t, core.Config{}, core.Rule{Name: "new", Limit: core.FixedWindow(2, time.Hour)})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		_, _ = io.WriteString(w, "hello")
	}))
	server.Listener = event.Listen(server.Listener, gate)
	server.StartTLS()
	defer server.Close()
	for i := range 3 {
		response, err := server.Client().Get(server.URL)
		if (err == nil) != (i < 2) {
			t.Fatalf("connection %d: %v", i+1, err)
		}
		if err == nil {
			_ = response.Body.Close()
		}
	}
}
