package body

import (
	"net/http"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/core/internal/keypart"
)

// A field collects the values that a request gives for one name, in any part of the request. Parsers
// differ on which of two values wins, so the values must agree.
type field struct {
	name  string
	value string
	found bool
	err   *Error
}

func (f *field) add(value string) {
	switch {
	case !f.found:
		f.value = value
		f.found = true
	case keypart.Identifier(value) != keypart.Identifier(f.value):
		f.err = fail(http.StatusBadRequest, "the field %q is given with two different values", f.name)
	}
}

// addAll adds the values of each name that is like the field's.
func (f *field) addAll(values url.Values) {
	for name, list := range values {
		if isLike(name, f.name) {
			for _, value := range list {
				f.add(value)
			}
		}
	}
}

// addOwn is addAll for the part of a request in which the field belongs. There the name must be in the
// field's letter case.
func (f *field) addOwn(values url.Values) {
	f.addAll(values)
	for name := range values {
		if name != f.name && strings.EqualFold(name, f.name) { // Only some binders read such a name.
			f.err = fail(http.StatusBadRequest, "the field %q is spelled in another letter case", f.name)
		}
	}
}

func (f *field) result() (string, *Error) {
	if f.err != nil {
		return "", f.err
	}
	return f.value, nil
}

// isLike reports whether a binder might take two names for one field. Most ignore
// letter case, and some go by the Go field, which for user_name is UserName.
func isLike(a, b string) bool {
	for {
		a = strings.TrimLeft(a, "_-")
		b = strings.TrimLeft(b, "_-")
		if a == "" || b == "" {
			return a == b
		}
		x, n := utf8.DecodeRuneInString(a)
		y, m := utf8.DecodeRuneInString(b)
		if fold(x) != fold(y) {
			return false
		}
		a = a[n:]
		b = b[m:]
	}
}

// fold maps to one letter all the letters that any JSON decoder takes as equal. encoding/json goes by
// Unicode's folding, in which ſ is s, and sonic by lower case, in which İ is i.
func fold(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// mediaType returns r's content type, read as loosely as any binder reads it.
func mediaType(r *http.Request) string {
	kind := strings.TrimSpace(r.Header.Get("Content-Type"))
	if i := strings.IndexAny(kind, "; "); i >= 0 {
		kind = kind[:i]
	}
	return strings.ToLower(strings.TrimSpace(kind))
}

const (
	typeJSON      = "application/json"
	typeForm      = "application/x-www-form-urlencoded"
	typeMultipart = "multipart/form-data"
)

// IsJSON reports whether r says that its body is JSON.
func IsJSON(r *http.Request) bool {
	kind := mediaType(r)
	return kind == typeJSON || strings.HasSuffix(kind, "+json")
}

// IsForm reports whether r says that its body is a form.
func IsForm(r *http.Request) bool {
	kind := mediaType(r)
	return kind == typeForm || kind == typeMultipart
}

// IsEmpty reports whether r says that it has no body.
func IsEmpty(r *http.Request) bool { return !hasBody(r) || r.ContentLength == 0 }
