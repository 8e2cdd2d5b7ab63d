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
	if conn, ok := source.(io.ReadWriteCloser); ok {
		return newUpgradedBody(ctx, conn, meters, end)
	}
	end = sync.OnceFunc(end)
	stop := context.AfterFunc(ctx, end)
	return watch(meters.Body(ctx, pace.Download, source), func() { stop(); end() })
}

// newUpgradedBody returns the body of a 101, which is a connection that outlives its request's context.
func newUpgradedBody(ctx context.Context, conn io.ReadWriteCloser, meters *pace.Meters, end func()) io.ReadCloser {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	b := upgradedBody{watch(meters.Body(ctx, pace.Download, conn), sync.OnceFunc(func() { cancel(); end() })), conn}
	if half, ok := conn.(writeCloser); ok {
		return struct {
			upgradedBody
			writeCloser
		}{b, half}
	}
	return b
}

type upgradedBody struct {
	*body
	io.Writer
}

// A writeCloser can close its sending side alone, as a reverse proxy does when its client has done so.
type writeCloser interface{ CloseWrite() error }

// watch returns a body that calls end when it is closed, and again when it is garbage collected.
func watch(source io.ReadCloser, end func()) *body {
	b := &body{source, end}
	runtime.AddCleanup(b, func(end func()) { go end() }, end)
	return b
}

func (b *body) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
