package body

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxName is how much of a member's name is kept. No field has a name so long.
const maxName = 4 << 10

// eachMember visits the members of a JSON object whose names are wanted, until visit returns false.
// The object's text is piece, and then whatever next returns, until next returns nothing. Names and
// values are JSON text without spaces, and a value is cut to most bytes. The whole value lies between
// the offsets from and to of the text.
//
// eachMember allocates only its two buffers, and does not check the syntax.
func eachMember(piece []byte, next func() []byte, most int, wanted func(name []byte) bool, visit func(name, value []byte, from, to int) bool) (isObject bool) {
	var name, value []byte
	var depth, offset, from int
	var quoted, escaped, inValue, keep bool
	for ; len(piece) > 0; piece = next() {
		for i, c := range piece {
			switch {
			case quoted:
				quoted = escaped || c != '"'
				escaped = !escaped && c == '\\'
			case c <= ' ':
				continue
			case depth == 0 && c != '{':
				return false
			case depth == 0:
				depth++
				continue
			case depth == 1 && c == ':':
				inValue = true
				keep = wanted(name)
				from = offset + i + 1
				continue
			case depth == 1 && (c == ',' || c == '}'):
				if keep && len(value) > 0 && !visit(name, value, from, offset+i) || c == '}' {
					return true
				}
				name = name[:0]
				value = value[:0]
				inValue = false
				keep = false
				continue
			case c == '"':
				quoted = true
			case c == '{' || c == '[':
				depth++
			case c == '}' || c == ']':
				depth--
			}
			if !inValue {
				name = appendUpTo(name, c, maxName)
			} else if keep {
				value = appendUpTo(value, c, most)
			}
		}
		offset += len(piece)
	}
	return depth > 0
}

// nameMatcher returns a test for the JSON names that some decoder takes for field. If loose is set,
// the test ignores underscores and hyphens, as [isLike] does.
func nameMatcher(field string, loose bool) func(name []byte) bool {
	want := []byte(field)
	if loose {
		want = []byte(strings.NewReplacer("_", "", "-", "").Replace(field))
	}
	want = bytes.Map(fold, want)
	var got []byte
	return func(name []byte) bool {
		got = got[:0]
		for rest := bytes.TrimSuffix(bytes.TrimPrefix(name, []byte(`"`)), []byte(`"`)); len(rest) > 0 && len(got) <= len(want); {
			r, n := nextRune(rest)
			rest = rest[n:]
			if !loose || r != '_' && r != '-' {
				got = utf8.AppendRune(got, fold(r))
			}
		}
		// goccy/go-json measures a name before it unescapes it, and so takes "\u0065" for "email".
		return bytes.Equal(got, want) || len(got) > 0 && bytes.HasPrefix(want, got) && bytes.Contains(name, []byte(`\`))
	}
}

// nextRune returns the first character of a JSON string's text, and its length there.
func nextRune(text []byte) (rune, int) {
	if text[0] != '\\' || len(text) < 2 {
		return utf8.DecodeRune(text)
	}
	r, ok := hexRune(text)
	if !ok {
		if i := strings.IndexByte("bfnrt", text[1]); i >= 0 {
			return rune("\b\f\n\r\t"[i]), 2
		}
		return rune(text[1]), 2
	}
	if low, ok := hexRune(text[6:]); ok && utf16.IsSurrogate(r) {
		return utf16.DecodeRune(r, low), 12
	}
	return r, 6
}

// hexRune reads an escape such as \u0065.
func hexRune(text []byte) (rune, bool) {
	var code [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	_, err := hex.Decode(code[:], text[2:6])
	return rune(code[0])<<8 | rune(code[1]), err == nil
}
