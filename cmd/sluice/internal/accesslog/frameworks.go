package accesslog

import (
	"bytes"
	"cmp"
	"net/http"
)

// readGin reads a line of gin.Logger:
//
//	[GIN] 2026/03/02 - 09:00:00 | 200 | 13.8µs |  192.0.2.1 | POST     "/login?a"
func readGin(p *parser, line []byte) Flaw {
	if !startsLike(line, "[GIN] 0000/") {
		return otherOutput
	}
	var f [4][]byte
	rest := line[len("[GIN]"):]
	for i := range f {
		f[i], rest, _ = bytes.Cut(rest, []byte("|"))
		f[i] = bytes.TrimSpace(f[i])
	}
	method, target := cutField(rest)
	if target = trimBlanks(target); len(target) == 0 {
		return cutShort
	}
	if target[0] == '"' {
		var ok bool
		if target, _, ok = cutGoString(target); !ok {
			return cutShort
		}
	}
	p.status = parseStatus(f[1])
	// Gin has decoded the path, which must not be decoded again.
	if path, _, _ := bytes.Cut(target, []byte("?")); bytes.IndexByte(path, '%') >= 0 {
		target = append(bytes.ReplaceAll(path, []byte("%"), []byte("%25")), target[len(path):]...)
	}
	return cmp.Or(p.setEnd(f[0], f[2], ""), p.setClient(f[3]), p.setTarget(method, target))
}

// readChi reads a line of Chi's middleware.Logger, after the time of Go's log package:
//
//	[host/x-000001] "POST http://example.com/login HTTP/1.1" from 192.0.2.1:4000 - 200 0B in 4.7µs
//
// It reads backwards, since a client can choose the request ID.
func readChi(p *parser, line []byte) Flaw {
	if line[0] != '"' && line[0] != '[' || !hasSuffix(line, "s") {
		return otherOutput
	}
	var f [10][]byte
	for i := len(f) - 1; i >= 0; i-- {
		line, f[i] = cutLastField(line)
	}
	method, target, client, status := f[0], f[1], f[4], f[6]
	if !hasPrefix(method, `"`) || string(f[3]) != "from" || string(f[5]) != "-" || string(f[8]) != "in" {
		return otherOutput
	}
	if p.status = parseStatus(status); string(status) == "000" { // the handler wrote nothing
		p.status = http.StatusOK
	}
	if flaw := cmp.Or(p.setEnd(nil, f[9], ""), p.setClient(client), p.setTarget(method[1:], target)); flaw != "" {
		return flaw
	}
	name := p.cutHost()
	if hasSuffix(name, ":") && hasPrefix(p.target, "//") { // Chi has put the host before a whole URL
		p.target = append([]byte("http:"), p.target...)
		name = p.cutHost()
	}
	p.setHeader(host, name)
	return ""
}
