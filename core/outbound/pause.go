package outbound

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/respond"
)

// maxPause keeps one wrong answer from stopping a fleet for long.
const maxPause = time.Hour

// quotaHeaders has the headers in which vendors say what remains of a quota, and when it resets.
// Of several reset headers, the first that holds a time counts.
var quotaHeaders = []struct {
	remaining string
	resets    []string
}{
	// GitHub gives an epoch. Discord adds the seconds until then, which need no clock.
	{"X-Ratelimit-Remaining", []string{"X-Ratelimit-Reset-After", "X-Ratelimit-Reset"}},
	// OpenAI gives a duration, such as 6m0s.
	{"X-Ratelimit-Remaining-Requests", []string{"X-Ratelimit-Reset-Requests"}},
	{"X-Ratelimit-Remaining-Tokens", []string{"X-Ratelimit-Reset-Tokens"}},
	{"X-Ratelimit-Remaining-Project-Tokens", []string{"X-Ratelimit-Reset-Project-Tokens"}},
	// Anthropic gives a date in RFC 3339.
	{"Anthropic-Ratelimit-Requests-Remaining", []string{"Anthropic-Ratelimit-Requests-Reset"}},
	{"Anthropic-Ratelimit-Tokens-Remaining", []string{"Anthropic-Ratelimit-Tokens-Reset"}},
	{"Anthropic-Ratelimit-Input-Tokens-Remaining", []string{"Anthropic-Ratelimit-Input-Tokens-Reset"}},
	{"Anthropic-Ratelimit-Output-Tokens-Remaining", []string{"Anthropic-Ratelimit-Output-Tokens-Reset"}},
	// The IETF's drafts up to -06 give seconds.
	{"Ratelimit-Remaining", []string{"Ratelimit-Reset"}},
}

// quotaParameters has the names for the same two things in the IETF's RateLimit field.
var quotaParameters = []struct{ remaining, reset string }{
	{"r", "t"}, // These are in drafts -08 to -11.
	{"a", "w"}, // These are in draft -12.
}

// dateLayouts has HTTP's three forms of a date, two slips that servers make in the first, and RFC 3339.
var dateLayouts = []string{http.TimeFormat, time.RFC850, time.ANSIC, "Mon, 02 Jan 2006 15:04:05 UTC", time.RFC1123Z, time.RFC3339}

// askedPause returns how long the answer asks its caller to send nothing, or 0.
func askedPause(resp *http.Response) time.Duration {
	if d := retryAfter(resp); d > 0 {
		return d
	}
	if age, _ := number(resp.Header.Get("Age")); age > 0 { // A cached answer tells of a quota as it once was.
		return 0
	}
	return max(untilHeadersReset(resp), untilFieldResets(resp.Header["Ratelimit"]))
}

// retryAfter returns the wait that a refusal names, or 0.
func retryAfter(resp *http.Response) time.Duration {
	if s := resp.StatusCode; s != http.StatusTooManyRequests && s != http.StatusForbidden && !respond.IsOverloaded(s) {
		return 0
	}
	ms, _ := number(resp.Header.Get("Retry-After-Ms")) // OpenAI's clients prefer this header.
	return cmp.Or(seconds(ms/1000), until(resp.Header, "Retry-After"))
}

// untilHeadersReset returns the time until the last of the spent quotas in quotaHeaders resets, or 0.
func untilHeadersReset(resp *http.Response) (longest time.Duration) {
	for _, quota := range quotaHeaders {
		text := value(resp.Header, quota.remaining)
		// A 429 says that nothing remains, unless a header says otherwise.
		if isZero(text) || text == "" && resp.StatusCode == http.StatusTooManyRequests {
			longest = max(longest, until(resp.Header, quota.resets...))
		}
	}
	return longest
}

// untilFieldResets is like untilHeadersReset, for the lines of the RateLimit field.
func untilFieldResets(lines []string) (longest time.Duration) {
	consider := func(remaining, reset string) {
		if n, _ := number(reset); isZero(remaining) {
			longest = max(longest, seconds(n))
		}
	}
	items := respond.Items(lines)
	for _, item := range items {
		for _, names := range quotaParameters {
			consider(item.Parameter(names.remaining), item.Parameter(names.reset))
		}
	}
	// Draft -07 has one quota, as in "limit=100, remaining=0, reset=5".
	for _, item := range items {
		if reset, ok := strings.CutPrefix(string(item), "reset="); ok && slices.Contains(items, "remaining=0") {
			consider("0", reset)
		}
	}
	return longest
}

// until returns the wait in the first of the named headers that has one, or 0.
func until(h http.Header, names ...string) time.Duration {
	for _, name := range names {
		if d := parseWait(value(h, name), h.Get("Date")); d > 0 {
			return d
		}
	}
	return 0
}

// value returns a header without any parameters, which the IETF's draft -06 tells a client to ignore.
func value(h http.Header, name string) string {
	text, _, _ := strings.Cut(h.Get(name), ";")
	return strings.TrimSpace(text)
}

// parseWait reads seconds, a duration, a date, or an epoch in seconds or milliseconds. A date or an
// epoch is on the sender's clock, which sent gives. The result is 0 for other text and for the past.
func parseWait(text, sent string) time.Duration {
	if text == "" {
		return 0
	}
	now, err := http.ParseTime(sent)
	if err != nil {
		now = time.Now()
	}
	if n, ok := number(text); ok {
		// Nobody asks for a wait of 31 years. A test's clock may be earlier than that epoch.
		firstEpoch := float64(min(1e9, time.Now().Add(-24*time.Hour).Unix()))
		switch {
		case n < firstEpoch:
			return seconds(n)
		case n < 1000*firstEpoch:
			n *= 1000
		}
		return seconds((n - float64(now.UnixMilli())) / 1000)
	}
	if d, err := time.ParseDuration(text); err == nil {
		return seconds(d.Seconds())
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, text); err == nil {
			return seconds(date.Sub(now).Seconds())
		}
	}
	return 0
}

// number parses a decimal number with no sign. A number that is too large is infinite.
func number(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	if text == "" || strings.Trim(text, "0123456789.") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

func isZero(text string) bool {
	n, ok := number(text)
	return ok && n == 0
}

// seconds returns n seconds as a pause, from 0 to maxPause.
func seconds(n float64) time.Duration {
	return time.Duration(math.Round(min(max(n, 0), maxPause.Seconds()) * float64(time.Second)))
}
