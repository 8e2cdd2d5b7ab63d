// Package header writes the headers that tell a client about its quota.
package header

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Names holds the three names of one family of headers, in canonical form.
type Names struct{ limit, remaining, reset string }

// Default is the X-RateLimit family.
var Default = WithPrefix("X-RateLimit")

// WithPrefix returns the family that starts with prefix.
func WithPrefix(prefix string) *Names {
	prefix = http.CanonicalHeaderKey(strings.TrimSuffix(prefix, "-"))
	return &Names{prefix + "-Limit", prefix + "-Remaining", prefix + "-Reset"}
}

// A Policy is the text of one limit, which is the same in every response.
type Policy struct{ capacity, name, item string }

// NewPolicy returns the text for a rule's limit of n per window, of which
// capacity can be left at once.
func NewPolicy(rule string, n, capacity int64, window time.Duration) Policy {
	p := Policy{capacity: strconv.FormatInt(capacity, 10), name: quote(rule)}
	p.item = fmt.Sprintf("%s;q=%d", p.name, min(n, maxInteger))
	if window > 0 && window%time.Second == 0 { // the draft has only whole seconds
		p.item += fmt.Sprintf(";w=%d", window/time.Second)
	}
	return p
}

// maxInteger is the largest integer of RFC 9651.
const maxInteger = 999_999_999_999_999

// quote returns s as an RFC 9651 string, which holds only printable ASCII.
func quote(s string) string {
	b := []byte{'"'}
	for _, c := range []byte(s) {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c < ' ' || c > '~' || c == '%':
			b = fmt.Appendf(b, "%%%02X", c)
		default:
			b = append(b, c)
		}
	}
	return string(append(b, '"'))
}

// Tighter reports whether h has less remaining in this family already, or as
// little for longer.
func (n *Names) Tighter(h http.Header, remaining, reset int64) bool {
	shown, err := strconv.ParseInt(h.Get(n.remaining), 10, 64)
	until, _ := strconv.ParseInt(h.Get(n.reset), 10, 64)
	return err == nil && (shown < remaining || shown == remaining && until > reset)
}

// AddIETF adds a policy to the RateLimit and RateLimit-Policy lists of
// draft-ietf-httpapi-ratelimit-headers. seconds is how long remaining must last.
func AddIETF(h http.Header, p *Policy, remaining, seconds int64) {
	extend(h, "Ratelimit-Policy", p.item)
	extend(h, "Ratelimit", fmt.Sprintf("%s;r=%d;t=%d", p.name, min(remaining, maxInteger), seconds))
}

// extend keeps a list on one line, since many clients read only the first.
func extend(h http.Header, name, item string) {
	if lines := h[name]; len(lines) > 0 {
		item = strings.Join(lines, ", ") + ", " + item
	}
	h[name] = []string{item}
}

// Seconds returns d in whole seconds, rounded up.
func Seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// Equal reports whether n and other, either of which may be nil, are one family.
func (n *Names) Equal(other *Names) bool {
	return n == other || n != nil && other != nil && *n == *other
}
