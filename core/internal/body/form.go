package body

import (
	"bytes"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
)

// Form returns a field of the form or the query, or "".
func (s Source) Form(name string) (string, *Error) {
	form, err := s.readForm()
	if err != nil {
		return "", err
	}
	f := field{name: name}
	f.addOwn(form)
	if !form.Has(name) && s.Param != "" {
		f.add(s.Param)
	}
	f.addQuery(s.HTTP.URL)
	return f.result()
}

// parsedForm returns the form, if earlier middleware has consumed the body to parse it.
func parsedForm(r *http.Request) (form url.Values, parsed bool) {
	if r.MultipartForm != nil {
		return r.MultipartForm.Value, true
	}
	return r.PostForm, len(r.PostForm) > 0
}

// takesForm reports whether net/http reads a URL-encoded body that comes with the method.
func takesForm(method string) bool {
	return method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
}

var errMalformed = fail(http.StatusBadRequest, "the body is not a valid form")

func (s Source) readForm() (url.Values, *Error) {
	r := s.HTTP
	if form, parsed := parsedForm(r); parsed {
		return form, nil
	}
	data, failure := s.Read()
	if len(data) == 0 {
		return nil, failure
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return nil, fail(http.StatusUnsupportedMediaType, "the form must not be compressed")
	}
	switch kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind {
	case typeForm:
		values, err := url.ParseQuery(string(data))
		if err != nil {
			return nil, errMalformed
		}
		if !takesForm(r.Method) {
			return nil, fail(http.StatusBadRequest, "a form must be sent with POST, PUT or PATCH")
		}
		return values, nil
	case typeMultipart:
		// With room for the whole body, no part goes to disk.
		form, err := multipart.NewReader(bytes.NewReader(data), params["boundary"]).ReadForm(int64(len(data)))
		if err != nil {
			return nil, errMalformed
		}
		return form.Value, nil
	}
	return nil, fail(http.StatusUnsupportedMediaType, "the Content-Type must be application/x-www-form-urlencoded or multipart/form-data")
}
