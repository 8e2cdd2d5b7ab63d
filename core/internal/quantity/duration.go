package quantity

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// MaxSpan is the longest duration: ten years.
const MaxSpan = strategy.MaxSpan * time.Microsecond

var timeUnits = func() map[string]time.Duration {
	units := map[string]time.Duration{}
	for unit, names := range map[time.Duration]string{
		time.Microsecond: "us µs μs",
		time.Millisecond: "ms msec millisecond milliseconds",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		day:              "d day days",
		week:             "w wk week weeks",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = unit
		}
	}
	return units
}()

var (
	spanSyntax  = regexp.MustCompile(`^([\d.,]+) ?([a-zµμ]+) ?`)
	monthSyntax = regexp.MustCompile(`^(?i:(1 ?)?(mo|mon|months?))$`)
	errNoSpan   = errors.New("has no unit of time that is known; write a duration such as 500ms, 30s, 15m, 1h30m or 7d")
)

// ParseDuration reads what time.ParseDuration does, and also days, weeks,
// words and any letter case.
func ParseDuration(text string) (time.Duration, error) {
	rest, err := tidy(strings.ToLower(text))
	if err != nil || rest == "0" {
		return 0, err
	}
	total := new(big.Rat)
	for rest != "" {
		parts := spanSyntax.FindStringSubmatch(rest)
		if parts == nil {
			return 0, errNoSpan
		}
		unit, ok := timeUnits[parts[2]]
		if monthSyntax.MatchString(parts[2]) {
			return 0, errors.New(`counts months, which differ in length; write days, as in 30d, or give strategy calendar a limit such as 1000/month`)
		} else if !ok {
			return 0, errNoSpan
		}
		n, err := parseNumber(parts[1])
		if err != nil {
			return 0, err
		}
		total.Add(total, times(n, int64(unit)))
		rest = rest[len(parts[0]):]
	}
	if exceeds(total, int64(MaxSpan)) || total.Sign() > 0 && ceiling(total) < int64(time.Millisecond) {
		return 0, errSpanRange
	}
	return time.Duration(ceiling(total)), nil
}

var errSpanRange = errors.New("is out of range; write a time from 1ms to ten years")

// FormatDuration is d.String() without the zeros that end "1h0m0s".
func FormatDuration(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
