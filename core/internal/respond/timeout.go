package respond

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

	"github.com/sluice/sluice/core/internal/intercept"
)

// flushGrace is how long an expired response may take to send what it has.
const flushGrace = time.Second

// A Timeout answers for a handler that passes its deadline, and drops what the
// handler writes afterwards. The handler stays on its own goroutine, as routers
// that pool their contexts need; the answer is written from a timer's.
type Timeout struct {
	// Writer is the handler's.
	Writer http.ResponseWriter

	w        http.ResponseWriter
	isHTTP1  bool
	work     <-chan struct{} // closed when the handler's context has ended
	body     io.Closer       // nil if the request has none
	header   http.Header     // the handler's own, which the timer never touches
	deadline time.Time
	answer   func(http.ResponseWriter)
	timer    *time.Timer
	once     sync.Once

	writing sync.Mutex // held while the handler uses w
	mu      sync.Mutex // guards state, and is never held while waiting for the client
	state   state
}

type state struct{ begun, hijacked, expired bool }

// NewTimeout watches w until Stop. r is the handler's request, whose context ends by
// the deadline. Then it fails the reads of r's body, calls answer, and sends what that
// writes unless the response has begun.
func NewTimeout(w http.ResponseWriter, r *http.Request, deadline time.Time, answer func(http.ResponseWriter)) *Timeout {
	t := &Timeout{w: w, isHTTP1: r.ProtoMajor == 1, work: r.Context().Done(), header: w.Header().Clone(), deadline: deadline, answer: answer}
	if r.ContentLength != 0 {
		t.body = r.Body
	}
	t.Writer = intercept.Wrap(w, t.hooks())
	t.timer = time.AfterFunc(time.Until(deadline), func() { t.once.Do(t.expire) })
	return t
}

// Stop ends the watch once the handler has returned, and reports whether the
// deadline came first.
func (t *Timeout) Stop() (expired bool) {
	t.timer.Stop()
	t.once.Do(func() {
		if t.late() { // the handler saw its context end before the timer ran
			t.expire()
		}
	})
	if !t.state.expired {
		t.copyHeader() // trailers, or the header of a response that others will write
	}
	return t.state.expired
}

func (t *Timeout) late() bool { return !time.Now().Before(t.deadline) }

func (t *Timeout) copyHeader() {
	clear(t.w.Header())
	maps.Copy(t.w.Header(), t.header.Clone())
}

// use runs one of the handler's operations on w, unless it is too late. final
// says that it commits the response.
func (t *Timeout) use(final bool, operation func() error) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.mu.Lock()
	was, late := t.state, t.late()
	if !late && final {
		t.state.begun = true
	}
	t.mu.Unlock()
	if late {
		return http.ErrHandlerTimeout
	}
	if !was.begun {
		t.copyHeader()
	}
	return operation()
}

func (t *Timeout) expire() {
	t.mu.Lock()
	t.state.expired = true
	was := t.state
	t.mu.Unlock()

	if t.body != nil && !was.hijacked {
		<-t.work // first, since a failed read would cancel it for another cause
		intercept.StopReading(t.w, t.body)
	}
	rc := http.NewResponseController(t.w)
	if was.begun && !was.hijacked {
		_ = rc.SetWriteDeadline(time.Now().Add(flushGrace)) // frees a write that is stuck
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	reply := &recorder{header: t.w.Header().Clone(), status: http.StatusOK}
	t.answer(reply)
	switch {
	case t.state.hijacked:
	case was.begun:
		// Break the response, so that the client cannot take a part for the whole.
		_ = rc.Flush()
		_ = rc.SetWriteDeadline(time.Unix(1, 0))
	default:
		// With a length, the client has it all although the handler goes on.
		reply.header.Set("Content-Length", strconv.Itoa(reply.Len()))
		if t.isHTTP1 {
			reply.header.Set("Connection", "close") // a next request would wait behind the handler
		}
		maps.Copy(t.w.Header(), reply.header)
		t.w.Header().Del("Content-Encoding") // set by a compressor that the answer does not pass
		t.w.WriteHeader(reply.status)
		_, _ = t.w.Write(reply.Bytes())
		_ = rc.Flush()
	}
}

func (t *Timeout) hooks() httpsnoop.Hooks {
	return httpsnoop.Hooks{
		Header: func(httpsnoop.HeaderFunc) httpsnoop.HeaderFunc {
			return func() http.Header { return t.header }
		},
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				_ = t.use(status >= 200 || status == http.StatusSwitchingProtocols, func() error { next(status); return nil })
			}
		},
		Write: func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return t.write },
		ReadFrom: func(httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return io.Copy(intercept.WriterFunc(t.write), src) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { _ = t.use(true, func() error { next(); return nil }) }
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error { return t.use(true, next) }
		},
		SetWriteDeadline: func(next httpsnoop.SetWriteDeadlineFunc) httpsnoop.SetWriteDeadlineFunc {
			return func(deadline time.Time) error {
				t.mu.Lock() // not writing: it may be meant to free a write
				defer t.mu.Unlock()
				if t.late() {
					return http.ErrHandlerTimeout
				}
				return next(deadline)
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (conn net.Conn, rw *bufio.ReadWriter, err error) {
				err = t.use(false, func() error { // if it fails, the handler can still answer
					conn, rw, err = next()
					t.mu.Lock()
					defer t.mu.Unlock()
					t.state.begun, t.state.hijacked = t.state.begun || err == nil, t.state.hijacked || err == nil
					return err
				})
				return conn, rw, err
			}
		},
	}
}

func (t *Timeout) write(p []byte) (n int, err error) {
	err = t.use(true, func() error {
		n, err = t.w.Write(p)
		return err
	})
	return n, err
}

type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
