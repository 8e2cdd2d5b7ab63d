package outbound_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// replyingAtTheEnd returns a server that upgrades a connection, and echoes what it has read once its
// client has stopped sending.
func replyingAtTheEnd(t *testing.T) *httptest.Server {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		data, _ := io.ReadAll(rw)
		_, _ = conn.Write(data)
	}))
	t.Cleanup(site.Close)
	return site
}

func TestAHalfCloseGoesThroughAReverseProxy(t *testing.T) {
	target, _ := url.Parse(replyingAtTheEnd(t).URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = newReplica(t, core.Config{}, nil, core.Rule{Name: "r", Limit: core.Concurrency(1)}).Transport
	front := httptest.NewServer(proxy)
	defer front.Close()

	conn, err := net.Dial("tcp", front.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	in := bufio.NewReader(conn)
	resp, err := http.ReadResponse(in, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	_, _ = io.WriteString(conn, "hello")
	_ = conn.(*net.TCPConn).CloseWrite()
	if got, err := io.ReadAll(in); string(got) != "hello" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAPacedUpgradeOutlivesItsContext(t *testing.T) {
	r := newReplica(t, core.Config{}, nil, core.Rule{Name: "r", Limit: core.Bandwidth(100_000, time.Second)})
	ctx, cancel := context.WithCancel(t.Context())
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, replyingAtTheEnd(t).URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := r.Do(req)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()

	const size = 130_000 // This is more than the burst, so reading must wait.
	_, _ = resp.Body.(io.Writer).Write(make([]byte, size))
	_ = resp.Body.(interface{ CloseWrite() error }).CloseWrite()
	if n, err := io.Copy(io.Discard, resp.Body); n != size || err != nil {
		t.Errorf("read %d bytes: %v", n, err)
	}
}
