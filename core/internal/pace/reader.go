package pace

import (
	"context"
	"io"
	"time"
)

func ignorePause(time.Duration, bool) {}

type reader struct {
	io.ReadCloser
	ctx   context.Context
	meter *Meter
	// pause is called before each wait.
	pause func(wait time.Duration, more bool)
}

// Read pays afterwards, because only then is the size known.
func (r *reader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p[:min(int64(len(p)), r.meter.maxBlock)])
	for owed := n; owed > 0; {
		paid, failure := r.meter.take(r.ctx, owed, func(wait time.Duration) { r.pause(wait, err == nil) })
		if failure != nil {
			return n - owed, failure
		}
		owed -= paid
	}
	return n, err
}
