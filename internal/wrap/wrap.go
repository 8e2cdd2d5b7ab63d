// Package wrap puts a writer in front of a response's, and keeps all that the response's can do.
//
// Libraries for this take a closure for each method, and making those costs several
// times what a decision does. Here a wrapper is one struct that embeds a [Base].
package wrap

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"
)

// A Writer is a struct that embeds a [Base], and replaces some of its methods.
type Writer interface {
	http.ResponseWriter
	io.StringWriter
	io.ReaderFrom
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
	CloseNotify() <-chan bool
	Unwrap() http.ResponseWriter

	// Handlers test for Flush and Hijack, so these two get those names only where they can work.
	DoFlush() error
	DoHijack() (net.Conn, *bufio.ReadWriter, error)

	base() *Base
}

// Around returns outer as the writer for a handler, in front of inner.
func Around(inner http.ResponseWriter, outer Writer) http.ResponseWriter {
	b := outer.base()
	b.ResponseWriter, b.front = inner, front{outer}
	// What a handler could reach through Unwrap must pass outer too.
	_, unwraps := inner.(unwrapper)
	if _, exact := inner.(Writer); exact {
		unwraps = false
	}
	_, flushes := inner.(http.Flusher)
	_, hijacks := inner.(http.Hijacker)
	_, pushes := inner.(http.Pusher)
	switch {
	case flushes && pushes && !hijacks && !unwraps:
		return pusher{flusher{&b.front}}
	case unwraps || flushes && hijacks:
		return both{flusher{&b.front}}
	case flushes:
		return flusher{&b.front}
	case hijacks:
		return hijacker{&b.front}
	}
	return &b.front
}

type unwrapper interface{ Unwrap() http.ResponseWriter }

// Each of these is one pointer, so it takes no allocation to become an interface.
type (
	front    struct{ Writer }
	flusher  struct{ *front }
	hijacker struct{ *front }
	both     struct{ flusher }
	pusher   struct{ flusher }
)

func (f *front) outer() Writer { return f.Writer }

func (f flusher) Flush()            { _ = f.DoFlush() }
func (f flusher) FlushError() error { return f.DoFlush() }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return h.DoHijack() }
func (b both) Hijack() (net.Conn, *bufio.ReadWriter, error)     { return b.DoHijack() }

func (p pusher) Push(target string, options *http.PushOptions) error {
	return p.Unwrap().(http.Pusher).Push(target, options)
}

// A Base passes everything on. A [Writer] that replaces Write must replace
// WriteString and ReadFrom too, for which there is [Only].
type Base struct {
	http.ResponseWriter
	front front
}

func (b *Base) base() *Base { return b }

func (b *Base) control() *http.ResponseController {
	return http.NewResponseController(b.ResponseWriter)
}

// Unwrap implements [Writer].
func (b *Base) Unwrap() http.ResponseWriter { return b.ResponseWriter }

// WriteString implements [Writer].
func (b *Base) WriteString(s string) (int, error) { return io.WriteString(b.ResponseWriter, s) }

// ReadFrom implements [Writer].
func (b *Base) ReadFrom(src io.Reader) (int64, error) { return io.Copy(b.ResponseWriter, src) }

// SetReadDeadline implements [Writer].
func (b *Base) SetReadDeadline(t time.Time) error { return b.control().SetReadDeadline(t) }

// SetWriteDeadline implements [Writer].
func (b *Base) SetWriteDeadline(t time.Time) error { return b.control().SetWriteDeadline(t) }

// DoFlush implements [Writer].
func (b *Base) DoFlush() error { return b.control().Flush() }

// DoHijack implements [Writer].
func (b *Base) DoHijack() (net.Conn, *bufio.ReadWriter, error) { return b.control().Hijack() }

// CloseNotify implements [Writer]. It is deprecated in net/http, but Gin's Stream needs it.
func (b *Base) CloseNotify() <-chan bool {
	for w := b.ResponseWriter; ; {
		switch inner := w.(type) {
		case interface{ CloseNotify() <-chan bool }:
			return inner.CloseNotify()
		case unwrapper:
			w = inner.Unwrap()
		default:
			return nil
		}
	}
}

// Only returns w with no method but Write, so that package io cannot go round that.
func Only(w io.Writer) io.Writer { return struct{ io.Writer }{w} }
