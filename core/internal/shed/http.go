package shed

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice/internal/wrap"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/work"
)

// Context returns the context for the request's work, under which a wait pauses it.
func (s *Slot) Context(parent context.Context) context.Context {
	return work.WithStopwatch(parent, s)
}

// Wrap pauses the request while the handler reads r's body or writes to w, which is at
// the client's pace, and ends it at the first flush or hijack. It changes r, and returns
// the writer for the handler.
func (s *Slot) Wrap(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if body.IsPending(r) {
		r.Body = &upload{r.Body, s}
	}
	return wrap.Around(w, &response{slot: s})
}

type response struct {
	wrap.Base
	slot      *Slot
	status    int
	streaming atomic.Bool
}

func (s *response) WriteHeader(status int) {
	s.status = status
	s.ResponseWriter.WriteHeader(status)
}

func (s *response) Write(p []byte) (int, error) {
	if !s.streaming.Load() {
		s.slot.Pause()
		defer s.slot.Resume()
	}
	return s.ResponseWriter.Write(p)
}

func (s *response) WriteString(text string) (int, error) { return s.Write([]byte(text)) }

func (s *response) ReadFrom(src io.Reader) (int64, error) {
	s.slot.Pause()
	defer s.slot.Resume()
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

func (s *response) stream() {
	if !s.streaming.Swap(true) {
		s.slot.Stream(s.status)
	}
}

type upload struct {
	io.ReadCloser
	slot *Slot
}

func (u *upload) Read(p []byte) (int, error) {
	u.slot.Pause()
	defer u.slot.Resume()
	return u.ReadCloser.Read(p)
}
