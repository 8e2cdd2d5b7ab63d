package respond

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/wrap"
)

// flushGrace is how long an expired response may take to send what it has.
const flushGrace = time.Second

// A Timeout answers for a handler that passes its deadline, and drops what the handler writes
// afterwards. The handler stays on its own goroutine, as routers that pool their contexts need. The
// answer is written from a timer's goroutine.
type Timeout struct {
	wrap.Base
	isHTTP1  bool
	work     context.Context // This is the handler's context.
	body     io.Closer       // The body is nil if the request has none.
	header   http.Header     // This is the handler's own header, which the timer never touches.
	deadline time.Time
	answerer Answerer
	request  *http.Request // The answerer gets this request.
	timer    *time.Timer
	once     sync.Once

	writing sync.Mutex // writing is held while the handler uses the writer.
	mu      sync.Mutex // mu guards state, and is never held while waiting for the client.
	state   state
}

type state struct{ begun, hijacked, expired bool }

// An Answerer writes the response to a request that has timed out.
type Answerer interface {
	Answer(http.ResponseWriter, *http.Request)
}

// NewTimeout watches w until Stop, and returns the handler's writer. r is the handler's request, whose
// context ends by the deadline. At the deadline the Timeout fails the reads of r's body, has a answer
// the client's request, and sends that answer unless the response has begun.
func NewTimeout(w http.ResponseWriter, r, client *http.Request, deadline time.Time, a Answerer) (*Timeout, http.ResponseWriter) {
	t := &Timeout{isHTTP1: r.ProtoMajor == 1, work: r.Context(), header: w.Header().Clone(), deadline: deadline, answerer: a, request: client}
	if r.ContentLength != 0 {
		t.body = r.Body
	}
	w = wrap.Around(w, t)
	t.timer = time.AfterFunc(time.Until(deadline), func() { t.once.Do(t.expire) })
	return t, w
}

// Stop ends the watch once the handler has returned, and reports whether the
// deadline came first.
func (t *Timeout) Stop() (expired bool) {
	t.timer.Stop()
	t.once.Do(func() {
		if t.late() { // The handler saw its context end before the timer ran.
			t.expire()
		}
	})
	if !t.state.expired {
		t.showHeader(t.header) // These are trailers, or the header of a response that other code will write.
	}
	return t.state.expired
}

func (t *Timeout) late() bool { return time.Until(t.deadline) <= 0 }

func (t *Timeout) showHeader(h http.Header) {
	shown := t.ResponseWriter.Header()
	clear(shown)
	maps.Copy(shown, h)
}

// use runs one of the handler's operations on the writer, unless the deadline has passed. final says
// that the operation commits the response.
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
	switch {
	case was.begun:
	case final:
		t.showHeader(t.header)
	default: // The timer may yet read the values, while the handler changes them.
		t.showHeader(t.header.Clone())
	}
	return operation()
}

func (t *Timeout) expire() {
	t.mu.Lock()
	t.state.expired = true
	was := t.state
	t.mu.Unlock()

	if t.body != nil && !was.hijacked {
		<-t.work.Done() // The context must end first, since a failed read would cancel it for another cause.
		wrap.StopReading(t.ResponseWriter, t.body)
	}
	rc := http.NewResponseController(t.ResponseWriter)
	if was.begun && !was.hijacked {
		_ = rc.SetWriteDeadline(time.Now().Add(flushGrace)) // This frees a write that is stuck.
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	reply := &recorder{header: http.Header{}, status: http.StatusOK}
	if !t.state.begun {
		reply.header = t.ResponseWriter.Header().Clone()
	}
	t.answerer.Answer(reply, t.request)
	switch {
	case t.state.hijacked:
	case was.begun:
		// Break the response, so that the client cannot take a part for the whole.
		_ = rc.Flush()
		_ = rc.SetWriteDeadline(time.Unix(1, 0))
	default:
		// With a length, the client knows that it has the whole answer, although the handler goes on.
		reply.header.Set("Content-Length", strconv.Itoa(reply.Len()))
		if t.isHTTP1 {
			reply.header.Set("Connection", "close") // A next request would wait behind the handler.
		}
		maps.Copy(t.ResponseWriter.Header(), reply.header)
		t.ResponseWriter.Header().Del("Content-Encoding") // The answer does not pass the compressor that has set this.
		t.ResponseWriter.WriteHeader(reply.status)
		_, _ = t.ResponseWriter.Write(reply.Bytes())
		_ = rc.Flush()
	}
}

// Header implements [wrap.Writer], as do the methods that follow.
func (t *Timeout) Header() http.Header { return t.header }

// WriteHeader writes nothing after the deadline.
func (t *Timeout) WriteHeader(status int) {
	_ = t.use(status >= 200 || status == http.StatusSwitchingProtocols, func() error {
		t.ResponseWriter.WriteHeader(status)
		return nil
	})
}

func (t *Timeout) Write(p []byte) (n int, err error) {
	err = t.use(true, func() error {
		n, err = t.ResponseWriter.Write(p)
		return err
	})
	return n, err
}

// WriteString is Write.
func (t *Timeout) WriteString(s string) (n int, err error) {
	err = t.use(true, func() error {
		n, err = t.Base.WriteString(s)
		return err
	})
	return n, err
}

// ReadFrom is Write for each piece.
func (t *Timeout) ReadFrom(src io.Reader) (int64, error) { return io.Copy(wrap.Only(t), src) }

// DoFlush begins the response.
func (t *Timeout) DoFlush() error { return t.use(true, t.Base.DoFlush) }

// SetWriteDeadline does not wait for a write in progress, since the deadline may be meant to free that
// write.
func (t *Timeout) SetWriteDeadline(deadline time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.late() {
		return http.ErrHandlerTimeout
	}
	return t.Base.SetWriteDeadline(deadline)
}

// DoHijack leaves the handler able to answer if the hijack fails.
func (t *Timeout) DoHijack() (conn net.Conn, rw *bufio.ReadWriter, err error) {
	err = t.use(false, func() error {
		conn, rw, err = t.Base.DoHijack()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.state.begun, t.state.hijacked = t.state.begun || err == nil, t.state.hijacked || err == nil
		return err
	})
	return conn, rw, err
}

type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
