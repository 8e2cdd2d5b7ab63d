package body

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

// JSON returns the value at a dotted path in r's JSON body, or "". Names match
// in any letter case, as they do in encoding/json.
func JSON(r *http.Request, limit int64, path string) (string, *Error) {
	data, err := Read(r, limit)
	if err != nil {
		return "", err
	}
	// Gin's and Echo's binders may take the field from the query instead.
	for name := range r.URL.Query() {
		if strings.EqualFold(name, path) {
			return "", fail(http.StatusBadRequest, "the field %q belongs in the body, not the query", path)
		}
	}
	if len(data) == 0 {
		return "", nil
	}
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind != "application/json" && !strings.HasSuffix(kind, "+json") {
		return "", fail(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
	}
	if !json.Valid(data) {
		return "", fail(http.StatusBadRequest, "the body is not valid JSON")
	}
	for name := range strings.SplitSeq(path, ".") {
		if data, err = member(data, name); data == nil {
			return "", err
		}
	}
	return scalar(data, path)
}

// member returns a member of the object in data, which is valid JSON.
func member(data []byte, name string) (found json.RawMessage, _ *Error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	switch open, err := dec.Token(); {
	case open == nil && err == nil:
		return nil, nil
	case open != json.Delim('{'):
		return nil, fail(http.StatusBadRequest, "the field %q must be in a JSON object", name)
	}
	var skipped json.RawMessage
	for dec.More() {
		token, _ := dec.Token()
		into := &skipped
		if key, _ := token.(string); strings.EqualFold(key, name) {
			if found != nil {
				return nil, repeated(name)
			}
			into = &found
		}
		if dec.Decode(into) != nil {
			return nil, fail(http.StatusBadRequest, "the body is not valid JSON")
		}
	}
	return found, nil
}

// scalar returns one spelling for each value.
func scalar(data []byte, path string) (string, *Error) {
	text := string(data)
	switch data[0] {
	case '{', '[':
		return "", fail(http.StatusBadRequest, "the field %q must be a string or a number", path)
	case '"', 'n':
		var s string
		_ = json.Unmarshal(data, &s) // valid, and a string or null
		return s, nil
	case 't', 'f':
		return text, nil
	}
	if number, _ := strconv.ParseFloat(text, 64); number == 0 {
		return "0", nil
	} else if strings.ContainsAny(text, ".eE") {
		return strconv.FormatFloat(number, 'f', -1, 64), nil
	}
	return text, nil
}
