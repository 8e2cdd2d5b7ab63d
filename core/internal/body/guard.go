package body

import (
	"io"
	"sync"
)

// A guard checks a body as the handler reads it, and keeps none of the body. The read that would
// complete another value for the field fails instead, so no parser yields that value.
//
// Parsers pull their input, so the guard's parser runs on a goroutine, from the first read until it
// has seen enough or the request ends. The parser and the handler run alternately.
type guard struct {
	io.ReadCloser
	scan  scanner
	field field // The goroutine owns field until done is closed.

	once sync.Once
	pipe *io.PipeWriter // pipe is nil if the guard was stopped before it started.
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
	g.pipe = w
	g.done = make(chan struct{})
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
		_, err = g.pipe.Write(nil) // This write returns at the scanner's next read.
	}
	return err == nil
}

// stop lets the scanner finish with the input that it has had.
func (g *guard) stop() {
	g.once.Do(func() {})
	if g.pipe != nil {
		g.pipe.Close()
	}
}
