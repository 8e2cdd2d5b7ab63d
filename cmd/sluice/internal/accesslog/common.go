package accesslog

import (
	"bytes"
	"cmp"
	"slices"
)

// quotedHeaders are the quoted fields after the size: two in the combined
// format, and a third in the format of nginx's stock configuration.
var quotedHeaders = [...]string{referer, userAgent, forwardedFor}

// readCommon reads a line such as
//
//	192.0.2.1 - ann [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" 200 12 "-" "curl/8"
//
// Anything after the request may be missing.
func readCommon(p *parser, line []byte) Flaw { return readCommonWith(p, line, quotedHeaders[:]) }

// readTraefik reads the combined format, followed by a count, a router, a server and a duration:
//
//	… "curl/8" 17 "web@docker" "http://10.0.0.2:80" 3ms
func readTraefik(p *parser, line []byte) Flaw {
	if !hasSuffix(line, "ms") {
		return otherOutput
	}
	rest, count := line, []byte(nil)
	for range 4 {
		rest, count = cutLastField(rest)
	}
	if !isNumber(count) || !hasSuffix(rest, `"`) {
		return otherOutput
	}
	return readCommonWith(p, line, quotedHeaders[:2])
}

func readCommonWith(p *parser, line []byte, headers []string) Flaw {
	// Servers escape quotes in a user's name, so the first `] "` ends the time.
	end := indexTimeEnd(line)
	start := bytes.LastIndexByte(line[:max(end, 0)], '[')
	if start <= 0 {
		return otherOutput
	}
	timeFlaw, clientFlaw := p.setTime(line[start+1:end]), setCommonClient(p, line[:start])
	if timeFlaw != "" && clientFlaw != "" {
		return otherOutput
	}
	rest, lineFlaw := p.setQuotedLine(line[end:])
	if flaw := cmp.Or(timeFlaw, clientFlaw, lineFlaw); flaw != "" {
		return flaw
	}
	status, rest := cutField(rest)
	p.status = parseStatus(status)
	for _, header := range headers {
		value, after, closed := cutQuoted(rest)
		if !closed {
			break
		}
		p.setHeader(header, value)
		rest = after
	}
	return ""
}

// indexTimeEnd returns the place of the first bracket that a quote follows, or -1.
func indexTimeEnd(line []byte) int {
	for at := 0; ; {
		i := bytes.IndexByte(line[at:], ']')
		if i < 0 {
			return -1
		}
		at += i + 1
		if rest := trimBlanks(line[at:]); len(rest) > 0 && rest[0] == '"' {
			return at - 1
		}
	}
}

// setCommonClient reads "client identity user", which a virtual host or the
// prefix of an unknown collector may precede.
func setCommonClient(p *parser, text []byte) Flaw {
	var usual [3][]byte
	if rest := cutFields(text, usual[:]); len(trimBlanks(rest)) == 0 && string(usual[1]) == "-" {
		setCommonUser(p, usual[2])
		return p.setClient(usual[0])
	}
	words := bytes.Fields(text)
	isClient := func(word []byte) bool { return new(request).setClient(word) == "" }
	// The identity is nearly always a dash, which marks the client best.
	at := slices.IndexFunc(words, isClient)
	if at < 0 {
		return badPeer
	}
	marked := false
	for i := at; i+1 < len(words) && !marked; i++ {
		if marked = string(words[i+1]) == "-" && isClient(words[i]); marked {
			at = i
		}
	}
	first := at
	for first > 0 && hasSuffix(words[first-1], ",") {
		first--
	}
	user := words[min(at+2, len(words)):]
	setCommonUser(p, bytes.Join(user, []byte(" ")))
	// An address with a port, before the client, is a virtual host.
	isRival := func(word []byte) bool { return isClient(word) && bytes.Count(word, []byte(":")) != 1 }
	p.origin.unsure = slices.ContainsFunc(words[:first], isRival) || len(user) > 1 && slices.ContainsFunc(user, isClient) ||
		!marked && (len(user) > 1 || slices.ContainsFunc(words[at+1:], isClient))
	return p.setClient(bytes.Join(words[first:at+1], []byte(" ")))
}

func setCommonUser(p *parser, user []byte) {
	if !absent(user) && string(user) != `""` {
		p.user = unescape(user)
	}
}
