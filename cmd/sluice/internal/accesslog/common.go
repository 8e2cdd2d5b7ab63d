package accesslog

import (
	"bytes"
	"encoding/hex"
	"slices"
)

// quotedHeaders are the quoted fields after the size: two in the combined
// format, and a third in the format of nginx's stock configuration.
var quotedHeaders = [...]string{"header:Referer", "header:User-Agent", "header:X-Forwarded-For"}

// parseCommon reads a line such as
//
//	192.0.2.1 - ann [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" 200 12 "-" "curl/8"
//
// Anything after the request may be missing.
func (p *parser) parseCommon(line []byte, e *Entry) Flaw {
	// Servers escape quotes in a user's name, so the first `] "` ends the time.
	end := indexTimeEnd(line)
	start := bytes.LastIndexByte(line[:max(end, 0)], '[')
	if start < 0 {
		return unknownFormat
	}
	var flaw Flaw
	if e.Time, flaw = p.clock.parse(line[start+1 : end]); flaw != "" {
		return flaw
	}
	if !e.setClient(line[:start]) {
		return badPeer
	}
	request, rest, closed := cutQuoted(line[end:])
	if !closed {
		return cutShort
	}
	if flaw := e.setRequest(unescape(request)); flaw != "" {
		return flaw
	}
	status, rest := cutField(rest)
	e.Status = parseStatus(status)

	for i := 0; len(p.extras) > 0 && i < len(quotedHeaders); i++ {
		var value []byte
		if value, rest, closed = cutQuoted(rest); !closed {
			break
		}
		if extra := slices.Index(p.extras, quotedHeaders[i]); extra >= 0 {
			p.setExtra(e, extra, unescape(value))
		}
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

// setClient reads "address identity user". A virtual host or the prefix of a
// log collector may come first; of several addresses in a row, the last counts.
func (e *Entry) setClient(text []byte) (found bool) {
	for len(text) > 0 {
		var field []byte
		field, text = cutField(text)
		if addr, ok := parsePeer(field); ok {
			e.Peer, found = addr, true
		} else if found {
			break // field is the identity
		}
	}
	if user := bytes.TrimSpace(text); !absent(user) && string(user) != `""` {
		e.User = string(unescape(user))
	}
	return found
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func trimBlanks(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) {
		text = text[1:]
	}
	return text
}

func cutField(text []byte) (field, rest []byte) {
	text = trimBlanks(text)
	for i, c := range text {
		if isBlank(c) {
			return text[:i], text[i:]
		}
	}
	return text, nil
}

// cutQuoted returns the next text in quotes, still escaped.
func cutQuoted(text []byte) (quoted, rest []byte, closed bool) {
	_, text, _ = bytes.Cut(text, []byte(`"`))
	for at := 0; ; at++ {
		i := bytes.IndexByte(text[at:], '"')
		if i < 0 {
			return nil, nil, false
		}
		at += i
		if backslashes := at - len(bytes.TrimRight(text[:at], `\`)); backslashes%2 == 0 {
			return text[:at], text[at+1:], true
		}
	}
}

// unescape undoes Apache's \" and \\, and both servers' \xHH.
func unescape(text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c, rest := text[i], text[i+1:]
		switch {
		case c != '\\' || len(rest) == 0:
		case rest[0] == '"' || rest[0] == '\\':
			c, i = rest[0], i+1
		case rest[0] == 'x' && len(rest) >= 3:
			var b [1]byte
			if _, err := hex.Decode(b[:], rest[1:3]); err == nil {
				c, i = b[0], i+3
			}
		}
		out = append(out, c)
	}
	return out
}
