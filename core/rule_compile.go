package core

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/pattern"
	"github.com/sluice/sluice/core/internal/quota"
)

const (
	maxNameLength = 128
	maxThresholds = 8
)

var headerSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// isSet reports whether k is other than the zero Key.
func (k Key) isSet() bool { return k.key.Kind != keypart.ByIP || k.key.Name != "" }

// clone returns a copy of r that shares nothing that can change.
func (r Rule) clone() Rule {
	r.Plans, r.WarnAt = maps.Clone(r.Plans), slices.Clone(r.WarnAt)
	r.Routes, r.Except, r.Events = slices.Clone(r.Routes), slices.Clone(r.Except), slices.Clone(r.Events)
	return r
}

// compileRule returns the rule, which has yet to be prepared, or its validation errors.
func compileRule(index int, source Rule) (*rule, []error) {
	r := &rule{Rule: source.clone()}
	if r.Limit.terms.Strategy == limits.Adaptive && !r.Key.isSet() {
		r.Key = Global()
	}
	var errs []error
	report := func(field string, err error) {
		if err != nil {
			errs = append(errs, &RuleError{Rule: r.Name, Index: index, Field: field, Err: err})
		}
	}
	checkLimit := func(l Limit, e RuleError) {
		e.Rule, e.Index = r.Name, index
		e.Conflict, e.Err = r.checkLimit(l.terms)
		if e.Err != nil {
			errs = append(errs, &e)
		}
	}
	report("Name", checkName(r.Name))
	checkLimit(r.Limit, RuleError{Field: "Limit"})
	for _, plan := range slices.Sorted(maps.Keys(r.Plans)) {
		checkLimit(r.Plans[plan], RuleError{Field: fmt.Sprintf("Plans[%q]", plan), InPlans: true, Plan: plan})
	}
	var err error
	r.key, err = keypart.Compile(r.Key.key)
	report("Key", err)
	if r.FairBy.isSet() {
		r.fairBy, err = keypart.Compile(r.FairBy.key)
		report("FairBy", err)
	}
	r.scope = pattern.Scope{Routes: parsePatterns("Routes", r.Routes, report), Except: parsePatterns("Except", r.Except, report), Events: r.Events}
	r.checkFields(report)
	if errs != nil {
		return nil, errs
	}
	return r, nil
}

func checkName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New(`it is empty; give the rule a name for its counter, such as "api"`)
	case len(name) > maxNameLength:
		return fmt.Errorf("it has %d bytes; shorten it to %d", len(name), maxNameLength)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("it has a character that cannot be printed; remove that")
	}
	return nil
}

// checkLimit returns what is wrong with a limit. If the limit cannot go with another field of the
// rule, conflict names the field.
func (r *Rule) checkLimit(t limits.Terms) (conflict string, _ error) {
	if err := t.Check(); err != nil {
		return "", err
	}
	s := t.Strategy
	if s == limits.Adaptive && !r.Key.isSet() {
		return "", limits.Errorf("strategy adaptive would find a limit for each IP; make it the rule's own %s, or set %s",
			limits.Field("Limit"), limits.Field("Key"))
	}
	if err := r.checkAdvance(t); err != nil {
		return "Advance", err
	}
	if s.Counts != limits.Slots && s.Counts != limits.Bytes {
		return "", nil
	}
	for _, field := range []struct {
		name limits.Field
		set  bool
	}{
		{"Cost", r.Cost != nil}, {"Settle", r.Settle}, {"Refund", r.Refund != nil}, {"ResetOn", r.ResetOn != nil},
		{"Ban", r.Ban != 0}, {"WarnAt", len(r.WarnAt) > 0}, {"Wait", r.Wait != 0 && s.Counts == limits.Bytes},
	} {
		if field.set {
			return string(field.name), limits.Errorf("strategy %s cannot have %s; move that to a rule that counts requests", s.Name, field.name)
		}
	}
	return "", nil
}

// checkAdvance returns why the limit's quota cannot be prefetched, if the rule has Advance.
func (r *Rule) checkAdvance(t limits.Terms) error {
	const advance = limits.Field("Advance")
	switch s := t.Strategy; {
	case r.Advance == 0 || s == limits.Unlimited:
	case !s.Draws:
		return limits.Errorf("strategy %s cannot have %s; use a window or a token bucket", s.Name, advance)
	case t.Has(limits.WarmUp):
		return limits.Errorf("a bucket with %s cannot have %s; remove one", limits.Field("WarmUp"), advance)
	case s == limits.TokenBucket && (r.Refund != nil || r.Settle):
		return limits.Errorf("a token bucket with %s could pass its limit by %s or %s; use a window",
			advance, limits.Field("Refund"), limits.Field("Settle"))
	}
	return nil
}

