package accesslog

import (
	"bytes"
	"encoding/hex"
	"strconv"
)

func absent(value []byte) bool { return len(value) == 0 || string(value) == "-" }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func isNumber(text []byte) bool {
	return len(text) > 0 && !bytes.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func hasSuffix(text []byte, suffix string) bool {
	return len(text) >= len(suffix) && string(text[len(text)-len(suffix):]) == suffix
}

// startsLike is hasPrefix, where a 0 in shape stands for any digit.
func startsLike(text []byte, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if text[i] != shape[i] && (shape[i] != '0' || !isDigit(text[i])) {
			return false
		}
	}
	return true
}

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

// cutFields fills fields with the next ones, and returns what follows them.
func cutFields(text []byte, fields [][]byte) (rest []byte) {
	for i := range fields {
		fields[i], text = cutField(text)
	}
	return text
}

func cutLastField(text []byte) (rest, field []byte) {
	i := bytes.LastIndexByte(text, ' ')
	return text[:max(i, 0)], text[i+1:]
}

// cutQuoted returns the next text in quotes, still escaped.
func cutQuoted(text []byte) (quoted, rest []byte, closed bool) {
	text = text[bytes.IndexByte(text, '"')+1:]
	for at := 0; ; at++ {
		i := bytes.IndexByte(text[at:], '"')
		if i < 0 {
			return nil, nil, false
		}
		at += i
		escaped := false
		for before := at - 1; before >= 0 && text[before] == '\\'; before-- {
			escaped = !escaped
		}
		if !escaped {
			return text[:at], text[at+1:], true
		}
	}
}

// cutGoString reads the quoted string that text starts with.
func cutGoString(text []byte) (value, rest []byte, ok bool) {
	value, rest, ok = cutQuoted(text)
	if bytes.IndexByte(value, '\\') >= 0 {
		if s, err := strconv.Unquote(string(text[:len(value)+2])); err == nil {
			value = []byte(s)
		}
	}
	return value, rest, ok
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

// withoutColour removes the sequences that colour a terminal's text or clear its line, in place.
func withoutColour(line []byte) []byte {
	const escape = 0x1b
	i := bytes.IndexByte(line, escape)
	if i < 0 {
		return line
	}
	out := line[:i]
	for ; i < len(line); i++ {
		if hasPrefix(line[i:], "\x1b[") {
			if rest := bytes.TrimLeft(line[i+2:], "0123456789;"); hasPrefix(rest, "m") || hasPrefix(rest, "K") {
				i = len(line) - len(rest)
				continue
			}
		}
		out = append(out, line[i])
	}
	return out
}
