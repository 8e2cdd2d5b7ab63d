package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
)

// An exchange is a request and its response writer. As in a server, each has its
// own context, address text and headers, and none is used twice.
type exchange struct {
	request *http.Request
	cancel  context.CancelFunc

	header          http.Header
	status, written int
}

func newExchange(client int) *exchange {
	ctx, cancel := context.WithCancel(context.Background())
	request := http.Request{
		Method: http.MethodGet, URL: &url.URL{Path: path}, RequestURI: path, Host: "localhost",
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:     http.Header{"Accept": {"*/*"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"bench"}},
		Body:       http.NoBody,
		RemoteAddr: netip.AddrPortFrom(address(client), 50000).String(),
	}
	return &exchange{request: request.WithContext(ctx), cancel: cancel, header: http.Header{}, status: http.StatusOK}
}

func (x *exchange) Header() http.Header    { return x.header }
func (x *exchange) WriteHeader(status int) { x.status = status }

func (x *exchange) Write(p []byte) (int, error) {
	x.written += len(p)
	return len(p), nil
}

var _ io.StringWriter = (*exchange)(nil) // as the server's writer is

func (x *exchange) WriteString(s string) (int, error) {
	x.written += len(s)
	return len(s), nil
}

// end closes a served exchange, and returns an error unless c answered with status.
func (x *exchange) end(c *contestant, status int) error {
	x.cancel()
	return c.checkAnswer(x.status, status, x.header, x.written)
}

func (c *contestant) checkAnswer(status, want int, header http.Header, length int) error {
	switch {
	case status != want:
		return fmt.Errorf("wrong verdict: status %d, want %d", status, want)
	case status == http.StatusOK && length != len(answer):
		return errors.New("the handler did not answer")
	case c.header != "" && header.Get(c.header) == "":
		return fmt.Errorf("the answer has no %s", c.header)
	}
	return nil
}

// checkLimits returns an error unless c, mounted on r, allows each of two clients
// its limit and then refuses it.
func (r router) checkLimits(c *contestant, from func(client int) *exchange) (err error) {
	const limit = 3
	e, err := c.inMemory(limit)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	handler := r.mount(e)
	for i := range 4 * limit {
		x, want := from(i%2), http.StatusOK
		if i >= 2*limit && c != baseline {
			want = http.StatusTooManyRequests
		}
		handler.ServeHTTP(x, x.request)
		if err := x.end(c, want); err != nil {
			return fmt.Errorf("request %d of a client with a limit of %d: %w", i/2+1, limit, err)
		}
	}
	return nil
}
