package outbound

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"sync"

	"github.com/sluice/sluice/core/internal/pace"
)

// A body is a response's, which ends the call's work when it is closed.
type body struct {
	io.ReadCloser
	end func()
}

// newBody returns source, paced by its meters, and made to call end once: when it is closed,
// when it is dropped without that, or when ctx ends, which breaks the connection.
func newBody(ctx context.Context, source io.ReadCloser, meters *pace.Meters, end func()) io.ReadCloser {
	if source == nil { // some transports leave that for an empty one
		source = http.NoBody
	}
	upgraded, isUpgraded := source.(io.ReadWriteCloser)
	end = sync.OnceFunc(end)
	stop := context.AfterFunc(ctx, end)
	if isUpgraded { // the connection outlives its request's context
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
