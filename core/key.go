package core

import (
	"net/http"
	"strings"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/keypart"
)

// A Key says whose counter a request spends. The zero Key is [ByIP].
//
// A header, a parameter or a field that is a whole number or a UUID has one counter,
// however it is spelled: 7, 07 and +7 are the same. In JSON, 7 and "07" are not.
//
// Where a request lacks a part of its key, its IP stands in for that part, so
// that anonymous clients never share a counter. With no IP either, it is refused.
type Key struct{ key keypart.Key[*Request] }

// partOf returns a key of one part. read also reports whether a request has the part.
func partOf(name string, read func(*Request) (string, bool)) Key {
	return Key{keypart.Key[*Request]{Kind: keypart.Part, Name: name, Read: read}}
}

// part is like partOf, for a part that counts as missing if its value is empty.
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

// spelled returns k, a part, with the function that gives its values their canonical spelling.
func (k Key) spelled(spell func(string) string) Key {
	k.key.Spell = spell
	return k
}

// fieldPart returns a part that may read the body, for a field that binders fill.
func fieldPart(kind, name string, read func(body.Source, string) (string, *body.Error)) Key {
	k := httpPart(kind+":"+name, func(r *Request) string { return r.checked(read(r.field(name), name)) })
	k.key.Peeks = true
	return k.spelled(keypart.Identifier)
}

// insisting returns k, a part that refuses a body in any other format. In a [FirstOf] that has both
// formats, k leaves the requests for which yields is true to the other part.
func (k Key) insisting(format string, yields func(*http.Request) bool) Key {
	k.key.ReadsBody, k.key.Format = true, format
	k.key.Yields = func(r *Request) bool { return r.HTTP != nil && yields(r.HTTP) }
	return k
}

// ByIP counts each IPv4 address, and each IPv6 network of [Config.IPv6Prefix] bits. An IPv4 address
// that NAT64, 6to4 or Teredo embeds in an IPv6 address counts as the IPv4 address.
func ByIP() Key { return Key{keypart.Key[*Request]{Name: keypart.IP}} }

// ByNetwork counts each IPv4 network of ipv4Bits bits and each IPv6 network of ipv6Bits, for clients
// that spread over neighboring addresses, as crawlers do. 24 and 48 are the usual lengths. It finds
// an embedded IPv4 address as [ByIP] does.
//
// Its part is named "ip" too, and is shown as in "ip=192.0.2.0/24". Any address in a network names
// that network to methods such as [Limiter.Peek].
func ByNetwork(ipv4Bits, ipv6Bits int) Key {
	return Key{keypart.Key[*Request]{Kind: keypart.Network, IPv4Bits: ipv4Bits, IPv6Bits: ipv6Bits}}
}

// ByUser counts each [Request.User].
func ByUser() Key { return part(keypart.User, func(r *Request) string { return r.User }) }

// ByRoute counts each of the router's patterns, whatever the method. Requests
// that match no route share a counter.
func ByRoute() Key { return partOf(keypart.Route, (*Request).lookUpRoute) }

// ByEvent counts each event that one of the gate's rules lists in Events. All
// other names share a counter, since the client chooses them. A shadow rule's
// Events count only for other shadow rules.
func ByEvent() Key {
	return partOf(keypart.Event, func(r *Request) (string, bool) { return r.events.countedAs(r.Event, r.shadow), true })
}

// ByConnection counts each [Request.Connection]. A client that reconnects gets a new counter, so keep
// a rule by IP or user beside this one.
func ByConnection() Key { return part("connection", func(r *Request) string { return r.Connection }) }

// Global counts all requests together.
func Global() Key { return combination(keypart.Global) }