func (r *Rule) checkFields(report func(field string, err error)) {
	for _, span := range []struct {
		field string
		d     time.Duration
	}{{"Wait", r.Wait}, {"Timeout", r.Timeout}, {"Ban", r.Ban}, {"BanMax", r.BanMax}, {"Advance", r.Advance}} {
		if err := limits.CheckSpan(span.d); span.d != 0 && err != nil {
			report(span.field, fmt.Errorf("it %w", err))
		}
	}
	if r.BanMax > 0 && (r.Ban == 0 || r.BanMax < r.Ban) {
		report("BanMax", limits.Errorf("it is %v; set %s, the first ban, to that or less", r.BanMax, limits.Field("Ban")))
	}
	for _, field := range []struct {
		name limits.Field
		set  bool
		why  string
	}{
		{"Wait", r.Wait != 0, "would be overtaken"}, {"WarnAt", len(r.WarnAt) > 0, "needs the exact usage"},
		{"ResetOn", r.ResetOn != nil, "would leave other replicas their draws"}, {"Local", r.Local, "has no store to draw from"},
	} {
		if field.set && r.Advance != 0 {
			report("Advance", limits.Errorf("it cannot go with %s, which %s; remove one", field.name, field.why))
		}
	}
	queues := func(l Limit) bool { return quota.Queues(l.terms, r.Wait) }
	if r.LimitFor == nil && !queues(r.Limit) && !slices.ContainsFunc(slices.Collect(maps.Values(r.Plans)), queues) {
		noQueue := limits.Errorf("no request waits for a slot; use strategy adaptive, or concurrency with %s", limits.Field("Queue"))
		if r.Priority != nil {
			report("Priority", noQueue)
		}
		if r.FairBy.isSet() {
			report("FairBy", noQueue)
		}
	}
	if slices.Contains(r.Events, "") {
		report("Events", errors.New("a name is empty; remove it"))
	}
	report("WarnAt", checkThresholds(r.WarnAt))
	if r.OnStoreError > FailClosed {
		report("OnStoreError", errors.New("it is unknown; use core.FailLocal, core.FailOpen or core.FailClosed"))
	}
	if r.Status != 0 && (r.Status < http.StatusBadRequest || r.Status > 599) {
		report("Status", limits.Errorf("it is %d; use one from 400 to 599, or %s for any other answer", r.Status, limits.Field("OnRefuse")))
	}
	if r.Header != "" && !headerSyntax.MatchString(r.Header) {
		report("Header", fmt.Errorf(`%q cannot start a header's name; use letters, digits and hyphens, as in "X-Tokens"`, r.Header))
	}
}

func checkThresholds(shares []float64) error {
	if len(shares) > maxThresholds {
		return fmt.Errorf("it has %d shares; keep %d at most", len(shares), maxThresholds)
	}
	for i, share := range shares {
		if !(share > 0 && share <= 1) {
			return fmt.Errorf("%v is not a share of the limit; give one above 0 and up to 1, such as 0.8 for 80%%", share)
		}
		if slices.Contains(shares[:i], share) {
			return fmt.Errorf("%v is given twice; remove one", share)
		}
	}
	return nil
}

func parsePatterns(field string, texts []string, report func(string, error)) (set pattern.List) {
	for _, text := range texts {
		p, err := pattern.Parse(text)
		if err != nil {
			report(field, fmt.Errorf("%q: %w", text, err))
		}
		set = append(set, p)
	}
	return set
}

// signature returns what rules that share a name must agree on.
func (r *Rule) signature() string {
	text := fmt.Sprintf("%s by %s", r.Limit, r.Key)
	for _, plan := range slices.Sorted(maps.Keys(r.Plans)) {
		text += fmt.Sprintf(", plan %q at %s", plan, r.Plans[plan])
	}
	if r.FairBy.isSet() {
		text += fmt.Sprintf(", fair by %s", r.FairBy)
	}
	if r.Shadow {
		text += ", in shadow"
	}
	if r.Local {
		text += ", local"
	}
	return text
}
