package intercept

import (
	"bufio"
	"bytes"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"
)

// flushGrace is how long an expired response may take to send what it has.
const flushGrace = time.Second

// A Guard answers for a handler that passes its deadline, and drops what the
// handler writes afterwards. The handler stays on its own goroutine, as routers
// that pool their contexts need; the answer is written from a timer's.
type Guard struct {
	// Writer is the handler's.
	Writer http.ResponseWriter

	w        http.ResponseWriter
	r        *http.Request
	header   http.Header // the handler's own, which the timer never touches
	deadline time.Time
	answer   func(http.ResponseWriter)
	timer    *time.Timer
	once     sync.Once

	writing sync.Mutex // held while the handler uses w
	mu      sync.Mutex // guards state, and is never held while waiting for the client
	state   state
}

type state struct{ begun, hijacked, expired bool }

// NewGuard guards w until Stop. At the deadline it calls answer, and sends
// what that writes unless the response has begun.
func NewGuard(w http.ResponseWriter, r *http.Request, deadline time.Time, answer func(http.ResponseWriter)) *Guard {
	g := &Guard{w: w, r: r, header: w.Header().Clone(), deadline: deadline, answer: answer}
	g.Writer = Wrap(w, g.hooks())
	g.timer = time.AfterFunc(time.Until(deadline), func() { g.once.Do(g.expire) })
	return g
}

// Stop ends the guard once the handler has returned, and reports whether the
// deadline came first.
func (g *Guard) Stop() (expired bool) {
	g.timer.Stop()
	g.once.Do(func() {
		if g.late() { // the handler saw its context end before the timer ran
			g.expire()
		}
	})
	if !g.state.expired {
		g.copyHeader() // trailers, or the header of a response that others will write
	}
	return g.state.expired
}

func (g *Guard) late() bool { return !time.Now().Before(g.deadline) }

func (g *Guard) copyHeader() {
	clear(g.w.Header())
	maps.Copy(g.w.Header(), g.header.Clone())
}

// use runs one of the handler's operations on w, unless it is too late. final
// says that it commits the response.
func (g *Guard) use(final bool, operation func() error) error {
	g.writing.Lock()
	defer g.writing.Unlock()
	g.mu.Lock()
	was, late := g.state, g.late()
	if !late && final {
		g.state.begun = true
	}
	g.mu.Unlock()
	if late {
		return http.ErrHandlerTimeout
	}
	if !was.begun {
		g.copyHeader()
	}
	return operation()
}

func (g *Guard) expire() {
	g.mu.Lock()
	g.state.expired = true
	was := g.state
	g.mu.Unlock()

	rc := http.NewResponseController(g.w)
	if was.begun && !was.hijacked {
		_ = rc.SetWriteDeadline(time.Now().Add(flushGrace)) // frees a write that is stuck
	}
	g.writing.Lock()
	defer g.writing.Unlock()
	reply := &recorder{header: g.w.Header().Clone(), status: http.StatusOK}
	g.answer(reply)
	switch {
	case g.state.hijacked:
	case was.begun:
		// Break the response, so that the client cannot take a part for the whole.
		_ = rc.Flush()
		_ = rc.SetWriteDeadline(time.Unix(1, 0))
	default:
		// With a length, the client has it all although the handler goes on.
		reply.header.Set("Content-Length", strconv.Itoa(reply.Len()))
		if g.r.ProtoMajor == 1 {
			reply.header.Set("Connection", "close") // a next request would wait behind the handler
		}
		maps.Copy(g.w.Header(), reply.header)
		g.w.Header().Del("Content-Encoding") // set by a compressor that the answer does not pass
		g.w.WriteHeader(reply.status)
		_, _ = g.w.Write(reply.Bytes())
		_ = rc.Flush()
	}
}

func (g *Guard) hooks() httpsnoop.Hooks {
	return httpsnoop.Hooks{
		Header: func(httpsnoop.HeaderFunc) httpsnoop.HeaderFunc {
			return func() http.Header { return g.header }
		},
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				_ = g.use(status >= 200 || status == http.StatusSwitchingProtocols, func() error { next(status); return nil })
			}
		},
		Write: func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return g.write },
		ReadFrom: func(httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return io.Copy(WriterFunc(g.write), src) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { _ = g.use(true, func() error { next(); return nil }) }
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error { return g.use(true, next) }
		},
		SetWriteDeadline: func(next httpsnoop.SetWriteDeadlineFunc) httpsnoop.SetWriteDeadlineFunc {
			return func(t time.Time) error {
				g.mu.Lock() // not writing: it may be meant to free a write
				defer g.mu.Unlock()
				if g.late() {
					return http.ErrHandlerTimeout
				}
				return next(t)
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (conn net.Conn, rw *bufio.ReadWriter, err error) {
				err = g.use(true, func() error {
					conn, rw, err = next()
					g.mu.Lock()
					defer g.mu.Unlock()
					g.state.hijacked = err == nil
					return err
				})
				return conn, rw, err
			}
		},
	}
}

func (g *Guard) write(p []byte) (n int, err error) {
	err = g.use(true, func() error {
		n, err = g.w.Write(p)
		return err
	})
	return n, err
}

// A WriterFunc is an [io.Writer] and nothing more, so io.Copy cannot go round it.
type WriterFunc func([]byte) (int, error)

func (f WriterFunc) Write(p []byte) (int, error) { return f(p) }

type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
