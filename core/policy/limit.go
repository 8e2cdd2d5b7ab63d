package policy

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
)

// limitFields are the fields of a plan, and those of a rule that make its limit.
var limitFields = []string{"strategy", "limit", "burst", "warm_up", "queue", "drop_oldest", "upload", "zone"}

// Terms are a limit taken apart, for a tool that reckons with it.
type Terms struct {
	Strategy string // as the file names it, such as "token-bucket"
	Count    int64
	// Window is 0 for concurrency and unlimited, and 31 days for a month.
	Window time.Duration

	Burst  int64 // 0 if the file gives none
	Queue  int64 // for a leaky bucket, Count if the file gives none
	WarmUp time.Duration

	Period core.Period // of a calendar, as is Zone
	Zone   *time.Location

	upload bool
}

// A strategy is how the file says one of core's constructors.
type strategy struct {
	name      string
	modifiers []string // the fields that it takes
	// parse reads the field "limit". A rule with a cost may count bytes.
	parse func(text string, costed bool) (Terms, error)
	limit func(Terms) core.Limit
}

// strategies has the default first, and unlimited last.
var strategies = []*strategy{
	{"sliding-window", nil, parseRequestRate, perWindow(core.SlidingWindow)},
	{"token-bucket", []string{"burst", "warm_up"}, parseRequestRate, perWindow(core.TokenBucket)},
	{"leaky-bucket", []string{"queue"}, parseRequestRate, perWindow(core.LeakyBucket)},
	{"fixed-window", nil, parseRequestRate, perWindow(core.FixedWindow)},
	{"calendar", []string{"zone"}, parseCalendar, func(t Terms) core.Limit { return core.Calendar(t.Count, t.Period, t.Zone) }},
	{"cooldown", nil, parseCooldown, func(t Terms) core.Limit { return core.Cooldown(t.Window) }},
	{"concurrency", []string{"queue", "drop_oldest"}, parseConcurrency, func(t Terms) core.Limit { return core.Concurrency(t.Count) }},
	{"bandwidth", []string{"upload"}, parseBandwidth, perWindow(core.Bandwidth)},
	{unlimited, nil, parseUnlimited, func(Terms) core.Limit { return core.Unlimited() }},
}

func perWindow(limit func(int64, time.Duration) core.Limit) func(Terms) core.Limit {
	return func(t Terms) core.Limit { return limit(t.Count, t.Window) }
}

const unlimited = "unlimited"

var parseStrategy = func() func(string) (*strategy, error) {
	byName := map[string]*strategy{}
	for _, s := range strategies {
		byName[s.name] = s
	}
	return oneOf(byName)
}()

// strategy returns the strategy that m names, or else the inherited one. It is
// nil after a mistake, so that the mistake leads to no others.
func (r *reader) strategy(m mapping, inherited *strategy) *strategy {
	if m["strategy"] == nil {
		return inherited
	}
	return value(r, m, "strategy", parseStrategy)
}

// limit returns the limit that m, the fields of n, gives. After a mistake it is
// [core.Unlimited], so that the core can still check the rest of the rule.
func (r *ruleReader) limit(n *yaml.Node, m mapping, s *strategy, owner string) (core.Limit, Terms) {
	before := r.count
	var t Terms
	switch text := m["limit"]; {
	case s == nil:
	case text == nil && s.name != unlimited:
		r.errorf(n, `it has no limit; add one, such as "limit: 100/1m" or "limit: unlimited"`)
	case text == nil || fold(text.Value) == unlimited:
		s = strategies[len(strategies)-1]
	default:
		t = value(r.reader, m, "limit", func(text string) (Terms, error) { return s.parse(text, r.costed) })
	}
	for _, field := range limitFields[2:] {
		if m[field] != nil && s != nil && !slices.Contains(s.modifiers, field) {
			r.errorf(m[field], "%s needs strategy %s, but this %s is %s", field, strategiesWith(field), owner, s.name)
		}
	}
	t.Burst, t.Queue = value(r.reader, m, "burst", parseBurst), value(r.reader, m, "queue", parseCount)
	t.WarmUp = value(r.reader, m, "warm_up", parseDuration)
	t.Zone = cmp.Or(value(r.reader, m, "zone", parseZone), t.Zone)
	t.upload = value(r.reader, m, "upload", parseBool)
	dropOldest := value(r.reader, m, "drop_oldest", parseBool)
	if s == nil || r.count > before {
		return core.Unlimited(), Terms{}
	}

	if s.name == "cooldown" && t.Count == 0 {
		s = strategies[0] // a cooldown has no count to make 0
	}
	l := s.limit(t)
	if t.Strategy = s.name; t.Burst > 0 {
		l = l.Burst(t.Burst)
	}
	if m["queue"] != nil {
		l = l.Queue(t.Queue)
	} else if s.name == "leaky-bucket" {
		t.Queue = t.Count
	}
	if t.WarmUp > 0 {
		l = l.WarmUp(t.WarmUp)
	}
	if dropOldest {
		l = l.DropOldest()
	}
	if t.upload {
		l = l.Upload()
	}
	return l, t
}

func strategiesWith(field string) string {
	var names []string
	for _, s := range strategies {
		if slices.Contains(s.modifiers, field) {
			names = append(names, s.name)
		}
	}
	return series(names, "or")
}

// parseRequests reads the rate of a strategy that counts requests.
func parseRequests(text string, costed bool) (rate, error) {
	r, err := parseRate(text)
	if err == nil && r.bytes && !costed {
		err = errors.New("is in bytes, but this rule counts requests; use strategy bandwidth, or give the rule a cost")
	}
	return r, err
}

func parseRequestRate(text string, costed bool) (Terms, error) {
	r, err := parseRequests(text, costed)
	if err != nil {
		return Terms{}, err
	}
	return r.whole()
}

var periods = map[time.Duration]core.Period{
	time.Second: core.Second, time.Minute: core.Minute, time.Hour: core.Hour, day: core.Day, week: core.Week, 0: core.Month,
}

func parseCalendar(text string, costed bool) (Terms, error) {
	r, err := parseRequests(text, costed)
	switch {
	case err != nil:
		return Terms{}, err
	case periods[r.window] == 0:
		return Terms{}, errors.New("is not by a period of the calendar; write one second, minute, hour, day, week or month, or use strategy fixed-window")
	case !r.n.IsInt():
		return Terms{}, errors.New("has a fraction, and a period of the calendar cannot stretch; write a whole number for a longer period, such as 30/minute")
	}
	return Terms{Count: ceiling(r.n), Window: cmp.Or(r.window, 31*day), Period: periods[r.window], Zone: time.UTC}, nil
}

// parseCooldown reads a duration, or a rate of one in a duration.
func parseCooldown(text string, costed bool) (Terms, error) {
	if !isRate(text) {
		text = "1/" + text
	}
	t, err := parseRequestRate(text, costed)
	if t.Count > 1 {
		err = errors.New("is more than one at a time; give strategy cooldown the pause between requests, such as 5s")
	}
	return t, err
}

func parseConcurrency(text string, _ bool) (Terms, error) {
	if a, err := parseAmount(text); err == nil && a.bytes || err != nil && isRate(text) {
		return Terms{}, errors.New("is not a count; give strategy concurrency the number of requests in flight, such as 10")
	}
	n, err := parseCount(text)
	return Terms{Count: n}, err
}

func parseBandwidth(text string, _ bool) (Terms, error) {
	r, err := parseRate(text)
	if err != nil {
		return Terms{}, err
	}
	// Under a top-level strategy, 100/1m is far more likely meant as requests.
	if !r.bytes && r.n.Sign() > 0 {
		return Terms{}, errors.New("has no unit of size; give strategy bandwidth one, as in 500B/s, 1MB/s or 1MiB/s")
	}
	return r.whole()
}

func parseUnlimited(string, bool) (Terms, error) {
	return Terms{}, errors.New("cannot go with strategy unlimited; remove it, or name another strategy beside it")
}

func parseBurst(text string) (int64, error) {
	n, err := parseCount(text)
	if err == nil && n == 0 {
		err = errors.New("would hold nothing; write 1 or more")
	}
	return n, err
}

func parseZone(text string) (*time.Location, error) {
	if strings.EqualFold(text, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, errors.New("is not a time zone that this system knows; write one such as Europe/Berlin, in that letter case, and import time/tzdata if the system has none")
	}
	return zone, nil
}
