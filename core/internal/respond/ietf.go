package respond

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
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

// These are the fields of draft-ietf-httpapi-ratelimit-headers.
const (
	ietfLimit  = "Ratelimit"
	ietfPolicy = "Ratelimit-Policy"
)

// addIETF adds the quotas that have no headers of their own to both fields. An item has the parameters
// of draft -10, r and t, and the same values under the names of draft -12, a and w.
//
// Draft -12 compares names without letter case. Of the quotas that then share a name, here or in an
// outer gate, the item shows the one that has refused, or else the tightest.
func (hs *Headers) addIETF(h http.Header) {
	policies, limits := newList(h[ietfPolicy]), newList(h[ietfLimit])
	refuser := ""
	for i := range hs.Quotas {
		q := &hs.Quotas[i]
		if q.Family != nil {
			continue
		}
		id := Item(q.Policy.name).id()
		remaining, lasts := min(q.Result.Remaining, maxInteger), Seconds(hs.lasts(q))
		if q.Refuses {
			refuser = id
		} else if shown, ok := limits.places[id]; id == refuser || ok && limits.items[shown].isAsTight(remaining, lasts) {
			continue
		}
		policies.put(id, Item(q.Policy.item))
		limits.put(id, Item(fmt.Sprintf("%s;r=%d;t=%d;a=%[2]d;w=%[3]d", q.Policy.name, remaining, lasts)))
	}
	policies.set(h, ietfPolicy)
	limits.set(h, ietfLimit)
}

// isAsTight reports whether the item has less than remaining, or as little for at least as long.
func (it Item) isAsTight(remaining, lasts int64) bool {
	r, err := strconv.ParseInt(it.Parameter("r"), 10, 64)
	t, _ := strconv.ParseInt(it.Parameter("t"), 10, 64)
	return err == nil && (r < remaining || r == remaining && t >= lasts)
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