// ByHeader counts each value of a header. Like any text from the client, it
// tells clients apart only once something has checked it. Host counts without
// its port.
func ByHeader(name string) Key {
	name = http.CanonicalHeaderKey(name)
	if name == "Host" {
		return httpPart("header:Host", func(r *Request) string { return r.HTTP.Host }).spelled(keypart.Host)
	}
	return httpPart("header:"+name, func(r *Request) string { return r.HTTP.Header.Get(name) }).spelled(keypart.Number)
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

// ByCookie counts each value of a cookie, unescaped.
func ByCookie(name string) Key {
	return httpPart("cookie:"+name, func(r *Request) string {
		cookie, err := r.HTTP.Cookie(name)
		if err != nil {
			return ""
		}
		return cookie.Value
	}).spelled(keypart.Cookie)
}

// ByQuery counts each value of a query parameter. It refuses the name in another
// letter case, which only some binders read, and a request that gives two values:
// in the query, or in a body that FormValue or the framework's binder would prefer.
//
// A body over 64 KiB is not buffered for this check. The handler's read fails when it reaches the
// other value.
func ByQuery(name string) Key { return fieldPart("query", name, body.Source.Query) }

// ByParam counts each value of a path parameter. On Echo, whose Bind prefers the
// query and the body, it refuses another value there as [ByQuery] does.
func ByParam(name string) Key {
	k := part("param:"+name, func(r *Request) string {
		value := r.Param(name)
		if value != "" && r.habits().BindsParams {
			return r.checked(value, r.bound().CheckParam(name, value))
		}
		return value
	})
	k.key.Peeks = true
	return k.spelled(keypart.Identifier)
}

// ByForm counts each value of a field, in a URL-encoded or multipart form or in
// the query. It refuses a body as [ByJSON] does.
func ByForm(field string) Key {
	return fieldPart("form", field, body.Source.Form).insisting("form", func(r *http.Request) bool {
		return body.IsJSON(r) && !body.IsEmpty(r)
	})
}

// ByJSON counts each value of a field in a JSON body; "user.email" names a
// nested one. Names match in any letter case, as they do in encoding/json.
//
// It refuses a body that the handler could read differently: with 400 if it is
// malformed, repeats the field or has a query that a binder could take it from, 413
// if it exceeds [Config.MaxBody], and 415 if it has another content type. The handler
// still reads the whole body. To take forms too, put it in a [FirstOf] with [ByForm].
//
// In a Connect call by GET, it reads the message in the query.
func ByJSON(field string) Key {
	// A string of digits, such as a phone number, is no number to a JSON decoder.
	return fieldPart("json", field, body.Source.JSON).spelled(keypart.UUID).insisting("json", func(r *http.Request) bool {
		return (body.IsForm(r) || body.IsEmpty(r)) && !body.IsConnectGet(r)
	})
}

// ByBody counts each distinct body, byte for byte. Join it with the user or
// the IP, or two clients that send the same body share a counter.
func ByBody() Key {
	k := part("body", func(r *Request) string {
		data, _ := r.Body() // An error refuses the request.
		return string(data)
	})
	k.key.ReadsBody = true
	return k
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

// FirstOf counts by the first of the keys that the request has in full. If it has
// [ByJSON] and [ByForm] it takes either body, and one field has one counter in both.
func FirstOf(keys ...Key) Key { return combination(keypart.FirstOf, keys...) }

// IgnoreCase is key, with letter case and surrounding spaces ignored, and the
// differences that Unicode's NFKC removes, such as full-width letters.
func IgnoreCase(key Key) Key { return combination(keypart.IgnoreCase, key) }

// ShownAs is key, whose value logs, the admin page and a [Charge] may show, as in
// "org=acme". [Request.Parts] takes it by that name. Use it for an organisation or
// the id of an API key, and never for a secret. The store still gets only a digest,
// and adding or removing ShownAs keeps the counts.
//
// The name is a word, and stands for one part: in a [Join] or a [FirstOf], give
// each part its own.
func ShownAs(name string, key Key) Key {
	k := combination(keypart.ShownAs, key)
	k.key.Name = name
	return k
}

// String describes the key, as in "join(ip, ignore_case(json:email))".
func (k Key) String() string { return k.key.String() }

// Parts returns the names of the key's parts, such as "ip" and "json:email", or
// what [ShownAs] calls them.
func (k Key) Parts() []string {
	reader, _ := keypart.Compile(k.key) // A gate reports the errors.
	return reader.Names()
}

// Sources returns what [Key.Parts] would without [ShownAs], for a tool that must
// know where in a request the parts are.
func (k Key) Sources() []string {
	reader, _ := keypart.Compile(k.key)
	return reader.Parts
}
