package valve

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/intercept"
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
	s := &response{flight: f}
	return intercept.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				s.status = status
				next(status)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				if !s.streaming.Load() {
					f.Pause()
					defer f.Resume()
				}
				return next(p)
			}
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) {
				f.Pause()
				defer f.Resume()
				return next(src)
			}
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				s.stream()
				next()
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, rw, err := next()
				if err == nil {
					s.stream()
				}
				return conn, rw, err
			}
		},
	})
}

type response struct {
	flight    *Flight
	status    int
	streaming atomic.Bool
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
