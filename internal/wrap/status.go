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
