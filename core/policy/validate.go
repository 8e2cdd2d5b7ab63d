package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core"
)

// checkRules has the core check the rules, on a gate that is then dropped.
func (d *draft) checkRules() {
	check := func(readers []*ruleReader) {
		rules := make([]core.Rule, len(readers))
		for i, r := range readers {
			rules[i] = r.rule
		}
		limiter, _ := core.New(core.Config{}) // the zero Config is valid
		_, err := limiter.Gate(rules...)
		d.report(err, readers)
	}
	if check(d.rules); d.count > 0 {
		// The core compares names only when all else is right.
		check(slices.DeleteFunc(slices.Clone(d.rules), func(r *ruleReader) bool { return r.faulty }))
	}
}

// report notes the core's mistakes in rules, at their lines and in the file's words.
func (d *draft) report(err error, rules []*ruleReader) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			d.report(err, rules)
		}
	} else if mistake, ok := errors.AsType[*core.RuleError](err); ok {
		rules[mistake.Index].report(mistake)
	} else if err != nil {
		d.errorAt(1, "%v", err)
	}
}

var (
	// goName matches a field's name as Go spells it, and any quoted text, which
	// is the user's and stays as it is.
	goName    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:[A-Z][a-z]+)+\b`)
	wordStart = regexp.MustCompile(`\B[A-Z]`)
)

// fieldName returns BanMax as ban_max.
func fieldName(name string) string { return strings.ToLower(wordStart.ReplaceAllString(name, "_$0")) }

func (r *ruleReader) report(mistake *core.RuleError) {
	r.faulty = true
	field := fieldName(mistake.Field)
	n := r.m[field]
	if plan, ok := strings.CutPrefix(mistake.Field, "Plans["); ok {
		plan, _ = strconv.Unquote(strings.TrimSuffix(plan, "]"))
		field, n = "plan "+quote(plan), r.plans[plan]
	}
	named := false
	text := goName.ReplaceAllStringFunc(mistake.Err.Error(), func(word string) string {
		name := fieldName(word)
		if mistake.Field == "Name" || !slices.Contains(ruleFields, name) {
			return clip(word)
		}
		// Of a limit and a field that cannot go together, the field is to be mended.
		if field == "limit" && !named && r.m[name] != nil {
			n, named = r.m[name], true
		}
		return name
	})
	if n == nil {
		n = r.node
	}
	if !named {
		text = fmt.Sprintf("%s: %s", field, text)
	}
	r.errorf(n, "%s%s", r.label, printable(text))
}
