package body

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"
)

// maxPeek is the largest body that is read only to see whether it contradicts the URL.
const maxPeek = 64 << 10

// Query returns a field of the query, or "". FormValue and binders prefer the body's field of the same
// name, so the body's value counts too.
func (s Source) Query(name string) (string, *Error) {
	f := field{name: name}
	f.addQuery(s.HTTP.URL)
	if s.Param != "" {
		f.add(s.Param)
	}
	s.addBody(&f)
	return f.result()
}

// CheckParam returns an error if the query or the body gives a path parameter another value.
func (s Source) CheckParam(name, value string) *Error {
	f := field{name: name, value: value, found: true}
	f.addAll(wideQuery(s.HTTP.URL))
	s.addBody(&f)
	return f.err
}

func (f *field) addQuery(u *url.URL) {
	query := u.Query()
	f.addOwn(query)
	if !strings.Contains(u.RawQuery, ";") {
		return
	}
	wide := field{name: f.name}
	wide.addAll(wideQuery(u))
	if wide.err != nil || wide.value != f.value {
		f.err = fail(http.StatusBadRequest, "the field %q is next to a semicolon that is not escaped", f.name)
	}
}

// wideQuery returns the query as it is after [http.AllowQuerySemicolons].
func wideQuery(u *url.URL) url.Values {
	if u.RawQuery == "" {
		return nil
	}
	values, _ := url.ParseQuery(strings.ReplaceAll(u.RawQuery, ";", "&")) // A handler also skips the pairs that are malformed.
	return values
}

// addBody adds the values that the body has for f. A body that is too large to
// hold is checked as the handler reads it.
func (s Source) addBody(f *field) {
	if form, parsed := parsedForm(s.HTTP); parsed {
		f.addAll(form)
		return
	}
	scan := s.scanner()
	if scan == nil || f.err != nil {
		return
	}
	data, ok := s.peek()
	switch {
	case ok:
		scan(bytes.NewReader(data), f)
	case s.Keeper != nil && !s.Passive:
		hold := s.Keeper.Hold()
		g := &guard{ReadCloser: s.HTTP.Body, scan: scan, field: field{name: f.name, value: f.value, found: true}}
		s.HTTP.Body = g
		hold.guards = append(hold.guards, g)
	}
}

// peek returns the body, if the body is small and is not a stream.
func (s Source) peek() (data []byte, ok bool) {
	r := s.HTTP
	if b, ok := r.Body.(*replay); ok && b.isWhole() {
		return b.data, true
	}
	if r.ContentLength <= 0 && mediaType(r) != typeForm {
		return nil, false
	}
	data, err := s.read(min(s.Limit, maxPeek))
	return data, err == nil
}

// methodField is the name under which HTML forms ask for another method.
const methodField = "_method"

// Overrides returns the methods with which r's headers and query ask to override r's own method.
func Overrides(r *http.Request) (methods []string) {
	for _, name := range [...]string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		if values := r.Header[name]; len(values) > 0 && values[0] != "" {
			methods = append(methods, values[0])
		}
	}
	if query := r.URL.RawQuery; strings.Contains(query, methodField) || strings.Contains(query, "%") {
		if method := wideQuery(r.URL).Get(methodField); method != "" {
			methods = append(methods, method)
		}
	}
	return methods
}

// FormOverride returns the method that a form asks for, or "". known is false if the form is too large
// to read, or asks for several methods.
func (s Source) FormOverride() (method string, known bool) {
	if form, parsed := parsedForm(s.HTTP); parsed {
		return form.Get(methodField), true
	}
	scan := s.scanner()
	if scan == nil {
		return "", true
	}
	data, ok := s.peek()
	f := field{name: methodField}
	scan(bytes.NewReader(data), &f)
	return f.value, ok && f.err == nil
}
