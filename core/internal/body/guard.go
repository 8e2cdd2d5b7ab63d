package body

import (
	"io"
	"sync"
)

// A guard checks a body as the handler reads it, and keeps none of it. The read that
// would complete another value for the field fails instead, so no parser yields that value.
//
// Parsers pull their input, so the guard's runs on a goroutine, from the first read
// until it has seen enough or the request ends. It and the handler take turns.
type guard struct {
	io.ReadCloser
	scan  scanner
	field field // the goroutine's, until done is closed

	once sync.Once
	pipe *io.PipeWriter // nil if the guard was stopped before it started
	done chan struct{}
}

func (g *guard) Read(p []byte) (int, error) {
	g.once.Do(g.start)
	n, err := g.ReadCloser.Read(p)
	if g.pipe == nil || err == nil && g.feed(p[:n]) {
		return n, err
	}
	if err != nil {
		g.feed(p[:n])
		g.stop()
	}
	<-g.done
	if g.field.err != nil {
		return 0, g.field.err
	}
	return n, err
}

func (g *guard) start() {
	r, w := io.Pipe()
	g.pipe, g.done = w, make(chan struct{})
	go func() {
		defer close(g.done)
		defer r.Close()
		g.scan(r, &g.field)
	}()
}

// feed reports whether the scanner has dealt with p and wants more.
func (g *guard) feed(p []byte) bool {
	if len(p) == 0 {
		return true
	}
	_, err := g.pipe.Write(p)
	if err == nil {
		_, err = g.pipe.Write(nil) // returns at the scanner's next read
	}
	return err == nil
}

// stop lets the scanner finish with what it has had.
func (g *guard) stop() {
	g.once.Do(func() {})
	if g.pipe != nil {
		g.pipe.Close()
	}
}
