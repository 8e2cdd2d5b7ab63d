package accesslog

import (
	"bytes"
	"strings"
)

const months = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec "

// unwrapSyslog also restores the colours of a message, which rsyslog saves with their
// control characters in octal, as it does a terminal's carriage return.
func unwrapSyslog(v *envelope, line []byte) ([]byte, bool) {
	message, ok := cutSyslogHeader(v, line)
	if bytes.IndexByte(message, '#') >= 0 {
		message = bytes.ReplaceAll(bytes.TrimSuffix(bytes.TrimSpace(message), []byte("#015")), []byte("#033["), []byte("\x1b["))
	}
	return message, ok
}

// cutSyslogHeader reads these, which are also journalctl's short and short-iso.
// The priority may be missing, and so may the host in the first.
//
//	<30>Mar  2 09:00:00 host app[7]: …
//	<30>2026-03-02T09:00:00+01:00 host app[7]: …
//	<30>1 2026-03-02T09:00:00Z host app 7 - [name a="b"] …
func cutSyslogHeader(v *envelope, line []byte) ([]byte, bool) {
	if line[0] == '<' {
		priority, rest, _ := bytes.Cut(line[1:], []byte(">"))
		if !isNumber(priority) {
			return nil, false
		}
		line = rest
	}
	var f [7][]byte
	switch {
	case startsLike(line, "1 "+isoShape) || hasPrefix(line, "1 - "):
		rest := cutFields(line, f[:6])
		if !absent(f[1]) {
			v.setTime(f[1])
		}
		v.setService(f[3])
		return afterStructuredData(trimBlanks(rest)), true
	case startsLike(line, isoShape):
		rest := cutFields(line, f[:3])
		if !setTag(v, f[2]) {
			return nil, false
		}
		v.setTime(f[0])
		return rest, true
	case len(line) > 4 && line[3] == ' ' && isLetter(line[0]) && strings.Contains(months, string(line[:4])):
		rest := cutFields(line, f[:3])
		if !isNumber(f[1]) || !startsLike(f[2], "00:00:00") {
			return nil, false
		}
		v.yearlessTime = append(v.yearlessTime[:0], line[:len(line)-len(rest)]...)
		first, rest := cutField(rest)
		if !setTag(v, first) { // it is the host
			if tag, after := cutField(rest); setTag(v, tag) {
				rest = after
			}
		}
		return rest, true
	}
	return nil, false
}

// setTag takes "app:" or "app[7]:" for the service, and reports whether word is one.
func setTag(v *envelope, word []byte) bool {
	if len(word) < 2 || bytes.IndexByte(word, ':') != len(word)-1 || bytes.ContainsAny(word, `"={`) {
		return false
	}
	name, _, _ := bytes.Cut(word[:len(word)-1], []byte("["))
	v.setService(name)
	return true
}

// afterStructuredData skips a dash, or elements such as [name a="b"].
func afterStructuredData(text []byte) []byte {
	if !hasPrefix(text, "[") {
		return bytes.TrimPrefix(text, []byte("-"))
	}
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ']' && !quoted && !hasPrefix(text[i+1:], "["):
			return text[i+1:]
		}
	}
	return text
}
