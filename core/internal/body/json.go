package body

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/core/internal/keypart"
)

// JSON returns the value at a dotted path in a JSON body, or "". Names match
// in any letter case, as they do in encoding/json.
func (s Source) JSON(path string) (string, *Error) {
	value, err := s.jsonValue(path)
	if err == nil {
		err = s.checkQuery(path, value)
	}
	switch {
	case err != nil:
		return "", err
	case value == "" && isDoubtful(s.Param):
		return "", fail(http.StatusBadRequest, "the field %q belongs in the body, and the path could replace it", path)
	}
	return cmp.Or(value, s.Param), nil
}

// isDoubtful reports whether text is one key to a handler that binds a number, and another key to a
// handler that binds a string. An example is 07.
func isDoubtful(text string) bool { return keypart.Identifier(text) != keypart.UUID(text) }

func (s Source) jsonValue(path string) (string, *Error) {
	data, isJSON, err := s.Payload()
	switch {
	case len(data) == 0:
		return "", err
	case !isJSON:
		return "", fail(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
	case !json.Valid(data):
		return "", fail(http.StatusBadRequest, "the body is not valid JSON")
	}
	for name := range strings.SplitSeq(s.spelled(path), ".") {
		data, err = member(data, name)
		if data == nil {
			return "", err
		}
	}
	value, ok := scalar(data)
	if !ok {
		return "", fail(http.StatusBadRequest, "the field %q must be a string or a number", path)
	}
	return value, nil
}

// A message is the body of an RPC, in which a field has other names besides the name that its JSON
// shows.
type message interface{ FieldPath(path string) string }

// spelled returns path as the body spells it. The body must have been read.
func (s Source) spelled(path string) string {
	if b, ok := s.HTTP.Body.(*replay); ok {
		if m, ok := b.ReadCloser.(message); ok {
			return m.FieldPath(path)
		}
	}
	return path
}

// checkQuery returns an error if a binder might take another value from the query.
func (s Source) checkQuery(path, value string) *Error {
	r := s.HTTP
	// Gin binds the query in place of the body unless the content type is spelled exactly so. Echo
	// binds both, for the methods that seldom have a body.
	rest, isPlain := strings.CutPrefix(r.Header.Get("Content-Type"), typeJSON)
	isPlain = isPlain && (rest == "" || rest[0] == ';' || rest[0] == ' ') && takesForm(r.Method)
	byFieldName := s.BindsFieldNames && !isPlain && (takesForm(r.Method) || !IsEmpty(r))
	leaf := path[strings.LastIndexByte(path, '.')+1:]

	differs := func(other string) bool { return other != value || isDoubtful(other) }
	for name, values := range wideQuery(r.URL) {
		// The Go field may have any name that is exported.
		first, _ := utf8.DecodeRuneInString(name)
		rival := strings.EqualFold(name, path) || !isPlain && isLike(name, leaf) || byFieldName && unicode.IsUpper(first)
		if rival && slices.ContainsFunc(values, differs) {
			return fail(http.StatusBadRequest, "the field %q belongs in an application/json body, and the query could replace it", path)
		}
	}
	return nil
}

// member returns a member of the object in data, which is valid JSON.
func member(data []byte, name string) (found []byte, err *Error) {
	noMore := func() []byte { return nil }
	// The value is sliced from data and not copied, because it may be large.
	isObject := eachMember(data, noMore, 1, nameMatcher(name, false), func(spelled, _ []byte, from, to int) bool {
		// Decoders differ on whether they read such a name, so the name is an error whatever its
		// value.
		if text, _ := scalar(spelled); !strings.EqualFold(text, name) {
			err = fail(http.StatusBadRequest, "a name in the body could be taken for the field %q", name)
		} else if found != nil {
			err = fail(http.StatusBadRequest, "the field %q is given more than once", name)
		}
		found = bytes.TrimSpace(data[from:to])
		return err == nil
	})
	if !isObject && string(bytes.TrimSpace(data)) != "null" {
		err = fail(http.StatusBadRequest, "the field %q must be in a JSON object", name)
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// scalar returns the canonical spelling of a value that is not an object or an array.
func scalar(data []byte) (text string, ok bool) {
	switch data[0] {
	case '{', '[':
		return "", false
	case '"', 'n':
		_ = json.Unmarshal(data, &text) // A string that is not valid has no text.
		return text, true
	case 't', 'f':
		return string(data), true
	}
	text = string(data)
	if number, _ := strconv.ParseFloat(text, 64); number == 0 {
		return "0", true
	} else if strings.ContainsAny(text, ".eE") {
		return strconv.FormatFloat(number, 'f', -1, 64), true
	}
	return text, true
}
