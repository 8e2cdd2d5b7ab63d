package limits

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/core/internal/quantity"
)

// The text form is an amount, and in brackets the strategy and its modifiers:
//
//	100 per 1m (token-bucket, burst 20)
//	1000 per month in Europe/Berlin (calendar)
//	10 in flight (concurrency, queue 5, drop oldest)
//
// A strategy that has no amount is written in place of the amount:
//
//	adaptive (max 500, latency 2s)
//	unlimited

const (
	inFlight      = " in flight"
	maxTextLength = 512
)

// String returns the text form, even if the terms are not valid.
func (t Terms) String() string {
	s := t.Strategy
	if s == nil {
		return "no limit set"
	}
	amount := fmt.Sprintf("%d per %s", t.Count, quantity.FormatDuration(t.Window))
	notes := []string{s.Name}
	if s.Bare {
		amount = s.Name
		notes = nil
	} else if s.format != nil {
		amount = s.format(t)
	}
	for _, m := range AllModifiers {
		switch {
		case !t.Has(m.Bit):
		case m.IsSwitch():
			notes = append(notes, m.words)
		default:
			notes = append(notes, m.words+" "+m.format(t))
		}
	}
	if notes == nil {
		return amount
	}
	return amount + " (" + strings.Join(notes, ", ") + ")"
}

// Text returns the text form, or an error if [Parse] would not read the same terms from it.
func (t Terms) Text() (string, error) {
	err := t.Check()
	if err == nil && t.Zone != nil {
		err = checkZoneName(t.Zone)
	}
	return t.String(), err
}

var (
	textSyntax = regexp.MustCompile(`^([^()]*?) ?(?:\( ?([^()]*?) ?\))?$`)
	// A note starts with a letter, so a comma before a digit groups thousands.
	noteSyntax = regexp.MustCompile(`[^, ](?:[^,]|,\d)*`)
	zoneSuffix = regexp.MustCompile(`^(.+) (?i:in) ([^\s\d]\S*)$`)
	// Go prints durations such as 1.001s, whose point could elsewhere mark thousands.
	threeDecimals = regexp.MustCompile(`(\d\.\d{3})(m?s)\b`)
)

// Parse reads the text form, and returns valid terms. The amount may be written
// as in the policy file. Without brackets, the strategy is a sliding window.
func Parse(text string) (Terms, error) {
	if len(text) > maxTextLength {
		return Terms{}, fmt.Errorf("it has %d bytes; shorten it to %d", len(text), maxTextLength)
	}
	text = strings.Join(strings.Fields(strings.TrimPrefix(text, "\uFEFF")), " ")
	parts := textSyntax.FindStringSubmatch(threeDecimals.ReplaceAllString(text, "${1}0$2"))
	if parts == nil || parts[1] == "" {
		return Terms{}, errors.New(`write an amount, and any strategy and modifiers in brackets, as in "100 per 1m (token-bucket, burst 20)"`)
	}
	amount := parts[1]
	notes := noteSyntax.FindAllString(parts[2], -1)
	if s := BareNamed(amount); s != nil {
		return Terms{Strategy: s}.withNotes(notes)
	}
	s := SlidingWindow
	if len(notes) > 0 {
		i := slices.IndexFunc(All, func(s *Strategy) bool { return Fold(s.Name) == Fold(notes[0]) })
		if i < 0 {
			return Terms{}, fmt.Errorf("%q is not a strategy; start the brackets with one of %s", notes[0], strings.Join(Names(), ", "))
		}
		s = All[i]
		notes = notes[1:]
	}
	if s.Counts == Slots {
		amount = strings.TrimSuffix(strings.ToLower(amount), inFlight)
	}
	if zoned := zoneSuffix.FindStringSubmatch(amount); zoned != nil && quantity.IsRate(zoned[1]) {
		amount = zoned[1]
		notes = append(notes, "zone "+zoned[2])
	}
	t, err := s.ParseAmount(amount, parts[2] != "") // A bare 1MB/s is not meant as requests.
	if err != nil {
		return Terms{}, fmt.Errorf("%q %w", amount, err)
	}
	return t.withNotes(notes)
}

// BareNamed returns the strategy that text names, if that strategy takes no amount, and otherwise nil.
func BareNamed(text string) *Strategy {
	for _, s := range All {
		if s.Bare && Fold(s.Name) == Fold(text) {
			return s
		}
	}
	return nil
}

// withNotes returns t with modifiers such as "burst 20" and "drop oldest", and validates the result.
func (t Terms) withNotes(notes []string) (_ Terms, err error) {
	var given Modifiers
	for _, note := range notes {
		m, value := findModifier(strings.TrimSpace(note))
		switch {
		case m == nil:
			return t, fmt.Errorf("%q is not a modifier; write one such as \"burst 20\" or \"drop oldest\"", note)
		case t.Strategy.Takes&m.Bit == 0:
			return t, m.Mismatch(t.Strategy, "limit")
		case given&m.Bit != 0:
			return t, fmt.Errorf("%s is given twice; remove one", m.words)
		}
		given |= m.Bit
		t, err = m.Apply(t, value)
		if err != nil {
			return t, fmt.Errorf("%s: %q %w", m.words, value, err)
		}
	}
	return t, t.Check()
}

// findModifier returns the modifier that note starts with, or nil, and the rest of note as the
// modifier's value.
func findModifier(note string) (*Modifier, string) {
	words := strings.Fields(note)
	for n := range words {
		name := Fold(strings.Join(words[:n+1], ""))
		value := strings.Join(words[n+1:], " ")
		for _, m := range AllModifiers {
			if Fold(m.words) == name && m.IsSwitch() == (value == "") {
				return m, value
			}
		}
	}
	return nil, ""
}

// Names returns the strategies' names.
func Names() (names []string) {
	for _, s := range All {
		names = append(names, s.Name)
	}
	return names
}

// Fold returns what the spellings of a name have in common: warm_up, Warm-Up and WarmUp give the same
// result.
func Fold(name string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' || unicode.IsSpace(c) {
			return -1
		}
		return unicode.ToLower(c)
	}, name)
}
