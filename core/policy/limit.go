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

// A strategy is how the file says one of core's constructors.
type strategy struct {
	name      string
	modifiers []string // the fields that it takes
	parse     func(text string, c limitContext) (core.Limit, error)
}

// limitContext is what the text of a limit does not say.
type limitContext struct {
	zone   *time.Location
	costed bool // the rule has a cost, which may be in bytes
}

// strategies has the default first.
var strategies = []*strategy{
	{"sliding-window", nil, perWindow(core.SlidingWindow)},
	{"token-bucket", []string{"burst", "warm_up"}, perWindow(core.TokenBucket)},
	{"leaky-bucket", []string{"queue"}, perWindow(core.LeakyBucket)},
	{"fixed-window", nil, perWindow(core.FixedWindow)},
	{"calendar", []string{"zone"}, parseCalendar},
	{"cooldown", nil, parseCooldown},
	{"concurrency", []string{"queue", "drop_oldest"}, parseConcurrency},
	{"bandwidth", []string{"upload"}, parseBandwidth},
	{unlimited, nil, func(string, limitContext) (core.Limit, error) {
		return core.Limit{}, errors.New("cannot go with strategy unlimited; remove it, or name another strategy beside it")
	}},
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
func (r *ruleReader) limit(n *yaml.Node, m mapping, s *strategy, owner string) core.Limit {
	before := r.count
	c := limitContext{cmp.Or(value(r.reader, m, "zone", parseZone), time.UTC), r.costed}
	l, text := core.Unlimited(), m["limit"]
	switch {
	case s == nil:
	case text == nil && s.name != unlimited:
		r.errorf(n, `it has no limit; add one, such as "limit: 100/1m" or "limit: unlimited"`)
	case text == nil:
	case fold(text.Value) == unlimited:
		s = strategies[len(strategies)-1]
	default:
		l = value(r.reader, m, "limit", func(text string) (core.Limit, error) { return s.parse(text, c) })
	}
	for _, field := range limitFields[2:] {
		if m[field] != nil && s != nil && !slices.Contains(s.modifiers, field) {
			r.errorf(m[field], "%s needs strategy %s, but this %s is %s", field, strategiesWith(field), owner, s.name)
		}
	}
	if l = r.modify(l, m); s == nil || r.count > before {
		return core.Unlimited()
	}
	return l
}

func (r *reader) modify(l core.Limit, m mapping) core.Limit {
	if m["burst"] != nil {
		l = l.Burst(value(r, m, "burst", parseCount))
	}
	if m["queue"] != nil {
		l = l.Queue(value(r, m, "queue", parseCount))
	}
	if d := value(r, m, "warm_up", parseDuration); d > 0 {
		l = l.WarmUp(d)
	}
	if value(r, m, "drop_oldest", parseBool) {
		l = l.DropOldest()
	}
	if value(r, m, "upload", parseBool) {
		l = l.Upload()
	}
	return l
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

// rate reads the rate of a strategy that counts requests. A bare 0 needs no time.
func (c limitContext) rate(text string) (rate, error) {
	r, err := parseRate(orPerSecond(text))
	if err == nil && r.bytes && !c.costed {
		err = errors.New("is in bytes, but this rule counts requests; use strategy bandwidth, or give the rule a cost")
	}
	return r, err
}

func orPerSecond(text string) string {
	if text == "0" {
		return "0/s"
	}
	return text
}

func perWindow(limit func(int64, time.Duration) core.Limit) func(string, limitContext) (core.Limit, error) {
	return func(text string, c limitContext) (core.Limit, error) {
		r, err := c.rate(text)
		if err != nil {
			return core.Limit{}, err
		}
		n, window, err := r.whole()
		return limit(n, window), err
	}
}

var periods = map[time.Duration]core.Period{
	time.Second: core.Second, time.Minute: core.Minute, time.Hour: core.Hour, day: core.Day, week: core.Week, 0: core.Month,
}

func parseCalendar(text string, c limitContext) (core.Limit, error) {
	r, err := c.rate(text)
	switch {
	case err != nil:
		return core.Limit{}, err
	case periods[r.window] == 0:
		return core.Limit{}, errors.New("is not by a period of the calendar; write one second, minute, hour, day, week or month, or use strategy fixed-window")
	case !r.n.IsInt():
		return core.Limit{}, errors.New("has a fraction, and a period of the calendar cannot stretch; write a whole number for a longer period, such as 30/minute")
	}
	return core.Calendar(ceiling(r.n), periods[r.window], c.zone), nil
}

// parseCooldown reads a duration, or a rate of one in a duration.
func parseCooldown(text string, c limitContext) (core.Limit, error) {
	if !rateSyntax.MatchString(orPerSecond(text)) {
		d, err := parseDuration(text)
		return core.Cooldown(d), err
	}
	r, err := c.rate(text)
	if err != nil {
		return core.Limit{}, err
	}
	n, window, err := r.whole()
	switch {
	case n == 0:
		return core.SlidingWindow(0, window), err // a cooldown has no count to make 0
	case n > 1:
		err = errors.New("is more than one at a time; give strategy cooldown the pause between requests, such as 5s")
	}
	return core.Cooldown(window), err
}

func parseConcurrency(text string, _ limitContext) (core.Limit, error) {
	if a, err := parseAmount(text); err == nil && a.bytes || rateSyntax.MatchString(text) {
		return core.Limit{}, errors.New("is not a count; give strategy concurrency the number of requests in flight, such as 10")
	}
	n, err := parseCount(text)
	return core.Concurrency(n), err
}

func parseBandwidth(text string, _ limitContext) (core.Limit, error) {
	r, err := parseRate(orPerSecond(text))
	if err != nil {
		return core.Limit{}, err
	}
	// Under a top-level strategy, 100/1m is far more likely meant as requests.
	if !r.bytes && r.n.Sign() > 0 {
		return core.Limit{}, errors.New("has no unit of size; give strategy bandwidth one, as in 500B/s, 1MB/s or 1MiB/s")
	}
	n, window, err := r.whole()
	return core.Bandwidth(n, window), err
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
