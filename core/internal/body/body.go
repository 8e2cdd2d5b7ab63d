// Package body reads keys from a request's body as its handler will, and
// rejects a body that the handler could read differently.
package body

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// An Error says why a body gives no key. Its text holds nothing from the body.
type Error struct {
	Status int
	Cause  string
}

func (e *Error) Error() string { return e.Cause }

func fail(status int, format string, args ...any) *Error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// A replay is a body that has been read, and reads again from its start.
type replay struct {
	io.Reader
	io.Closer
	data []byte
	err  *Error
}

// Read returns r's body, of at most limit bytes. It reads it once, and leaves
// it whole for the handler, also after an error.
func Read(r *http.Request, limit int64) ([]byte, *Error) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	b, ok := r.Body.(*replay)
	if !ok && r.ContentLength <= limit {
		b = read(r.Body, limit)
		r.Body = b
	}
	switch {
	case b == nil || int64(len(b.data)) > limit:
		return nil, tooLarge(limit)
	case b.err != nil:
		return nil, b.err
	}
	return b.data, nil
}

func read(body io.ReadCloser, limit int64) *replay {
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	b := &replay{Reader: bytes.NewReader(data), Closer: body, data: data}
	if capped, ok := errors.AsType[*http.MaxBytesError](err); ok {
		b.err = tooLarge(capped.Limit)
	} else if err != nil {
		b.err = fail(http.StatusBadRequest, "the body could not be read to its end")
	} else if int64(len(data)) > limit {
		b.err = tooLarge(limit)
	}
	if err != nil {
		b.Reader = io.MultiReader(b.Reader, failing{err})
	} else if b.err != nil {
		b.Reader = io.MultiReader(b.Reader, body)
	}
	return b
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

func tooLarge(limit int64) *Error {
	return fail(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", limit)
}

func repeated(field string) *Error {
	return fail(http.StatusBadRequest, "the field %q is given more than once", field)
}
