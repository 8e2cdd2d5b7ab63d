// Package body reads keys from a request's body and query as its handler will,
// and rejects a request that the handler could read differently.
package body

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

// An Error says why a request gives no key. Its text holds nothing from the request.
type Error struct {
	Status int
	Cause  string
}

func (e *Error) Error() string { return e.Cause }

func fail(status int, format string, args ...any) *Error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// These errors are no fault of the request.
var (
	// ErrFull is for a body that the [Budget] has no room for.
	ErrFull = &Error{http.StatusServiceUnavailable, "too many bodies are being read"}
	// ErrRefused is for a body that is left unread because its request has been refused.
	ErrRefused = &Error{http.StatusServiceUnavailable, "the request has been refused"}
)

// Small is the size of a body that takes no more memory than its connection's own
// buffer. It is read without a budget, so that large uploads cannot shut out logins.
const Small = 4 << 10

// A Source is an HTTP request as one rule reads it.
type Source struct {
	HTTP *http.Request
	// Limit is the most bytes that are read of the body.
	Limit int64
	// Keeper is nil outside a gate.
	Keeper Keeper
	// Passive says that the rule must not make the handler's reads fail.
	Passive bool

	// These fields say what the framework's binder does. See core.Habits.
	BindsBody, BindsFieldNames, BindsManyFormats bool
	// Param is the value of a path parameter that the binder puts in the field if the request lacks
	// the field. It is "" if there is none.
	Param string
}

// A Keeper is the gate's side of reading a body.
type Keeper interface {
	// Await runs read, which waits for the client. It reports false if the request has been refused,
	// before or during the read.
	Await(read func()) bool
	// Hold returns what the request keeps until it ends.
	Hold() *Hold
}

// Read returns the body. The body is read from the client once, and left whole for the handler, even
// after an error.
func (s Source) Read() ([]byte, *Error) { return s.read(s.Limit) }

func (s Source) read(limit int64) ([]byte, *Error) {
	r := s.HTTP
	if !hasBody(r) {
		return nil, nil
	}
	b, ok := r.Body.(*replay)
	if !ok {
		b = &replay{ReadCloser: r.Body}
	}
	if b.end == nil && r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	if b.end == nil && !b.overtaken && int64(len(b.data)) <= limit {
		if err := s.fetch(b, limit); err != nil {
			return nil, err
		}
	}
	if capped, ok := errors.AsType[*http.MaxBytesError](b.end); ok {
		return nil, tooLarge(capped.Limit)
	}
	switch {
	case int64(len(b.data)) > limit:
		return nil, tooLarge(limit)
	case !b.isWhole():
		return nil, fail(http.StatusBadRequest, "the body could not be read to its end")
	}
	return b.data, nil
}

// fetch reads from the client until b is whole or over the limit.
func (s Source) fetch(b *replay, limit int64) (err *Error) {
	read := func() {
		s.HTTP.Body = b
		for b.end == nil && int64(len(b.data)) <= limit {
			if len(b.data) == cap(b.data) && !s.grow(b, limit) {
				err = ErrFull
				return
			}
			var n int
			n, b.end = b.ReadCloser.Read(b.data[len(b.data):cap(b.data)])
			b.data = b.data[:len(b.data)+n]
		}
	}
	if s.Keeper == nil {
		read()
	} else if !s.Keeper.Await(read) {
		return ErrRefused
	}
	return err
}

// grow doubles b's memory, and reports whether the budget had room. The size follows the bytes that
// have arrived, since a large length is easy to declare. One spare byte lets a read find the end.
func (s Source) grow(b *replay, limit int64) bool {
	had := int64(cap(b.data))
	size := min(max(2*had, Small), limit)
	if declared := s.HTTP.ContentLength; declared > 0 && declared >= had {
		size = min(size, declared)
	}
	if size > Small && s.Keeper != nil {
		b.hold = s.Keeper.Hold()
		if !b.hold.take(size + 1 - had) {
			return false
		}
	}
	b.data = append(make([]byte, 0, size+1), b.data...)
	return true
}

// A replay is a body whose start has been read. It returns those bytes again, and then the rest.
type replay struct {
	// The ReadCloser has the rest of the body.
	io.ReadCloser
	data []byte
	// end is the error that the ReadCloser has returned, or nil.
	end error
	// hold pays for the memory of data. It is nil for a small body.
	hold *Hold

	// given is how much of data has been read again.
	given int
	// overtaken is set once the handler has read beyond data.
	overtaken bool
}

func (b *replay) isWhole() bool { return errors.Is(b.end, io.EOF) }

func (b *replay) Read(p []byte) (int, error) {
	switch {
	case b.given < len(b.data):
		n := copy(p, b.data[b.given:])
		b.given += n
		if b.given == len(b.data) && b.hold != nil {
			b.hold.giveBack() // The body now belongs to the handler, however long the handler runs.
		}
		return n, nil
	case b.end != nil:
		return 0, b.end
	}
	b.overtaken = true
	return b.ReadCloser.Read(p)
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// IsPending reports whether the client may still have some of r's body to send.
func IsPending(r *http.Request) bool {
	b, ok := r.Body.(*replay)
	return hasBody(r) && r.ContentLength != 0 && (!ok || !b.isWhole())
}

func tooLarge(limit int64) *Error {
	return fail(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", limit)
}
