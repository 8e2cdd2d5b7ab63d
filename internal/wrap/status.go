package wrap

import (
	"errors"
	"io"
	"net/http"
)

// A Status is a [Writer] that notes the status that is written.
type Status struct {
	Base
	// Code is 0 unless WriteHeader has come before the body.
	Code  int
	begun bool
}

func (s *Status) status() *Status { return s }

// NoteStatus returns a writer that passes everything to w, and the record of the status that is
// written to it. If w is already the front of a writer that embeds a Status, that one serves.
func NoteStatus(w http.ResponseWriter) (http.ResponseWriter, *Status) {
	if f, ok := w.(interface{ outer() Writer }); ok {
		if noting, ok := f.outer().(interface{ status() *Status }); ok {
			return w, noting.status()
		}
	}
	s := new(Status)
	return Around(w, s), s
}

// WriteHeader implements [Writer].
func (s *Status) WriteHeader(code int) {
	s.ResponseWriter.WriteHeader(code)
	if !s.begun && code >= http.StatusOK {
		s.Code, s.begun = code, true
	}
}

func (s *Status) Write(p []byte) (int, error) {
	s.begun = true
	return s.ResponseWriter.Write(p)
}

// WriteString implements [Writer].
func (s *Status) WriteString(text string) (int, error) {
	s.begun = true
	return s.Base.WriteString(text)
}

// ReadFrom implements [Writer].
func (s *Status) ReadFrom(src io.Reader) (int64, error) {
	n, err := s.Base.ReadFrom(src)
	s.begun = s.begun || n > 0
	return n, err
}

// DoFlush implements [Writer].
func (s *Status) DoFlush() error {
	err := s.Base.DoFlush()
	s.begun = s.begun || !errors.Is(err, http.ErrNotSupported)
	return err
}
