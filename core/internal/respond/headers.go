// Package respond writes to an HTTP response: the headers that tell a client
// about its quotas, refusals, and the answer for a handler that times out.
package respond

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
)

// A Family is the canonical names of three headers that describe one quota.
type Family struct{ limit, remaining, reset string }

var defaultFamily = NewFamily("X-RateLimit")

// NewFamily returns the family whose names start with prefix.
func NewFamily(prefix string) *Family {
	prefix = http.CanonicalHeaderKey(strings.TrimSuffix(prefix, "-"))
	return &Family{prefix + "-Limit", prefix + "-Remaining", prefix + "-Reset"}
}

// A Quota is what one rule has left for a client.
type Quota struct {
	*counters.Item
	Policy *Policy
	// Family is the rule's own headers, or nil if the rule is shown in the usual headers.
	Family *Family
	// Refuses says that this rule has refused the request.
	Refuses bool
}

// Reset returns when the item's whole quota is back, in seconds since the Unix epoch, rounded up.
func Reset(it *counters.Item) int64 { return (it.FullAt() + 999_999) / 1_000_000 }

// Tighter reports whether a has less left than b, or as little for longer.
func Tighter(a, b *counters.Item) bool {
	x, y := &a.Result, &b.Result
	return x.Remaining < y.Remaining || x.Remaining == y.Remaining && x.Reset > y.Reset
}

// Headers is what one gate has to tell a client.
type Headers struct {
	X, IETF bool // These choose which of the usual headers to set.
	Quotas  []Quota
	// Waited is how long ago the quotas were read. RetryAfter is set for a refusal.
	Waited, RetryAfter time.Duration
}

// Values is memory for one family's values. It lets a caller that allocates
// anyway spare Set an allocation. It serves one response, and must not be copied.
type Values struct {
	text      [3]string
	remaining digits
}

// Set sets the headers. The first family's values go in room, unless room is nil.
func (hs *Headers) Set(h http.Header, room *Values) {
	if hs.IETF {
		hs.addIETF(h)
	}
	const few = 4
	leaders := make([]int, 0, few) // Each family has one leader, as an index of hs.Quotas.
	var places map[string]int      // This map finds the leaders after the first few.
	for i := range hs.Quotas {
		q := &hs.Quotas[i]
		if q.Family == nil && !hs.X {
			continue
		}
		name := q.family().limit
		n := slices.IndexFunc(leaders[:min(len(leaders), few)], func(i int) bool { return hs.Quotas[i].family().limit == name })
		if n < 0 && len(leaders) >= few {
			if places == nil {
				places = map[string]int{}
			}
			if place, ok := places[name]; ok {
				n = place
			} else {
				places[name] = len(leaders)
			}
		}
		if n < 0 {
			leaders = append(leaders, i)
		} else if leader := &hs.Quotas[leaders[n]]; q.Refuses || !leader.Refuses && Tighter(q.Item, leader.Item) {
			leaders[n] = i
		}
	}
	for n, i := range leaders {
		q := &hs.Quotas[i]
		if !q.Refuses && q.isOutdone(h) { // An outer gate has shown a tighter quota.
			continue
		}
		if n > 0 || room == nil {
			room = new(Values)
		}
		q.set(h, room)
	}
}

func (q *Quota) family() *Family {
	if q.Family == nil {
		return defaultFamily
	}
	return q.Family
}

// isOutdone reports whether h shows less remaining in q's family, or as little for longer.
func (q *Quota) isOutdone(h http.Header) bool {
	f := q.family()
	shown := h[f.remaining]
	if len(shown) == 0 {
		return false
	}
	remaining, err := strconv.ParseInt(shown[0], 10, 64)
	if err != nil || remaining != q.Result.Remaining {
		return err == nil && remaining < q.Result.Remaining
	}
	reset, _ := strconv.ParseInt(h.Get(f.reset), 10, 64)
	return reset > Reset(q.Item)
}

func (q *Quota) set(h http.Header, room *Values) {
	f, v := q.family(), &room.text
	v[0], v[1], v[2] = q.Policy.capacity, room.remaining.format(q.Result.Remaining), timeNumeral(Reset(q.Item))
	h[f.limit], h[f.remaining], h[f.reset] = v[0:1:1], v[1:2:2], v[2:3:3]
}
