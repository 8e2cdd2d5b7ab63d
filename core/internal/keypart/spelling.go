package keypart

import (
	"net/url"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// These functions give one spelling to all the texts that a handler would take for the same value. A
// digest is stored data, so each function leaves a value's usual spelling as it is.

// Identifier spells a whole number or a UUID in the usual way, and leaves other text alone.
func Identifier(value string) string { return UUID(Number(value)) }

// Number is [Identifier] for a whole number alone. It serves headers, where what looks like a UUID is
// most often a token, and a token has only one spelling.
func Number(value string) string {
	text := strings.TrimSpace(value) // Gin trims too, and in a query +7 is a space and 7.
	sign := ""
	if text != "" && (text[0] == '+' || text[0] == '-') {
		sign, text = strings.TrimPrefix(text[:1], "+"), text[1:]
	}
	digits := strings.TrimLeft(text, "0")
	switch {
	case text == "" || len(digits) > len("18446744073709551615") || strings.ContainsFunc(digits, isNotDigit):
		return value
	case digits == "":
		return "0"
	}
	return sign + digits
}

func isNotDigit(r rune) bool { return r < '0' || r > '9' }

// UUID spells a UUID in lower case with hyphens, and leaves other text alone. It
// takes the forms that github.com/google/uuid parses.
func UUID(value string) string {
	if len(value) < 32 {
		return value
	}
	const urn = "urn:uuid:"
	text := strings.TrimSpace(value)
	switch {
	case len(text) == 36+len(urn) && strings.EqualFold(text[:len(urn)], urn):
		text = text[len(urn):]
	case len(text) == 36+2: // The parser does not check that the ends are braces.
		text = text[1:37]
	case len(text) == 32 && '1' <= text[12] && text[12] <= '8' && strings.ContainsAny(text[16:17], "89abAB"):
		// Without a version and a variant the text is more likely a hash, whose usual spelling has no
		// hyphens.
		text = text[:8] + "-" + text[8:12] + "-" + text[12:16] + "-" + text[16:20] + "-" + text[20:]
	}
	if len(text) != 36 {
		return value
	}
	for i, c := range []byte(text) {
		isHex := '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f'
		if wantsHyphen := i == 8 || i == 13 || i == 18 || i == 23; wantsHyphen && c != '-' || !wantsHyphen && !isHex {
			return value
		}
	}
	return strings.ToLower(text)
}

// Cookie spells a cookie's value without escapes, which Gin's Cookie removes. Gin also takes a plus
// for a space, and a plus is the more usual spelling.
func Cookie(value string) string {
	if plain, err := url.PathUnescape(value); err == nil {
		value = plain
	}
	return strings.ReplaceAll(value, " ", "+")
}

// Host spells a Host header in lower case, without a port or a final dot.
func Host(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host = host[:i]
	}
	return strings.ToLower(strings.TrimRight(host, "."))
}

// maxNormalized is the longest text that is normalized, since normalizing can make a text eleven times
// as long. A longer text is not a spelling of a name.
const maxNormalized = 4 << 10

// foldCase drops surrounding spaces, letter case, and the differences that NFKC removes.
func foldCase(value string) string {
	value = strings.TrimSpace(value)
	// Folding goes through upper case, so that letters with two lower forms agree.
	if len(value) > maxNormalized {
		return strings.ToLower(strings.ToUpper(value))
	}
	// A change of case can leave a letter and its mark apart.
	nfkc := norm.NFKC.String
	return strings.TrimSpace(nfkc(strings.ToLower(nfkc(strings.ToUpper(nfkc(value))))))
}
