package ginlimit

import (
	"net/http"
	"reflect"
	"sync"
	"unsafe"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/wrap"
)

// base returns the place where Gin keeps the server's writer.
//
// Timeouts, pacing and slots wrap the writer there, beneath Gin's own, though Gin
// has no method for that. A wrapper on top would not do: HandleContext drops it,
// Copy reads Gin's writer while a timeout writes to it, and other middleware's
// wrappers seldom have the Unwrap that deadlines need.
func base(c *gin.Context) *http.ResponseWriter {
	return (*http.ResponseWriter)(unsafe.Add(unsafe.Pointer(c), baseOffset()))
}

var baseOffset = sync.OnceValue(func() uintptr {
	if own, ok := reflect.TypeFor[gin.Context]().FieldByName("writermem"); ok && own.Type.Kind() == reflect.Struct {
		if inner, ok := own.Type.FieldByName("ResponseWriter"); ok && inner.Type == reflect.TypeFor[http.ResponseWriter]() {
			return own.Offset + inner.Offset
		}
	}
	panic("ginlimit: this version of Gin keeps its writer elsewhere; update Sluice")
})

const watchersName = "github.com/sluice/sluice/ginlimit.watchers"

// watch calls done with the status that is sent after the limiter has returned.
func watch(c *gin.Context, done func(int)) {
	all := done
	if earlier, ok := c.Value(watchersName).(func(int)); ok {
		all = func(status int) {
			earlier(status)
			done(status)
		}
	}
	c.Set(watchersName, all)
	setBase(c, *base(c))
}

// setBase makes w the server's writer, and keeps what watch has set up.
func setBase(c *gin.Context, w http.ResponseWriter) {
	if done, ok := c.Value(watchersName).(func(int)); ok {
		w = wrap.Around(w, &watched{done: done})
	}
	*base(c) = w
}

type watched struct {
	wrap.Base
	done func(int)
}

func (w *watched) WriteHeader(status int) {
	w.done(status)
	w.ResponseWriter.WriteHeader(status)
}

// An answered writer shows outer middleware the status of a timeout, in place of
// whatever the handler went on to write.
type answered struct {
	gin.ResponseWriter
	status int
}

func (w answered) Status() int { return w.status }

// discard takes what is written after a timeout has been answered.
type discard struct{ header http.Header }

func (d discard) Header() http.Header     { return d.header }
func (discard) WriteHeader(int)           {}
func (discard) Write([]byte) (int, error) { return 0, http.ErrHandlerTimeout }
