package outbound

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"sync"

	"github.com/sluice/sluice/core/internal/pace"
)

// A body is a response's body that ends the call's work when it is closed.
type body struct {
	io.ReadCloser
	end func()
}

// newBody returns source, paced by its meters. The body calls end once: when it is closed, when it is
// garbage collected without having been closed, or when ctx ends, which breaks the connection.
func newBody(ctx context.Context, source io.ReadCloser, meters *pace.Meters, end func()) io.ReadCloser {
	if source == nil { // Some transports give nil for an empty body.
		source = http.NoBody
	}
	upgraded, isUpgraded := source.(io.ReadWriteCloser)
	end = sync.OnceFunc(end)
	stop := context.AfterFunc(ctx, end)
	if isUpgraded { // The connection outlives its request's context.
		stop()
	}
	b := &body{meters.Body(ctx, pace.Download, source), func() { stop(); end() }}
	runtime.AddCleanup(b, func(end func()) { go end() }, b.end)
	if isUpgraded {
		return struct {
			*body
			io.Writer
		}{b, upgraded}
	}
	return b
}

func (b *body) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
