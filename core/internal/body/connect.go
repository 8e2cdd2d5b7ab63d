package body

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
)

// Connect lets a client call a method that has no side effects with a GET, whose query holds what
// would be the body of a POST: GET /shop.Search/Find?encoding=json&message={"q":"tea"}.

// IsConnectGet reports whether r is such a call.
func IsConnectGet(r *http.Request) bool { return connectQuery(r) != nil }

// connectQuery returns r's query if r is such a call, and otherwise nil.
func connectQuery(r *http.Request) url.Values {
	if r.Method != http.MethodGet || r.URL == nil || !mayHaveName(r.URL.RawQuery, "encoding") {
		return nil
	}
	query := wideQuery(r.URL)
	encoding := query.Get("encoding")
	// Servers do not insist on the parameter connect.
	if query.Has("message") && (query.Has("connect") || encoding == "proto" || isJSONEncoding(encoding)) {
		return query
	}
	return nil
}

// mayHaveName reports whether a query has the name, or an escaped name that could be it. It spares
// most requests the cost of parsing.
func mayHaveName(query, name string) bool {
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		if key, _, _ := strings.Cut(pair, "="); key == name || strings.Contains(key, "%") {
			return true
		}
	}
	return false
}

// isJSONEncoding allows for a suffix, as in "json; charset=utf-8".
func isJSONEncoding(encoding string) bool { return strings.HasPrefix(encoding, "json") }

// Payload returns what the request carries, and whether the request calls it JSON. That is the body,
// or the message of a Connect GET.
func (s Source) Payload() (data []byte, isJSON bool, err *Error) {
	query := connectQuery(s.HTTP)
	if query == nil {
		data, err = s.Read()
		return data, IsJSON(s.HTTP), err
	}
	if !IsEmpty(s.HTTP) || strings.Contains(s.HTTP.URL.RawQuery, ";") ||
		len(query["message"]) > 1 || len(query["encoding"]) > 1 || len(query["base64"]) > 1 {
		return nil, false, fail(http.StatusBadRequest, "the query's message can be read in more than one way")
	}
	text := query.Get("message")
	data = []byte(text)
	if query.Get("base64") == "1" {
		var malformed error
		data, malformed = base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
		if malformed != nil {
			return nil, false, fail(http.StatusBadRequest, "the query's message is not URL-safe base64")
		}
	}
	if int64(len(data)) > s.Limit {
		return nil, false, tooLarge(s.Limit)
	}
	return data, isJSONEncoding(query.Get("encoding")), nil
}
