package redistest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy stands between clients and a server, and can lose a reply.
type Proxy struct {
	Addr string
	lose atomic.Bool
}

// StartProxy starts a proxy for the server, which ends with t. Its clients must
// be closed by then.
func StartProxy(t testing.TB, server *Server) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String()}
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { p.serve(client, server.Addr) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		wg.Wait()
	})
	return p
}

// LoseReply lets the next EVALSHA run, and closes its connection in place of
// the reply.
func (p *Proxy) LoseReply() { p.lose.Store(true) }

func (p *Proxy) serve(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	var doomed atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		defer server.Close()
		_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
			if bytes.Contains(b, []byte("evalsha")) && p.lose.Swap(false) {
				doomed.Store(true)
			}
			return server.Write(b)
		}), client)
	})
	_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
		if doomed.Load() {
			return 0, net.ErrClosed
		}
		return client.Write(b)
	}), server)
	_ = client.Close()
	wg.Wait()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }
