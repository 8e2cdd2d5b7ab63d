package limits

import (
	"errors"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core/internal/quantity"
)

// Modifiers is a set of modifiers.
type Modifiers uint16

// These are the modifiers. A calendar always has a zone, so Zone is never among its Terms.Modifiers.
const (
	Burst Modifiers = 1 << iota
	WarmUp
	StartDay
	Queue
	DropOldest
	Upload
	Zone
	Max
	Latency
)

// A Modifier is a term that only some strategies take.
type Modifier struct {
	Bit  Modifiers
	Name Field

	// words is the modifier's name in the text form.
	words string
	// parse reads the modifier's value into the terms, and format writes the value. Both are nil for a
	// modifier that is only on or off.
	parse  func(t *Terms, text string) error
	format func(Terms) string
}

// AllModifiers lists the modifiers in the order of the text form.
var AllModifiers = []*Modifier{
	{Burst, "Burst", "burst", parseBurst, func(t Terms) string { return strconv.FormatInt(t.Burst, 10) }},
	{WarmUp, "WarmUp", "warm-up", parseWarmUp, func(t Terms) string { return quantity.FormatDuration(t.WarmUp) }},
	{StartDay, "StartDay", "start day", parseStartDay, func(t Terms) string { return strconv.Itoa(t.StartDay) }},
	{Queue, "Queue", "queue", parseQueue, func(t Terms) string { return strconv.FormatInt(t.Queue, 10) }},
	{DropOldest, "DropOldest", "drop oldest", nil, nil},
	{Upload, "Upload", "upload", nil, nil},
	{Zone, "Zone", "zone", parseZoneTerm, func(t Terms) string { return t.Zone.String() }},
	{Max, "Max", "max", parseMax, func(t Terms) string { return strconv.FormatInt(t.Max, 10) }},
	{Latency, "Latency", "latency", parseLatency, func(t Terms) string { return quantity.FormatDuration(t.Latency) }},
}

// IsSwitch reports whether the modifier is only on or off, and has no value.
func (m *Modifier) IsSwitch() bool { return m.parse == nil }

// Apply returns t with the modifier, whose value is text. The error's text is written to follow the
// quoted input.
func (m *Modifier) Apply(t Terms, text string) (_ Terms, err error) {
	if m.IsSwitch() {
		t.Modifiers |= m.Bit
	} else {
		err = m.parse(&t, text)
	}
	return t, err
}

// Mismatch returns the error for giving the modifier to s, which does not take it. owner names what
// has the strategy, such as "limit" or "plan".
func (m *Modifier) Mismatch(s *Strategy, owner string) error {
	var names []string
	for _, other := range All {
		if other.Takes&m.Bit != 0 {
			names = append(names, other.Name)
		}
	}
	return Errorf("%s needs strategy %s, but this %s is %s", m.Name, strings.Join(names, " or "), owner, s.Name)
}

func parseBurst(t *Terms, text string) (err error) {
	t.Modifiers |= Burst
	t.Burst, err = quantity.ParseCount(text)
	if err == nil && t.Burst == 0 {
		err = errors.New("would hold nothing; write 1 or more")
	}
	return err
}

// parseWarmUp reads a warm-up, where 0 means none.
func parseWarmUp(t *Terms, text string) (err error) {
	t.WarmUp, err = quantity.ParseDuration(text)
	if t.WarmUp > 0 {
		t.Modifiers |= WarmUp
	}
	return err
}

func parseStartDay(t *Terms, text string) (err error) {
	t.Modifiers |= StartDay
	t.StartDay, err = strconv.Atoi(text)
	if err != nil || t.StartDay < 1 || t.StartDay > lastDay {
		return errors.New("is not a day of the month; write a number from 1 to 31")
	}
	return nil
}

func parseQueue(t *Terms, text string) (err error) {
	t.Modifiers |= Queue
	t.Queue, err = quantity.ParseCount(text)
	return err
}

func parseZoneTerm(t *Terms, text string) (err error) {
	t.Zone, err = parseZone(text)
	return err
}

func parseMax(t *Terms, text string) (err error) {
	t.Modifiers |= Max
	t.Max, err = quantity.ParseCount(text)
	if err == nil && t.Max == 0 {
		err = errors.New("would admit nothing; write 1 or more")
	}
	return err
}

// parseLatency reads a bound on latency, where 0 means none.
func parseLatency(t *Terms, text string) (err error) {
	t.Latency, err = quantity.ParseDuration(text)
	if t.Latency > 0 {
		t.Modifiers |= Latency
	}
	return err
}
