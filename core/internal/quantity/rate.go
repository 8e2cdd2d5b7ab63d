package quantity

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// A Rate is an amount in a span of time.
type Rate struct {
	Amount
	Window time.Duration // Window is 0 for a month.
}

var (
	rateSyntax = regexp.MustCompile(`^(?i)(.+?)(?: ?/ ?| (?:per|every|each|an?|in) )(.+)$`)
	// rateAbbreviation matches the unit in rates such as 10rps and 5qpm.
	rateAbbreviation = regexp.MustCompile(`(?i) ?[rq]p([smhd])$`)
)

// splitRate returns the text, amount and time of a rate, or nil. A bare 0 needs no time.
func splitRate(text string) []string {
	if text == "0" {
		text = "0/s"
	}
	return rateSyntax.FindStringSubmatch(rateAbbreviation.ReplaceAllString(text, "/$1"))
}

// IsRate reports whether text has the shape of a rate.
func IsRate(text string) bool { return splitRate(text[:min(len(text), 2*MaxLength)]) != nil }

// ParseRate reads a rate such as 100/1m, "100 per minute" or 1MB/s.
func ParseRate(text string) (r Rate, err error) {
	text, err = tidy(text)
	if err != nil {
		return r, err
	}
	parts := splitRate(text)
	if parts == nil {
		if _, err := ParseAmount(text); errors.Is(err, errAmbiguous) {
			return r, err
		}
		return r, errors.New(`is not a rate; write an amount and a time, such as 100/1m, "100 per minute" or 1MB/s`)
	}
	r.Amount, err = ParseAmount(parts[1])
	if err != nil || monthSyntax.MatchString(parts[2]) {
		return r, err
	}
	span := parts[2]
	if !strings.ContainsAny(span[:1], "0123456789.,-") {
		span = "1" + span
	}
	r.Window, err = ParseDuration(span)
	if err == nil && r.Window == 0 {
		err = errSpanRange
	}
	return r, err
}

// Whole returns the rate with a whole count, which is what every strategy
// takes. A fraction goes up to the next whole number and the window stretches
// with it: 0.5/s is 1 per 2s, and 2.5/s is 3 per 1.2s. Lowest terms would also
// keep the rate, but would let 0.33/s admit 33 at once.
func (r Rate) Whole() (n int64, window time.Duration, _ error) {
	if r.Window == 0 {
		return 0, 0, errors.New("is by the month, and months differ in length; use strategy calendar, or write days, as in 1000/30d")
	}
	n = ceiling(r.n)
	if r.n.IsInt() {
		return n, r.Window, nil
	}
	micros := times(times(new(big.Rat).Inv(r.n), n), r.Window.Microseconds())
	if exceeds(micros, MaxSpan.Microseconds()) {
		return 0, 0, errors.New("is less than one in ten years; write more, or 0 to refuse everything")
	}
	return n, time.Duration(ceiling(micros)) * time.Microsecond, nil
}
