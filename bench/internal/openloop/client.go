// Package openloop loads an HTTP server with requests that arrive at random, whatever
// has become of the earlier ones. Its client is cheaper than net/http's, so that it can
// share a small machine with the server.
package openloop

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// Deadline is how long the client waits for an answer before it closes the connection.
const Deadline = time.Second

const maxConnections = 4000

// A Client sends each request on an idle connection, or else on a new one.
type Client struct {
	addr string
	idle chan *connection
	busy chan struct{} // It has an element for each request in progress.
}

// NewClient returns a client of the server at addr.
func NewClient(addr string) *Client {
	return &Client{addr: addr, idle: make(chan *connection, maxConnections), busy: make(chan struct{}, maxConnections)}
}

// Close closes the connections. No request may be in progress, or follow.
func (c *Client) Close() {
	close(c.idle)
	for conn := range c.idle {
		conn.Close()
	}
}

// get returns the status of one request, which must be answered by the time given.
func (c *Client) get(path string, by time.Time) (status int, _ error) {
	select {
	case c.busy <- struct{}{}:
		defer func() { <-c.busy }()
	default:
		return 0, errors.New("too many connections")
	}
	conn, err := c.connect(by)
	if err != nil {
		return 0, err
	}
	status, err = conn.get(path, by)
	if err != nil {
		conn.Close()
		return 0, err
	}
	c.idle <- conn
	return status, nil
}

func (c *Client) connect(by time.Time) (*connection, error) {
	select {
	case conn := <-c.idle:
		return conn, nil
	default:
	}
	raw, err := (&net.Dialer{Deadline: by}).Dial("tcp", c.addr)
	if err != nil {
		return nil, err
	}
	return &connection{raw, bufio.NewReader(raw)}, nil
}

type connection struct {
	net.Conn
	reader *bufio.Reader
}

func (c *connection) get(path string, by time.Time) (status int, _ error) {
	if err := c.SetDeadline(by); err != nil {
		return 0, err
	}
	if _, err := io.WriteString(c, "GET "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n"); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close() // Closing the body reads it.
}
