package work

import (
	"context"
	"net/http"
)

// A Watcher follows the work as it runs.
type Watcher interface {
	// Context returns the context for the work.
	Context(parent context.Context) context.Context
	// Watch returns the writer for the handler, and may change its request.
	Watch(http.ResponseWriter, *http.Request) http.ResponseWriter
	// Stream says that the answer has begun with the status, and may go on for any time.
	Stream(status int)
}

// Watch adds a watcher.
func (w *Work) Watch(watcher Watcher) { w.watchers = append(w.watchers, watcher) }
