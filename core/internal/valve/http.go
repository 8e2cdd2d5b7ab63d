package valve

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/wrap"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/onwait"
)

// Context returns the context for the flight's work, under which a wait pauses it.
func (f *Flight) Context(parent context.Context) context.Context {
	return onwait.WithStopwatch(parent, f)
}

// Watch pauses the flight while the handler reads r's body or writes to w, which is at
// the client's pace, and ends it at the first flush or hijack. It changes r, and returns
// the writer for the handler.
func (f *Flight) Watch(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if body.IsPending(r) {
		r.Body = &upload{r.Body, f}
	}
	return wrap.Around(w, &response{flight: f})
}

type response struct {
	wrap.Base
	flight    *Flight
	status    int
	streaming atomic.Bool
}

func (s *response) WriteHeader(status int) {
	s.status = status
	s.ResponseWriter.WriteHeader(status)
}

func (s *response) Write(p []byte) (int, error) {
	if !s.streaming.Load() {
		s.flight.Pause()
		defer s.flight.Resume()
	}
	return s.ResponseWriter.Write(p)
}

func (s *response) WriteString(text string) (int, error) { return s.Write([]byte(text)) }

func (s *response) ReadFrom(src io.Reader) (int64, error) {
	s.flight.Pause()
	defer s.flight.Resume()
	return s.Base.ReadFrom(src)
}

func (s *response) DoFlush() error {
	s.stream()
	return s.Base.DoFlush()
}

func (s *response) DoHijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := s.Base.DoHijack()
	if err == nil {
		s.stream()
	}
	return conn, rw, err
}

// leastWork is the least time before a stream opens that is taken for work.
const leastWork = time.Millisecond

func (s *response) stream() {
	if !s.streaming.Swap(true) {
		s.flight.Stream(s.status)
	}
}

// Stream ends the flight, as the rest of the response may take any time.
func (f *Flight) Stream(status int) {
	f.release()
	if f.worked < leastWork { // which no longer changes
		f.end(adaptive.Excused)
	} else {
		f.end(endOf(status))
	}
}

type upload struct {
	io.ReadCloser
	flight *Flight
}

func (u *upload) Read(p []byte) (int, error) {
	u.flight.Pause()
	defer u.flight.Resume()
	return u.ReadCloser.Read(p)
}
