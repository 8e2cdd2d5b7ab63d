package respond

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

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

// addIETF adds a policy to the RateLimit and RateLimit-Policy lists of
// draft-ietf-httpapi-ratelimit-headers. seconds is how long remaining must last.
func addIETF(h http.Header, p *Policy, remaining, seconds int64) {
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
