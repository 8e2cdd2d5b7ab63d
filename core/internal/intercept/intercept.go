// Package intercept wraps a response writer and keeps all that it can do.
package intercept

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"
)

// Wrap is httpsnoop.Wrap, with hooks that also see what a handler would
// otherwise reach past them, through [http.ResponseController] and Unwrap.
func Wrap(w http.ResponseWriter, hooks httpsnoop.Hooks) http.ResponseWriter {
	if _, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		w = controlled{w, http.NewResponseController(w)}
	}
	return httpsnoop.Wrap(w, hooks)
}

type controlled struct {
	http.ResponseWriter
	rc *http.ResponseController
}

func (c controlled) Unwrap() http.ResponseWriter                  { return c.ResponseWriter }
func (c controlled) Flush()                                       { _ = c.rc.Flush() }
func (c controlled) FlushError() error                            { return c.rc.Flush() }
func (c controlled) Hijack() (net.Conn, *bufio.ReadWriter, error) { return c.rc.Hijack() }
func (c controlled) SetReadDeadline(t time.Time) error            { return c.rc.SetReadDeadline(t) }
func (c controlled) SetWriteDeadline(t time.Time) error           { return c.rc.SetWriteDeadline(t) }

// CloseNotify is deprecated, but Gin's Stream needs it.
func (c controlled) CloseNotify() <-chan bool {
	for w := c.ResponseWriter; ; {
		switch inner := w.(type) {
		case interface{ CloseNotify() <-chan bool }:
			return inner.CloseNotify()
		case interface{ Unwrap() http.ResponseWriter }:
			w = inner.Unwrap()
		default:
			return nil
		}
	}
}

// OnHijack calls hijacked when a handler takes w's connection, and the function
// that it returns when that connection is closed, or dropped without closing.
func OnHijack(w http.ResponseWriter, hijacked func() (closed func())) http.ResponseWriter {
	return Wrap(w, httpsnoop.Hooks{Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
		return func() (net.Conn, *bufio.ReadWriter, error) {
			conn, rw, err := next()
			if err == nil {
				conn = OnClose(conn, hijacked())
			}
			return conn, rw, err
		}
	}})
}

// OnClose returns conn, made to call closed once: when it is closed, or
// dropped without closing.
func OnClose(conn net.Conn, closed func()) net.Conn {
	c := &watchedConn{conn, sync.OnceFunc(closed)}
	runtime.AddCleanup(c, func(closed func()) { go closed() }, c.closed)
	return c
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// CloseWrite keeps half-closing possible, which proxies and net/http use.
func (c *watchedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}

// NetConn returns the underlying connection, as [crypto/tls.Conn.NetConn] does.
func (c *watchedConn) NetConn() net.Conn { return c.Conn }

// A WriterFunc is an [io.Writer] and nothing more, so io.Copy cannot go round it.
type WriterFunc func([]byte) (int, error)

func (f WriterFunc) Write(p []byte) (int, error) { return f(p) }

// StopReading makes a read of body fail, now or later. w is the request's writer, or nil.
func StopReading(w http.ResponseWriter, body io.Closer) {
	if w == nil || http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0)) != nil {
		go body.Close() // which may wait for the read
	}
}
