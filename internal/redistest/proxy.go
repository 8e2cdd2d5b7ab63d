package redistest

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Proxy stands between clients and a server, as a network or a managed service does.
type Proxy struct {
	Addr string
	Link

	lose    atomic.Bool
	clients sync.Map // from net.Conn to when it last sent
}

// A Link is what a proxy does to its traffic. The zero Link passes it on.
type Link struct {
	Delay time.Duration // of each reply
	TLS   *tls.Config   // towards clients
	// NoHandshake answers HELLO and CLIENT with an error, as Envoy does.
	NoHandshake bool
}

// StartProxy starts a proxy for the server, which ends with t. Its clients must
// be closed by then.
func StartProxy(t testing.TB, server *Server) *Proxy {
	t.Helper()
	return Link{}.Start(t, server.Addr)
}

// Start is [StartProxy] for any address, over the link.
func (link Link) Start(t testing.TB, addr string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if link.TLS != nil {
		listener = tls.NewListener(listener, link.TLS)
	}
	p := &Proxy{Addr: listener.Addr().String(), Link: link}
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { p.serve(client, addr) })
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

// CloseIdle closes the connections that have sent nothing for d.
func (p *Proxy) CloseIdle(d time.Duration) {
	for client, used := range p.clients.Range {
		if time.Since(used.(time.Time)) >= d {
			_ = client.(net.Conn).Close()
		}
	}
}

func (p *Proxy) serve(client net.Conn, addr string) {
	defer p.clients.Delete(client)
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
			p.clients.Store(client, time.Now())
			if n := bytes.Count(b, []byte("\nhello\r")) + bytes.Count(b, []byte("\nclient\r")); n > 0 && p.NoHandshake {
				_, err := client.Write(bytes.Repeat([]byte("-ERR unknown command\r\n"), n))
				return len(b), err
			}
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
		time.Sleep(p.Delay)
		return client.Write(b)
	}), server)
	_ = client.Close()
	wg.Wait()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }
