package policy

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
)

// checkRules has the core check the rules, on a gate that is then dropped.
func (d *draft) checkRules() {
	check := func(readers []*ruleReader) {
		rules := make([]core.Rule, len(readers))
		for i, r := range readers {
			rules[i] = r.rule
		}
		limiter, _ := core.New(core.Config{}) // The zero Config is valid.
		_, err := limiter.Gate(rules...)
		d.report(err, readers)
	}
	check(d.rules)
	if d.count > 0 {
		// The core compares names only when everything else is valid.
		check(slices.DeleteFunc(slices.Clone(d.rules), func(r *ruleReader) bool { return r.faulty }))
	}
}

// report notes the core's validation errors for rules, at their lines and in the file's words.
func (d *draft) report(err error, rules []*ruleReader) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			d.report(err, rules)
		}
	} else if e, ok := errors.AsType[*core.RuleError](err); ok {
		rules[e.Index].report(e)
	} else if err != nil {
		d.errorAt(1, "%v", err)
	}
}

func (r *ruleReader) report(e *core.RuleError) {
	r.faulty = true
	field := fieldName(e.Field)
	n := cmp.Or(r.m[field], r.node)
	text := field + ": " + inFileWords(e.Err)
	if e.InPlans {
		n = r.plans[e.Plan]
		text = "plan " + quote(e.Plan) + ": " + inFileWords(e.Err)
	} else if other := r.m[fieldName(e.Conflict)]; other != nil {
		// If a limit and a field cannot go together, the error points to the field.
		n = other
		text = inFileWords(e.Err)
	}
	r.errorf(n, "%s%s", r.label, printable(text))
}

// inFileWords returns err's text, with the fields that it names as the file spells them.
func inFileWords(err error) string {
	if e, ok := errors.AsType[*limits.Error](err); ok {
		return e.Spelled(fieldName)
	}
	return err.Error()
}

// nodeOf returns the value in m of the field that err names, or else whole.
func nodeOf(err error, m mapping, whole *yaml.Node) *yaml.Node {
	if e, ok := errors.AsType[*limits.Error](err); ok {
		return cmp.Or(m[fieldName(string(e.Field()))], whole)
	}
	return whole
}

// fieldName returns the file's name for a Go field, such as ban_max for BanMax.
func fieldName(goName string) string {
	var b strings.Builder
	for i, c := range goName {
		if i > 0 && unicode.IsUpper(c) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(c))
	}
	return b.String()
}
