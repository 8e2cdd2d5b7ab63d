package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

const connections = 32

// endToEnd measures whole requests over loopback, of which a limiter is a small part.
func (b *bench) endToEnd(ctx context.Context, r *report) error {
	field := b.inMemory()
	rates := newTable("Thousands of requests a second", field)
	for _, router := range routers {
		got, err := b.interleave(ctx, "HTTP, "+router.name, router.on(field), func(c *contestant) (figures, error) {
			return b.httpTurn(c, router)
		})
		if err != nil {
			return err
		}
		rates.add(router.name, 1, got.column(thousands))
	}
	r.print("End to end", fmt.Sprintf("HTTP/1.1 over %d loopback connections from one IP, counted in memory. "+
		"The client runs in the server's process, on the same cores.", connections), rates)
	return nil
}

func (b *bench) httpTurn(c *contestant, router router) (_ figures, err error) {
	if err := router.checkLimits(c, newExchange); err != nil {
		return nil, err
	}
	e, err := c.inMemory(plenty)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	server := httptest.NewServer(router.mount(e))
	defer server.Close()

	conns := make([]net.Conn, connections)
	for i := range conns {
		if conns[i], err = net.Dial("tcp", server.Listener.Addr().String()); err != nil {
			return nil, err
		}
		defer conns[i].Close()
	}
	var served atomic.Int64
	start := time.Now()
	err = together(connections, func(worker int) error {
		n, err := c.hammer(conns[worker], start.Add(b.duration))
		served.Add(n)
		return err
	})
	return figures{thousands: float64(served.Load()) / time.Since(start).Seconds() / 1000}, err
}

// hammer sends one request after another until end, and checks each answer. An
// http.Client would cost more than the server does, and hide the differences.
func (c *contestant) hammer(conn net.Conn, end time.Time) (n int64, _ error) {
	if err := conn.SetDeadline(end.Add(time.Minute)); err != nil {
		return 0, err
	}
	for reader := bufio.NewReader(conn); n == 0 || time.Now().Before(end); n++ {
		if _, err := io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\nUser-Agent: bench\r\n\r\n"); err != nil {
			return n, err
		}
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return n, err
		}
		length, err := io.Copy(io.Discard, response.Body)
		if err := errors.Join(err, c.checkAnswer(response.StatusCode, http.StatusOK, response.Header, int(length))); err != nil {
			return n, err
		}
	}
	return n, nil
}
