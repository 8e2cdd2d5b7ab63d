// Package quantity reads counts, sizes, durations and rates as people write them.
//
// An error's text is written to follow the input that could not be read, as in `"1,5MB" is ambiguous:
// …`.
package quantity

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/sluice/sluice/core/strategy"
)

// MaxLength is the longest text that is read.
const MaxLength = 100

var (
	// Numbers are exact fractions, so that 0.1 and 1.1 are what they look like.
	plainNumber   = regexp.MustCompile(`^(\d+(\.\d+)?|\.\d+)$`)
	groupedNumber = regexp.MustCompile(`^[1-9]\d{0,2}([,_ ']\d{3})+(\.\d+)?$`)
	dottedNumber  = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+$`)

	// Tools that pass YAML through floats, as Helm does, write 1048576 as 1.048576e+06.
	scientificNumber = regexp.MustCompile(`^\d+(\.\d+)?[eE][-+]?\d{1,2}$`)

	amountSyntax = regexp.MustCompile(`^([\d.,](?:[\d.,_ ']*\d)?(?:[eE][-+]?\d+)?) ?([A-Za-z ]*)$`)
	bitsSyntax   = regexp.MustCompile(`^[KMGT]i?b$|^(?i:[kmgt]?i?(bits?|bps))$`)
)

var errAmbiguous = errors.New("is ambiguous")

// tidy returns text with one plain space for each run of white space.
func tidy(text string) (string, error) {
	if len(text) > MaxLength {
		return "", fmt.Errorf("is too long; shorten it to %d characters", MaxLength)
	}
	if strings.HasPrefix(text, "-") {
		return "", errors.New("is negative; remove the sign")
	}
	return strings.Join(strings.Fields(text), " "), nil
}

// parseNumber reads a decimal number. It rejects a number that would mean a thousand times more or
// less in another country.
func parseNumber(text string) (*big.Rat, error) {
	switch {
	case dottedNumber.MatchString(text):
		return nil, fmt.Errorf("%w: a point before three digits may mark thousands or a fraction; write %s, or a fraction with two or four decimals",
			errAmbiguous, strings.ReplaceAll(text, ".", ""))
	case groupedNumber.MatchString(text):
		text = strings.NewReplacer(",", "", "_", "", " ", "", "'", "").Replace(text)
	case strings.Contains(text, ","):
		return nil, fmt.Errorf("%w: a comma may only group thousands, as in 10,000; write a fraction with a point, as in 1.5", errAmbiguous)
	case !plainNumber.MatchString(text) && !scientificNumber.MatchString(text):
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

// An Amount is a count of requests, of other units of cost, or of bytes.
type Amount struct {
	n     *big.Rat
	Bytes bool // Bytes is set if the amount has a unit of size.
}

// Count returns the amount rounded up, and whether it is a whole number.
func (a Amount) Count() (n int64, whole bool) { return ceiling(a.n), a.n.IsInt() }

// IsNumber reports whether text is a decimal number and nothing else.
func IsNumber(text string) bool { return plainNumber.MatchString(text) }

var (
	sizeUnits = map[string]int64{
		"b": 1, "byte": 1, "bytes": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
	countUnits = map[string]int64{"": 1, "k": 1e3, "m": 1e6}
	countNouns = regexp.MustCompile(`(^| )(r|reqs?|requests?|calls?|events?|messages?|tokens?|attempts?|connections?)$`)
)

// ParseAmount reads a number with an optional unit, such as 10k or 512KiB.
func ParseAmount(text string) (a Amount, err error) {
	text, err = tidy(text)
	if err != nil {
		return a, err
	}
	parts := amountSyntax.FindStringSubmatch(text)
	if parts == nil {
		return a, errors.New("is not a number; write one such as 100, 10,000 or 512KiB")
	}
	a.n, err = parseNumber(parts[1])
	if err != nil {
		return a, err
	}
	unit := strings.ToLower(parts[2])
	if bitsSyntax.MatchString(parts[2]) {
		return a, fmt.Errorf("%w: a small b usually means bits, and sizes here are in bytes; write a capital B, as in 1MB, and divide by 8 if you mean bits", errAmbiguous)
	} else if size, ok := sizeUnits[unit]; ok {
		a.n = times(a.n, size)
		a.Bytes = true
	} else if scale, ok := countUnits[countNouns.ReplaceAllString(unit, "")]; ok {
		a.n = times(a.n, scale)
	} else {
		return a, fmt.Errorf("has the unknown unit %q; write a plain number, or a size in B, kB, MB, GB, TB, KiB, MiB, GiB or TiB", parts[2])
	}
	if exceeds(a.n, strategy.MaxCount) {
		return a, errors.New(`is over 10^15; write less, or "unlimited" for no limit`)
	}
	if a.Bytes && exceeds(a.n, 1) {
		a.n.SetInt64(ceiling(a.n)) // 1.1KiB is not a whole number of bytes.
	}
	return a, nil
}

// ParseCount reads a whole amount.
func ParseCount(text string) (int64, error) {
	a, err := ParseAmount(text)
	if err != nil {
		return 0, err
	}
	if !a.n.IsInt() {
		return 0, errors.New("is not a whole number; round it")
	}
	return ceiling(a.n), nil
}
