package core

import (
	"net/http"
	"strings"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/keypart"
)

// A Key says whose counter a request spends. The zero Key is [ByIP].
//
// Where a request lacks a part of its key, its IP stands in for that part, so
// that anonymous clients never share a counter. With no IP either, it is refused.
type Key struct{ key keypart.Key[*Request] }

// partOf returns a key of one part. read also reports whether a request has it.
func partOf(name string, read func(*Request) (string, bool)) Key {
	return Key{keypart.Key[*Request]{Kind: keypart.Part, Name: name, Read: read}}
}

// part is partOf for a part that a request lacks if it is empty.
func part(name string, read func(*Request) string) Key {
	return partOf(name, func(r *Request) (string, bool) {
		value := read(r)
		return value, value != ""
	})
}

func combination(kind keypart.Kind, keys ...Key) (k Key) {
	k.key.Kind = kind
	for _, inner := range keys {
		k.key.Keys = append(k.key.Keys, inner.key)
	}
	return k
}

func httpPart(name string, read func(*Request) string) Key {
	return part(name, func(r *Request) string {
		if r.HTTP == nil {
			return ""
		}
		return read(r)
	})
}

// ByIP counts each IPv4 address, and each IPv6 network of [Config.IPv6Prefix] bits.
func ByIP() Key { return Key{} }

// ByUser counts each [Request.User].
func ByUser() Key { return part(keypart.User, func(r *Request) string { return r.User }) }

// ByRoute counts each of the router's patterns, whatever the method. Requests
// that match no route share a counter.
func ByRoute() Key { return partOf(keypart.Route, (*Request).lookUpRoute) }

// ByEvent counts each event that one of the gate's rules lists in Events. All
// other names share a counter, since the client chooses them.
func ByEvent() Key {
	return partOf(keypart.Event, func(r *Request) (string, bool) { return r.listedEvent, true })
}

// ByConnection counts each [Request.Connection]. A client that reconnects gets
// a new one, so keep a rule by IP or user beside it.
func ByConnection() Key { return part("connection", func(r *Request) string { return r.Connection }) }

// Global counts all requests together.
func Global() Key { return combination(keypart.Global) }

// ByHeader counts each value of a header. Like any text from the client, it
// tells clients apart only once something has checked it.
func ByHeader(name string) Key {
	name = http.CanonicalHeaderKey(name)
	return httpPart("header:"+name, func(r *Request) string {
		if name == "Host" {
			return strings.ToLower(r.HTTP.Host)
		}
		return r.HTTP.Header.Get(name)
	})
}

// ByBearer counts each bearer token of the Authorization header.
func ByBearer() Key {
	return httpPart("bearer", func(r *Request) string {
		const scheme = "bearer"
		h := r.HTTP.Header.Get("Authorization")
		if len(h) <= len(scheme) || !strings.EqualFold(h[:len(scheme)], scheme) || h[len(scheme)] > ' ' {
			return ""
		}
		return strings.TrimSpace(h[len(scheme):])
	})
}

// ByCookie counts each value of a cookie.
func ByCookie(name string) Key {
	return httpPart("cookie:"+name, func(r *Request) string {
		cookie, err := r.HTTP.Cookie(name)
		if err != nil {
			return ""
		}
		return cookie.Value
	})
}

// ByQuery counts each value of a query parameter; the first, if it is repeated.
// It refuses the name in another letter case, which only some binders read.
func ByQuery(name string) Key {
	return httpPart("query:"+name, func(r *Request) string { return r.checked(body.Query(r.HTTP, name)) })
}

// ByParam counts each value of a path parameter.
func ByParam(name string) Key {
	return part("param:"+name, func(r *Request) string { return r.Param(name) })
}

// ByForm counts each value of a field, in a URL-encoded or multipart form or in
// the query. It refuses a body as [ByJSON] does.
func ByForm(field string) Key {
	return httpPart("form:"+field, func(r *Request) string {
		return r.checked(body.Form(r.HTTP, r.bodyLimit(), field))
	})
}

// ByJSON counts each value of a field in a JSON body; "user.email" names a
// nested one. Names match in any letter case, as they do in encoding/json.
//
// It refuses a body that the handler could read differently: with 400 if it is
// malformed or repeats the field, 413 if it exceeds [Config.MaxBody], and 415
// if it has another content type. The handler still reads the whole body.
func ByJSON(field string) Key {
	return httpPart("json:"+field, func(r *Request) string {
		return r.checked(body.JSON(r.HTTP, r.bodyLimit(), field))
	})
}

// ByBody counts each distinct body, byte for byte. Join it with the user or
// the IP, or two clients that send the same body share a counter.
func ByBody() Key {
	return part("body", func(r *Request) string {
		data, _ := r.Body() // an error refuses the request
		return string(data)
	})
}

// KeyFunc counts each value that f returns. "" means that the request has none.
func KeyFunc(f func(*Request) string) Key {
	if f == nil {
		return partOf(keypart.Func, nil)
	}
	return part(keypart.Func, f)
}

// Join counts each combination of the keys.
func Join(keys ...Key) Key { return combination(keypart.Join, keys...) }

// FirstOf counts by the first of the keys that the request has in full.
func FirstOf(keys ...Key) Key { return combination(keypart.FirstOf, keys...) }

// IgnoreCase is key, with letter case and surrounding spaces ignored.
func IgnoreCase(key Key) Key { return combination(keypart.IgnoreCase, key) }

// String describes the key, as in "join(ip, ignore_case(json:email))".
func (k Key) String() string { return k.key.String() }

// Parts returns the names of the key's parts, such as "ip" and "json:email".
func (k Key) Parts() []string {
	reader, _ := keypart.Compile(k.key) // a gate reports the mistakes
	return reader.Parts
}
