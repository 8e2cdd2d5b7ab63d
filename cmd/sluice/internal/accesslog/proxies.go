package accesslog

import (
	"bytes"
	"cmp"
)

// readEnvoy reads Envoy's default format, and Istio's, which has more fields
// after the status, and the peer among those at the end:
//
//	[2026-03-02T09:00:00.120Z] "GET / HTTP/1.1" 200 - 30 12 4 3 "192.0.2.1" "curl/8" "id" "example.com" "10.0.0.2:80"
func readEnvoy(p *parser, line []byte) Flaw {
	// After the time of Go's log package, the brackets hold Chi's request ID.
	if !startsLike(line, "["+isoShape) || len(p.envelope.logTime) > 0 {
		return otherOutput
	}
	stamp, rest, _ := bytes.Cut(line[1:], []byte("]"))
	if !hasPrefix(rest, ` "`) {
		return otherOutput
	}
	rest, flaw := p.setQuotedLine(rest)
	if flaw != "" {
		return flaw
	}
	status, rest := cutField(rest)
	p.status = parseStatus(status)

	// The headers follow two sizes, the duration, and the upstream's time or a dash.
	for numbers := 0; numbers < 3; {
		var field []byte
		if field, rest = cutField(rest); len(field) == 0 {
			return cutShort
		}
		if numbers++; !isNumber(field) {
			numbers = 0
		}
	}
	var quoted [4][]byte
	for i := range quoted {
		quoted[i], rest, _ = cutQuoted(rest)
	}
	forwarded := quoted[0]
	p.setHeader(userAgent, quoted[1])
	p.setHeader(host, quoted[3])

	var istio [4][]byte
	cutFields(line[bytes.LastIndexByte(line, '"')+1:], istio[:])
	switch {
	case p.setClient(istio[3]) == "":
		p.setHeader(forwardedFor, forwarded)
		return p.setTime(stamp)
	case absent(forwarded):
		return noForwarded
	}
	return cmp.Or(p.setClient(forwarded), p.setTime(stamp))
}

// readHAProxy reads the formats of option httplog and httpslog:
//
//	192.0.2.1:4000 [02/Mar/2026:09:00:00.120] web app/s1 0/0/0/4/4 200 82 - - ---- 1/1/0/0/0 0/0 {captured} "GET / HTTP/1.1"
func readHAProxy(p *parser, line []byte) Flaw {
	client, rest := cutField(line)
	if !startsLike(rest, " [00/") {
		return otherOutput
	}
	var f [5][]byte
	rest = cutFields(rest, f[:])
	stamp, timers, status := f[0], f[3], f[4]
	if !hasSuffix(stamp, "]") || bytes.Count(timers, []byte("/")) != 4 {
		return otherOutput
	}
	p.status = parseStatus(status)
	_, flaw := p.setQuotedLine(rest)
	if _, cut, ok := bytes.Cut(rest, []byte(`"`)); flaw == cutShort && ok { // HAProxy cuts a line at 1,024 bytes
		flaw = p.setLine(cut)
	}
	return cmp.Or(p.setTime(stamp[1:len(stamp)-1]), p.setClientWithPort(client), flaw)
}

// readALB reads the log of an AWS Application Load Balancer:
//
//	https 2026-03-02T09:00:00.12Z app/a/1 192.0.2.1:4000 10.0.0.2:80 0.0 0.1 0.0 200 200 120 240 "GET https://example.com:443/ HTTP/1.1" "curl/8" …
func readALB(p *parser, line []byte) Flaw {
	const clientLeft = 460
	if !isLetter(line[0]) {
		return otherOutput
	}
	var f [9][]byte
	rest := cutFields(line, f[:3])
	if !startsLike(f[1], isoShape) || !hasPrefix(f[2], "app/") {
		return otherOutput
	}
	rest = cutFields(rest, f[3:])
	if p.status = parseStatus(f[8]); p.status == clientLeft {
		p.status = 0
	}
	rest, flaw := p.setQuotedLine(rest)
	if flaw = cmp.Or(p.setTime(f[1]), p.setClientWithPort(f[3]), flaw); flaw != "" {
		return flaw
	}
	agent, rest, _ := cutQuoted(rest)
	p.setHeader(userAgent, agent)
	p.setHeader(host, p.cutHost())

	// The first time is the response's. The request's follows a trace, a domain, a certificate and a priority.
	for range 3 {
		_, rest, _ = cutQuoted(rest)
	}
	if cutFields(rest, f[:2]); startsLike(f[1], isoShape) {
		return p.setTime(f[1])
	}
	return ""
}
