package pgstore_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"
)

// A wire lies under a pool's connections, counts their traffic, and can fail.
type wire struct {
	writes atomic.Int64
	cut    atomic.Bool // dials and writes fail
	// silenced counts the calls of silence. A connection that is older than the last sends nothing.
	silenced atomic.Int64
	onCommit atomic.Pointer[trap]
	onSweep  func() // is called before each step of a sweep is sent, unless it is nil
}

// A trap takes the place of the next write that commits counters and holds the text.
type trap struct {
	text  string
	fault commitFault
}

// A commitFault gets the socket and what was to be sent on it. The client's write then fails.
type commitFault func(socket net.Conn, commit []byte)

var errWire = errors.New("the wire is cut")

func (db *database) onWire() (*database, *wire) {
	w := new(wire)
	return db.with("", func(config *pgxpool.Config) { config.ConnConfig.DialFunc = w.dial }), w
}

func (w *wire) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if w.cut.Load() {
		return nil, errWire
	}
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &wireConn{Conn: socket, wire: w, born: w.silenced.Load()}, nil
}

// silence makes the open connections lose all that they send, as if their server had lost power.
func (w *wire) silence() { w.silenced.Add(1) }

func (w *wire) failCommit(fault commitFault) { w.onCommit.Store(&trap{":api:", fault}) }

func (w *wire) failWriteBack(fault commitFault) { w.onCommit.Store(&trap{":receipt-", fault}) }

// loseCommit never sends the COMMIT.
func loseCommit(socket net.Conn, _ []byte) { _ = socket.Close() }

// loseAnswer lets the COMMIT run.
func loseAnswer(socket net.Conn, commit []byte) {
	_, _ = socket.Write(commit)
	_ = socket.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, socket)
	_ = socket.Close()
}

type wireConn struct {
	net.Conn
	wire   *wire
	born   int64
	failed atomic.Bool // a fault has the socket
}

func (c *wireConn) Write(b []byte) (int, error) {
	c.wire.writes.Add(1)
	switch {
	case c.born < c.wire.silenced.Load():
		return len(b), nil
	case c.failed.Load() || c.wire.cut.Load():
		return 0, errWire
	case c.wire.onSweep != nil && bytes.Contains(b, []byte("WITH page")):
		c.wire.onSweep()
	case bytes.Contains(b, []byte("excluded.state")):
		if t := c.wire.onCommit.Load(); t != nil && bytes.Contains(b, []byte(t.text)) && c.wire.onCommit.CompareAndSwap(t, nil) {
			c.failed.Store(true)
			t.fault(c.Conn, bytes.Clone(b))
			return 0, errWire
		}
	}
	return c.Conn.Write(b)
}

func (c *wireConn) Read(b []byte) (int, error) {
	if c.failed.Load() {
		return 0, errWire
	}
	return c.Conn.Read(b)
}

func (c *wireConn) Close() error {
	if c.failed.Load() {
		return nil
	}
	return c.Conn.Close()
}
