package limits

import (
	"errors"
	"time"

	"github.com/sluice/sluice/core/internal/quantity"
)

// ParseAmount returns the terms of an amount such as "100/1m", without modifiers. If costed is set,
// requests have a cost, and the amount may be in bytes. The error's text is written to follow the
// quoted input.
func (s *Strategy) ParseAmount(text string, costed bool) (Terms, error) {
	parse := s.parse
	if parse == nil {
		parse = parseRate
	}
	t, err := parse(text, costed)
	t.Strategy = s
	if s == Cooldown && t.Count == 0 {
		t.Strategy = SlidingWindow // A cooldown has no count that could be 0.
	}
	return t, err
}

// parseRequests reads the rate of a strategy that counts requests.
func parseRequests(text string, costed bool) (quantity.Rate, error) {
	r, err := quantity.ParseRate(text)
	if err == nil && r.Bytes && !costed {
		err = errors.New("is in bytes, but this rule counts requests; use strategy bandwidth, or give the rule a cost")
	}
	return r, err
}

func parseRate(text string, costed bool) (t Terms, _ error) {
	r, err := parseRequests(text, costed)
	if err == nil {
		t.Count, t.Window, err = r.Whole()
	}
	return t, err
}

func parseCalendar(text string, costed bool) (Terms, error) {
	r, err := parseRequests(text, costed)
	if err != nil {
		return Terms{}, err
	}
	period, ok := periodOf(r.Window)
	n, whole := r.Count()
	switch {
	case !ok:
		return Terms{}, errors.New("is not by a period of the calendar; write one second, minute, hour, day, week or month, or use strategy fixed-window")
	case !whole:
		return Terms{}, errors.New("has a fraction, and a period of the calendar cannot stretch; write a whole number for a longer period, such as 30/minute")
	}
	return Terms{Count: n, Window: period.Length(), Period: period, Zone: time.UTC}, nil
}

// parseCooldown reads a duration, or a rate of one request in a duration.
func parseCooldown(text string, costed bool) (Terms, error) {
	if !quantity.IsRate(text) {
		text = "1/" + text
	}
	t, err := parseRate(text, costed)
	if t.Count > 1 {
		err = errors.New("is more than one at a time; give strategy cooldown the pause between requests, such as 5s")
	}
	return t, err
}

func parseConcurrency(text string, _ bool) (Terms, error) {
	if a, err := quantity.ParseAmount(text); err == nil && a.Bytes || err != nil && quantity.IsRate(text) {
		return Terms{}, errors.New("is not a count; give strategy concurrency the number of requests in flight, such as 10")
	}
	n, err := quantity.ParseCount(text)
	return Terms{Count: n}, err
}

func parseBandwidth(text string, _ bool) (t Terms, _ error) {
	r, err := quantity.ParseRate(text)
	if err != nil {
		return t, err
	}
	// Under a top-level strategy, 100/1m is far more likely meant as requests.
	if n, _ := r.Count(); !r.Bytes && n > 0 {
		return t, errors.New("has no unit of size; give strategy bandwidth one, as in 500B/s, 1MB/s or 1MiB/s")
	}
	t.Count, t.Window, err = r.Whole()
	return t, err
}

func parseUnlimited(string, bool) (Terms, error) {
	return Terms{}, errors.New("cannot go with strategy unlimited; remove it, or name another strategy beside it")
}

func parseAdaptive(string, bool) (Terms, error) {
	return Terms{}, errors.New("cannot go with strategy adaptive, which finds its own; remove it, or give it as max")
}
