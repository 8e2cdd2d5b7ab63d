package pace

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/wrap"
)

// wrapStream paces the response with down and r's body with up; either may be nil.
// It changes r, and returns the writer for the handler.
func wrapStream(w http.ResponseWriter, r *http.Request, down, up *Meter) http.ResponseWriter {
	s := &stream{ctx: r.Context()}
	if server, ok := s.ctx.Value(http.ServerContextKey).(*http.Server); ok {
		s.reading.timeout = server.ReadTimeout
		s.writing.timeout = server.WriteTimeout
	}
	s.reading.set = s.Base.SetReadDeadline
	s.writing.set = s.Base.SetWriteDeadline
	if r.Method != http.MethodHead {
		s.down = down
	}
	if up != nil && r.Body != nil && r.Body != http.NoBody {
		r.Body = &reader{r.Body, s.ctx, up, s.pauseReading}
	}
	return wrap.Around(w, s)
}

type stream struct {
	wrap.Base
	ctx              context.Context
	down             *Meter // down is nil if the response is not paced.
	begun            bool
	reading, writing deadline
}

func (s *stream) SetReadDeadline(t time.Time) error    { return s.reading.choose(t) }
func (s *stream) SetWriteDeadline(t time.Time) error   { return s.writing.choose(t) }
func (s *stream) WriteString(text string) (int, error) { return s.Write([]byte(text)) }

func (s *stream) ReadFrom(src io.Reader) (int64, error) {
	if s.down == nil {
		return s.Base.ReadFrom(src)
	}
	return io.Copy(wrap.Only(s), src)
}

func (s *stream) Write(p []byte) (written int, err error) {
	if len(p) == 0 || s.down == nil {
		return s.ResponseWriter.Write(p)
	}
	for written < len(p) && err == nil {
		var n int
		n, err = s.down.take(s.ctx, len(p)-written, s.pauseWriting)
		if err == nil {
			n, err = s.ResponseWriter.Write(p[written : written+n])
			written += n
			s.begun = true
		}
	}
	return written, err
}

func (s *stream) pauseWriting(wait time.Duration) {
	s.writing.extend(wait)
	if s.begun {
		_ = s.DoFlush() // Bytes that are paid for should not wait in a buffer.
	}
}

// pauseReading puts off the deadlines while the request's body waits.
func (s *stream) pauseReading(wait time.Duration, more bool) {
	if more { // After the body, net/http watches the connection with no deadline.
		s.reading.extend(wait)
	}
	s.writing.extend(wait) // WriteTimeout runs from the request's header.
}

// A deadline keeps pacing from tripping a timeout, which still catches a
// client that stalls.
type deadline struct {
	set func(time.Time) error

	mu sync.Mutex
	// timeout is the server's timeout, which starts again after each pause.
	timeout time.Duration
	// chosen is the deadline that the handler has set instead, which each pause puts off.
	chosen time.Time
}

func (d *deadline) choose(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timeout = 0
	d.chosen = t
	return d.set(t)
}

func (d *deadline) extend(wait time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Errors are ignored, because a writer that cannot set a deadline has none to extend.
	switch {
	case d.timeout > 0:
		_ = d.set(time.Now().Add(wait + d.timeout))
	case !d.chosen.IsZero():
		d.chosen = d.chosen.Add(wait)
		_ = d.set(d.chosen)
	}
}
