package policy

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

const (
	maxCount = 1e15
	day      = 24 * time.Hour
	week     = 7 * day
	maxSpan  = 3650 * day

	maxQuantityLength = 100
)

var (
	// Numbers are exact fractions, so that 0.1 and 1.1 are what they look like.
	plainNumber   = regexp.MustCompile(`^(\d+(\.\d+)?|\.\d+)$`)
	groupedNumber = regexp.MustCompile(`^[1-9]\d{0,2}([,_ ']\d{3})+(\.\d+)?$`)
	dottedNumber  = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+$`)

	amountSyntax = regexp.MustCompile(`^([\d.,](?:[\d.,_ ']*\d)?) ?([A-Za-z ]*)$`)
	spanSyntax   = regexp.MustCompile(`^([\d.,]+) ?([a-zµμ]+) ?`)
	bitsSyntax   = regexp.MustCompile(`^[KMGT]i?b$|^(?i:[kmgt]?i?(bits?|bps))$`)
)

var errAmbiguous = errors.New("is ambiguous")

// tidy returns text with one plain space for each run of any kind.
func tidy(text string) (string, error) {
	if len(text) > maxQuantityLength {
		return "", fmt.Errorf("is too long; shorten it to %d characters", maxQuantityLength)
	}
	if strings.HasPrefix(text, "-") {
		return "", errors.New("is negative; remove the sign")
	}
	return strings.Join(strings.Fields(text), " "), nil
}

// parseNumber reads a decimal number, and refuses one that is a thousand times
// more or less in another country.
func parseNumber(text string) (*big.Rat, error) {
	switch {
	case dottedNumber.MatchString(text):
		return nil, fmt.Errorf("%w: a point before three digits may mark thousands or a fraction; write %s, or a fraction with two or four decimals",
			errAmbiguous, strings.ReplaceAll(text, ".", ""))
	case groupedNumber.MatchString(text):
		text = strings.NewReplacer(",", "", "_", "", " ", "", "'", "").Replace(text)
	case strings.Contains(text, ","):
		return nil, fmt.Errorf("%w: a comma may only group thousands, as in 10,000; write a fraction with a point, as in 1.5", errAmbiguous)
	case !plainNumber.MatchString(text):
		return nil, errors.New("has a malformed number; write one such as 100, 10,000 or 0.5")
	}
	n, _ := new(big.Rat).SetString(text)
	return n, nil
}

// ceiling returns the least whole number that is not below x, which must fit.
func ceiling(x *big.Rat) int64 {
	n := new(big.Int).Quo(x.Num(), x.Denom()).Int64()
	if !x.IsInt() {
		n++
	}
	return n
}

func times(x *big.Rat, n int64) *big.Rat { return new(big.Rat).Mul(x, big.NewRat(n, 1)) }

func exceeds(x *big.Rat, n int64) bool { return x.Cmp(big.NewRat(n, 1)) > 0 }

// An amount is a count of requests, of other units of cost, or of bytes.
type amount struct {
	n     *big.Rat
	bytes bool // it has a unit of size
}

var (
	sizeUnits = map[string]int64{
		"b": 1, "byte": 1, "bytes": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
	countUnits = map[string]int64{"": 1, "k": 1e3, "m": 1e6}
	countNouns = regexp.MustCompile(`(^| )(r|reqs?|requests?|calls?|events?|messages?|tokens?|attempts?|connections?)$`)
)

func parseAmount(text string) (a amount, err error) {
	if text, err = tidy(text); err != nil {
		return a, err
	}
	parts := amountSyntax.FindStringSubmatch(text)
	if parts == nil {
		return a, errors.New("is not a number; write one such as 100, 10,000 or 512KiB")
	}
	if a.n, err = parseNumber(parts[1]); err != nil {
		return a, err
	}
	unit := strings.ToLower(parts[2])
	if bitsSyntax.MatchString(parts[2]) {
		return a, fmt.Errorf("%w: a small b usually means bits, and sizes here are in bytes; write a capital B, as in 1MB, and divide by 8 if you mean bits", errAmbiguous)
	} else if size, ok := sizeUnits[unit]; ok {
		a.n, a.bytes = times(a.n, size), true
	} else if scale, ok := countUnits[countNouns.ReplaceAllString(unit, "")]; ok {
		a.n = times(a.n, scale)
	} else {
		return a, fmt.Errorf("has the unknown unit %q; write a plain number, or a size in B, kB, MB, GB, TB, KiB, MiB, GiB or TiB", parts[2])
	}
	if exceeds(a.n, maxCount) {
		return a, errors.New(`is over 10^15; write less, or "unlimited" for no limit`)
	}
	if a.bytes && exceeds(a.n, 1) {
		a.n.SetInt64(ceiling(a.n)) // 1.1KiB is no whole number of bytes
	}
	return a, nil
}

// parseCount reads a whole amount.
func parseCount(text string) (int64, error) {
	a, err := parseAmount(text)
	if err != nil {
		return 0, err
	}
	if !a.n.IsInt() {
		return 0, errors.New("is not a whole number; round it")
	}
	return ceiling(a.n), nil
}

// between returns a parser of whole numbers from least to most.
func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := parseCount(text)
		if err == nil && (n < int64(least) || n > int64(most)) {
			err = fmt.Errorf("is out of range; write a number from %d to %d", least, most)
		}
		return int(n), err
	}
}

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
	monthSyntax = regexp.MustCompile(`^(?i:(1 ?)?(mo|mon|months?))$`)
	errNoSpan   = errors.New("has no unit of time that is known; write a duration such as 500ms, 30s, 15m, 1h30m or 7d")
)

// parseDuration reads what time.ParseDuration does, and also days, weeks,
// words and any letter case.
func parseDuration(text string) (time.Duration, error) {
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
	if exceeds(total, int64(maxSpan)) || total.Sign() > 0 && ceiling(total) < int64(time.Millisecond) {
		return 0, errSpanRange
	}
	return time.Duration(ceiling(total)), nil
}

var errSpanRange = errors.New("is out of range; write a time from 1ms to ten years")

// A rate is an amount in a span of time.
type rate struct {
	amount
	window time.Duration // 0 for a month
}

var (
	rateSyntax = regexp.MustCompile(`^(?i)(.+?)(?: ?/ ?| (?:per|every|each|an?|in) )(.+)$`)
	// rateAbbreviation matches 10rps and its kin.
	rateAbbreviation = regexp.MustCompile(`(?i) ?[rq]p([smhd])$`)
)

// splitRate returns the text, amount and time of a rate, or nil. A bare 0 needs no time.
func splitRate(text string) []string {
	if text == "0" {
		text = "0/s"
	}
	return rateSyntax.FindStringSubmatch(rateAbbreviation.ReplaceAllString(text, "/$1"))
}

func isRate(text string) bool { return splitRate(clip(text)) != nil }

func parseRate(text string) (r rate, err error) {
	if text, err = tidy(text); err != nil {
		return r, err
	}
	parts := splitRate(text)
	if parts == nil {
		if _, err := parseAmount(text); errors.Is(err, errAmbiguous) {
			return r, err
		}
		return r, errors.New(`is not a rate; write an amount and a time, such as 100/1m, "100 per minute" or 1MB/s`)
	}
	if r.amount, err = parseAmount(parts[1]); err != nil || monthSyntax.MatchString(parts[2]) {
		return r, err
	}
	span := parts[2]
	if !strings.ContainsAny(span[:1], "0123456789.,-") {
		span = "1" + span
	}
	if r.window, err = parseDuration(span); err == nil && r.window == 0 {
		err = errSpanRange
	}
	return r, err
}

// whole returns the rate with a whole count, which is what every strategy
// takes. A fraction goes up to the next whole number and the window stretches
// with it: 0.5/s is 1 per 2s, and 2.5/s is 3 per 1.2s. Lowest terms would also
// keep the rate, but would let 0.33/s admit 33 at once.
func (r rate) whole() (Terms, error) {
	if r.window == 0 {
		return Terms{}, errors.New("is by the month, and months differ in length; use strategy calendar, or write days, as in 1000/30d")
	}
	n := ceiling(r.n)
	if r.n.IsInt() {
		return Terms{Count: n, Window: r.window}, nil
	}
	micros := times(times(new(big.Rat).Inv(r.n), n), r.window.Microseconds())
	if exceeds(micros, maxSpan.Microseconds()) {
		return Terms{}, errors.New("is less than one in ten years; write more, or 0 to refuse everything")
	}
	return Terms{Count: n, Window: time.Duration(ceiling(micros)) * time.Microsecond}, nil
}
