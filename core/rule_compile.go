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

	"github.com/sluice/sluice/core/internal/header"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/pattern"
)

const maxNameLength = 128

var headerSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// A rule is a Rule that has been checked and made ready.
type rule struct {
	Rule
	*ledger

	key            keyReader
	routes, except pattern.Set
	headers        *header.Names // nil unless it has its own
	quotas         quotas
	scoped         bool // it has Events, Routes or Except
	needsUser      bool
	needsPlan      bool
}

// clone returns a copy of r that shares nothing that can change.
func (r Rule) clone() Rule {
	r.Plans = maps.Clone(r.Plans)
	r.Routes, r.Except, r.Events = slices.Clone(r.Routes), slices.Clone(r.Except), slices.Clone(r.Events)
	return r
}

// compileRule returns the rule, or its mistakes.
func compileRule(index int, source Rule) (*rule, []error) {
	r := &rule{Rule: source.clone()}
	var errs []error
	report := func(field string, err error) {
		if err != nil {
			errs = append(errs, &RuleError{Rule: r.Name, Index: index, Field: field, Err: err})
		}
	}
	report("Name", checkName(r.Name))
	report("Limit", r.checkLimit(r.Limit))
	for _, plan := range slices.Sorted(maps.Keys(r.Plans)) {
		report(fmt.Sprintf("Plans[%q]", plan), r.checkLimit(r.Plans[plan]))
	}
	var keys keyCompiler
	r.key = keys.compile(r.Key, false)
	report("Key", keys.err)
	r.routes = parsePatterns("Routes", r.Routes, report)
	r.except = parsePatterns("Except", r.Except, report)
	r.checkFields(report)
	if errs != nil {
		return nil, errs
	}

	if r.Header != "" {
		r.headers = header.WithPrefix(r.Header)
	}
	callbacks := r.LimitFor != nil || r.Cost != nil || r.When != nil || keys.funcs > 0
	r.needsPlan = callbacks || len(r.Plans) > 0
	r.needsUser = r.needsPlan || slices.Contains(keys.parts, keypart.User)
	r.scoped = len(r.Events)+len(r.Routes)+len(r.Except) > 0
	r.quotas.init(&r.Rule)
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

// checkLimit returns what is wrong with l, or with l in this rule.
func (r *Rule) checkLimit(l Limit) error {
	if err := l.check(); err != nil || l.form != &concurrency && l.form != &bandwidth {
		return err
	}
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"Cost", r.Cost != nil}, {"Settle", r.Settle}, {"Refund", r.Refund != nil}, {"ResetOn", r.ResetOn != nil},
		{"Ban", r.Ban != 0}, {"Wait", r.Wait != 0 && l.form == &bandwidth},
	} {
		if field.set {
			return fmt.Errorf("strategy %s cannot have %s; move that to a rule that counts requests", l.form.name, field.name)
		}
	}
	return nil
}

func (r *Rule) checkFields(report func(field string, err error)) {
	for _, span := range []struct {
		field string
		d     time.Duration
	}{{"Wait", r.Wait}, {"Timeout", r.Timeout}, {"Ban", r.Ban}, {"BanMax", r.BanMax}} {
		if err := checkSpan(span.d); span.d != 0 && err != nil {
			report(span.field, fmt.Errorf("it %w", err))
		}
	}
	if r.BanMax > 0 && (r.Ban == 0 || r.BanMax < r.Ban) {
		report("BanMax", fmt.Errorf("it is %v; set Ban, the first ban, to that or less", r.BanMax))
	}
	if slices.Contains(r.Events, "") {
		report("Events", errors.New("a name is empty; remove it"))
	}
	if r.OnStoreError > FailClosed {
		report("OnStoreError", errors.New("it is unknown; use core.FailLocal, core.FailOpen or core.FailClosed"))
	}
	if r.Status != 0 && (r.Status < http.StatusBadRequest || r.Status > 599) {
		report("Status", fmt.Errorf("it is %d; use one from 400 to 599, or OnRefuse for any other answer", r.Status))
	}
	if r.Header != "" && !headerSyntax.MatchString(r.Header) {
		report("Header", fmt.Errorf(`%q cannot start a header's name; use letters, digits and hyphens, as in "X-Tokens"`, r.Header))
	}
}

func parsePatterns(field string, texts []string, report func(string, error)) (set pattern.Set) {
	for _, text := range texts {
		p, err := pattern.Parse(text)
		if err != nil {
			report(field, fmt.Errorf("%q: %w", text, err))
		}
		set = append(set, p)
	}
	return set
}

// signature is what rules that share a name must agree on.
func (r *Rule) signature() string {
	text := fmt.Sprintf("%s by %s", r.Limit, r.Key)
	for _, plan := range slices.Sorted(maps.Keys(r.Plans)) {
		text += fmt.Sprintf(", plan %q at %s", plan, r.Plans[plan])
	}
	if r.Shadow {
		text += ", in shadow"
	}
	if r.Local {
		text += ", local"
	}
	return text
}

// reaches reports whether the rule's Events, Routes and Except take in req.
func (r *rule) reaches(req *Request) bool {
	if len(r.Events) > 0 && !slices.Contains(r.Events, req.Event) {
		return false
	}
	if req.HTTP == nil || req.HTTP.URL == nil {
		return r.routes == nil
	}
	return (r.routes == nil || r.routes.Includes(req.HTTP, req.Route)) &&
		(r.except == nil || !r.except.Exempts(req.HTTP))
}
