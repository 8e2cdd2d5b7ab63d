package respond

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

// A Policy is the text of one limit, which is the same in every response.
type Policy struct{ capacity, name, item string }

// NewPolicy returns the text for a rule's limit of n per window, of which
// capacity can be left at once.
func NewPolicy(rule string, n, capacity int64, window time.Duration) Policy {
	p := Policy{capacity: strconv.FormatInt(capacity, 10), name: quote(rule)}
	p.item = fmt.Sprintf("%s;q=%d", p.name, min(n, maxInteger))
	if window > 0 && window%time.Second == 0 { // The draft has only whole seconds.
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

// These are the fields of draft-ietf-httpapi-ratelimit-headers-10.
const (
	ietfLimit  = "Ratelimit"
	ietfPolicy = "Ratelimit-Policy"
)

// addIETF adds the quotas that have no headers of their own to both fields.
func (hs *Headers) addIETF(h http.Header) {
	policies, limits := make([]string, 0, 4), make([]string, 0, 4)
	for i := range hs.Quotas {
		if q := &hs.Quotas[i]; q.Family == nil {
			policies = append(policies, q.Policy.item)
			limits = append(limits, fmt.Sprintf("%s;r=%d;t=%d", q.Policy.name, min(q.Result.Remaining, maxInteger), Seconds(hs.lasts(q))))
		}
	}
	extend(h, ietfPolicy, policies)
	extend(h, ietfLimit, limits)
}

// lasts returns how long q's remaining quota must last.
func (hs *Headers) lasts(q *Quota) time.Duration {
	lasts := q.untilMore() - hs.Waited
	if hs.RetryAfter > 0 && (q.Refuses || lasts > hs.RetryAfter) {
		return hs.RetryAfter // The draft requires Retry-After to be no earlier than this time.
	}
	return max(lasts, 0)
}

// untilMore returns how long it is until the key has more quota than now. A bucket refills a unit at a
// time. For a sliding window, a store tells only when all the quota is back.
func (q *Quota) untilMore() time.Duration {
	limit, d := &q.Counter.Limit, &q.Result
	if !limit.Kind.IsBucket() || limit.N == 0 || d.Ban > 0 {
		return q.UntilFull()
	}
	level := d.Used // The usage must fall below this level.
	switch {
	case d.Remaining > 0:
	case limit.Kind == strategy.TokenBucket:
		level = min(level, limit.Capacity)
	case limit.Kind == strategy.LeakyBucket:
		level = min(level, limit.Slack+1)
	default: // The bucket may be cold, and hold only one unit.
		level = 1
	}
	sooner := math.Ceil(float64(max(level-1, 0)) * float64(limit.Window) / float64(limit.N))
	return time.Duration(max(d.Reset-int64(sooner), min(d.Reset, 1))) * time.Microsecond
}

// extend keeps a list on one header line, since many clients read only the first line.
func extend(h http.Header, name string, items []string) {
	if len(items) > 0 {
		h[name] = []string{strings.Join(slices.Concat(h[name], items), ", ")}
	}
}
