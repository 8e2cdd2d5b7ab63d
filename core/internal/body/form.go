package body

import (
	"bytes"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
)

// Form returns a field of r's form or query, or "".
func Form(r *http.Request, limit int64, field string) (string, *Error) {
	form, err := readForm(r, limit)
	if err != nil {
		return "", err
	}
	// Readers differ on which of two values wins, and on letter case.
	var found []string
	for _, values := range []url.Values{form, r.URL.Query()} {
		if err := checkCase(values, field); err != nil {
			return "", err
		}
		found = append(found, values[field]...)
	}
	if len(found) > 1 {
		return "", repeated(field)
	}
	return strings.Join(found, ""), nil
}

// Query returns the first value of a field of r's query, or "".
func Query(r *http.Request, field string) (string, *Error) {
	query := r.URL.Query()
	return query.Get(field), checkCase(query, field)
}

func checkCase(values url.Values, field string) *Error {
	for name := range values {
		if name != field && strings.EqualFold(name, field) {
			return fail(http.StatusBadRequest, "the field %q is spelled in another letter case", field)
		}
	}
	return nil
}

func readForm(r *http.Request, limit int64) (url.Values, *Error) {
	if r.MultipartForm != nil { // earlier middleware has consumed the body
		return r.MultipartForm.Value, nil
	}
	if len(r.PostForm) > 0 {
		return r.PostForm, nil
	}
	data, failure := Read(r, limit)
	if len(data) == 0 {
		return nil, failure
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return nil, fail(http.StatusUnsupportedMediaType, "the form must not be compressed")
	}
	malformed := fail(http.StatusBadRequest, "the body is not a valid form")
	switch kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind {
	case "application/x-www-form-urlencoded":
		values, err := url.ParseQuery(string(data))
		if err != nil {
			return nil, malformed
		}
		if m := r.Method; m != http.MethodPost && m != http.MethodPut && m != http.MethodPatch {
			return nil, fail(http.StatusBadRequest, "a form must be sent with POST, PUT or PATCH") // net/http would ignore it
		}
		return values, nil
	case "multipart/form-data":
		// With room for the whole body, no part goes to disk.
		form, err := multipart.NewReader(bytes.NewReader(data), params["boundary"]).ReadForm(int64(len(data)))
		if err != nil {
			return nil, malformed
		}
		return form.Value, nil
	}
	return nil, fail(http.StatusUnsupportedMediaType, "the Content-Type must be application/x-www-form-urlencoded or multipart/form-data")
}
