package wrap

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"
)

// A HijackWatch is a [Writer] that calls its holder's Retain when a handler takes the connection,
// and the function that Retain returns when that connection is closed, or dropped without closing.
type HijackWatch struct {
	Base
	Holder Holder
}

// A Holder keeps something until the function that Retain returns is called.
type Holder interface{ Retain() (release func()) }

// DoHijack implements [Writer].
func (h *HijackWatch) DoHijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := h.Base.DoHijack()
	if err == nil {
		conn = OnClose(conn, h.Holder.Retain())
	}
	return conn, rw, err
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

// StopReading makes a read of body fail, now or later. w is the request's writer, or nil.
func StopReading(w http.ResponseWriter, body io.Closer) {
	if w == nil || http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0)) != nil {
		go body.Close() // which may wait for the read
	}
}
