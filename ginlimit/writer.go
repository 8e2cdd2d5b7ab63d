package ginlimit

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

const unwritten = -1 // Gin's size for a response that has not begun

// A writer makes a gin.ResponseWriter of one that the core has wrapped. It keeps
// its own status and size, because a timeout writes to Gin's from another goroutine.
type writer struct {
	http.ResponseWriter
	status, size int
}

func (w *writer) Status() int                 { return w.status }
func (w *writer) Size() int                   { return w.size }
func (w *writer) Written() bool               { return w.size != unwritten }
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WriteHeader only notes the status, as Gin's does.
func (w *writer) WriteHeader(status int) {
	if status > 0 && !w.Written() {
		w.status = status
	}
}

func (w *writer) begin() {
	if !w.Written() {
		w.size = 0
		w.ResponseWriter.WriteHeader(w.status)
	}
}

// WriteHeaderNow writes no bytes, which makes Gin's writer underneath send the header.
func (w *writer) WriteHeaderNow() {
	if !w.Written() {
		_, _ = w.Write(nil)
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.begin()
	n, err := w.ResponseWriter.Write(p)
	w.size += n
	return n, err
}

func (w *writer) WriteString(s string) (int, error) {
	w.begin()
	n, err := io.WriteString(w.ResponseWriter, s)
	w.size += n
	return n, err
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.begin()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.size = max(w.size, 0)
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *writer) CloseNotify() <-chan bool { return w.gin().CloseNotify() }

func (w *writer) Pusher() http.Pusher { return w.gin().Pusher() }

// gin returns Gin's writer underneath.
func (w *writer) gin() gin.ResponseWriter {
	inner := w.ResponseWriter
	for {
		if found, ok := inner.(gin.ResponseWriter); ok {
			return found
		}
		inner = inner.(interface{ Unwrap() http.ResponseWriter }).Unwrap()
	}
}

// A statusWatcher reports the status that is set after the limiter has returned.
type statusWatcher struct {
	gin.ResponseWriter
	done func(int)
}

func (w *statusWatcher) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	w.done(w.Status())
}

func (w *statusWatcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }
