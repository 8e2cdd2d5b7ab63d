package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/pattern"
	"github.com/sluice/sluice/core/internal/quantity"
)

var ruleFields = slices.Concat([]string{"name"}, limitFields, []string{
	"plans", "limit_for", "key", "cost", "settle", "routes", "except", "events", "when", "wait", "timeout",
	"priority", "fair_by", "refund", "reset_on", "ban", "ban_max", "shadow", "local", "ignore_allow", "on_store_error",
	"advance", "warn_at", "status", "message", "on_refuse", "header",
})

var failureModes = map[string]core.FailureMode{
	"local": core.FailLocal, "open": core.FailOpen, "closed": core.FailClosed,
}

// A ruleReader reads one rule, and keeps what a core.Rule does not show.
type ruleReader struct {
	*reader
	rule core.Rule

	label  string     // label starts each of the rule's error messages.
	node   *yaml.Node // node is the whole rule.
	m      mapping
	plans  map[string]*yaml.Node
	faulty bool // A placeholder stands in for something invalid in the file.

	costed              bool
	keyNodes            int
	keyWords, fairWords string
	priorities          map[string]int // The keys are plans.
	refund, resetOn     statuses
	functions           []Function
}

// rule reads the rule at index i.
func (r *reader) rule(i int, n *yaml.Node, inherited *limits.Strategy) *ruleReader {
	rr := &ruleReader{reader: r, node: n, label: fmt.Sprintf("rule %d: ", i+1), keyWords: plainKeys["ip"].words}
	before := r.count
	defer func() {
		r.subject = ""
		rr.faulty = r.count > before
	}()

	rr.rule = core.Rule{Name: rr.label, Limit: core.Unlimited()}
	r.subject = rr.label
	if n.Kind != yaml.MappingNode {
		r.errorf(n, `it has no fields; write a rule such as "- {name: api, limit: 100/1m}"`)
		return rr
	}
	// The name is read first, so that every other error can include it.
	for _, p := range new(reader).pairs(n, limits.Fold) {
		if name := strings.TrimSpace(p.value.Value); p.name == "name" && name != "" && !isNull(p.value) {
			rr.rule.Name = name
			rr.label = "rule " + quote(name) + ": "
		}
	}
	r.subject = rr.label
	rr.m = r.fields(r.pairs(n, limits.Fold), ruleFields)
	if rr.m["name"] == nil {
		r.errorf(n, `it has no name; add one for its counter, such as "name: api"`)
	}
	value(r, rr.m, "name", parseText)
	rr.readFields()
	rr.readLimits(r.strategy(rr.m, inherited))
	if rr.m["key"] == nil && rr.rule.Limit.Strategy() == limits.Adaptive.Name {
		rr.keyWords = everyone
	}
	return rr
}

func (r *ruleReader) readFields() {
	m := r.m
	rule := &r.rule
	if m["key"] != nil {
		k := r.key(m["key"])
		rule.Key = k.Key
		r.keyWords = k.words
	}
	if m["fair_by"] != nil {
		r.readFairBy(m["fair_by"])
	}
	if m["priority"] != nil {
		r.readPriority(m["priority"])
	}
	r.readFunctions(m, rule)
	rule.Settle = value(r.reader, m, "settle", parseBool)
	r.costed = m["cost"] != nil || rule.Settle

	for _, field := range []string{"routes", "events"} {
		if m[field] != nil && len(items(m[field])) == 0 {
			r.errorf(m[field], "%s is empty; list some, or remove it to apply the rule everywhere", field)
		}
	}
	rule.Routes = list(r.reader, m, "routes", parsePattern)
	rule.Except = list(r.reader, m, "except", parsePattern)
	rule.Events = list(r.reader, m, "events", parseText)

	rule.Wait = value(r.reader, m, "wait", quantity.ParseDuration)
	rule.Timeout = value(r.reader, m, "timeout", quantity.ParseDuration)
	r.refund = list(r.reader, m, "refund", parseStatuses)
	r.resetOn = list(r.reader, m, "reset_on", parseStatuses)
	rule.Refund = r.refund.matcher()
	rule.ResetOn = r.resetOn.matcher()
	before := r.count
	rule.Ban = value(r.reader, m, "ban", quantity.ParseDuration)
	if banMax := value(r.reader, m, "ban_max", quantity.ParseDuration); r.count == before {
		rule.BanMax = banMax
	}

	rule.Advance = value(r.reader, m, "advance", quantity.ParseDuration)
	rule.WarnAt = list(r.reader, m, "warn_at", parseShare)
	rule.Shadow = value(r.reader, m, "shadow", parseBool)
	rule.Local = value(r.reader, m, "local", parseBool)
	rule.IgnoreAllow = value(r.reader, m, "ignore_allow", parseBool)
	rule.OnStoreError = value(r.reader, m, "on_store_error", parseFailureMode)
	rule.Status = value(r.reader, m, "status", between(400, 599))
	rule.Message = value(r.reader, m, "message", parseText)
	rule.Header = value(r.reader, m, "header", parseText)
}

func (r *ruleReader) readFairBy(n *yaml.Node) {
	subject := r.subject
	r.subject += "fair_by: "
	k := r.key(n)
	r.rule.FairBy = k.Key
	r.fairWords = k.words
	r.subject = subject
}

// readPriority reads a map from plan to number, or the name of a function.
func (r *ruleReader) readPriority(n *yaml.Node) {
	if _, err := strconv.Atoi(strings.TrimSpace(n.Value)); err == nil {
		r.errorf(n, `priority: one number would put no request before another; give each plan one, as in "priority: {pro: 1}"`)
		return
	}
	if n.Kind != yaml.MappingNode {
		r.rule.Priority = supply[func(*core.Request) int]{"priority", "Priorities", r.config.Priorities,
			func(*core.Request) int { return 0 }}.read(r, r.m)
		return
	}
	byPlan := map[string]int{}
	for _, p := range r.pairs(n, strings.TrimSpace) {
		byPlan[p.name], _ = scalar(r.reader, "priority: plan "+quote(p.name), p.value, parsePriority)
	}
	if len(byPlan) == 0 {
		r.errorf(n, `priority is empty; give some plan a number, as in "priority: {pro: 1}", or remove it`)
	}
	r.priorities = byPlan
	r.rule.Priority = func(req *core.Request) int { return byPlan[req.Plan] }
}

func parsePriority(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("is not a priority; write a small whole number, such as 10 or -1")
	}
	return int(n), nil
}

func (r *ruleReader) readLimits(s *limits.Strategy) {
	r.rule.Limit = r.limit(r.node, r.m, s, "rule")
	plans := r.m["plans"]
	if plans == nil || isNull(plans) {
		return
	}
	if plans.Kind != yaml.MappingNode {
		r.errorf(plans, `plans: this is not a map; give each plan a line such as "pro: 1000/1m"`)
		return
	}
	r.rule.Plans = map[string]core.Limit{}
	r.plans = map[string]*yaml.Node{}
	for _, p := range r.pairs(plans, strings.TrimSpace) {
		r.subject = r.label + "plan " + quote(p.name) + ": "
		m := mapping{"limit": p.value}
		if p.value.Kind == yaml.MappingNode {
			m = r.fields(r.pairs(p.value, limits.Fold), limitFields)
		}
		limit := r.limit(p.key, m, r.strategy(m, s), "plan")
		r.rule.Plans[p.name] = limit
		r.plans[p.name] = p.key
		r.checkUninherited(p.key, m, limit)
	}
}

// checkUninherited reports a plan that omits its rule's zone, start day or upload. Unlike a burst,
// these fields say what is counted, so their defaults are seldom meant.
func (r *ruleReader) checkUninherited(n *yaml.Node, m mapping, plan core.Limit) {
	switch own := r.rule.Limit; {
	case plan.Strategy() != own.Strategy() || plan.Count() == 0:
	case m["zone"] == nil && plan.Zone() != own.Zone():
		r.errorf(n, `it would count in UTC, as a plan does not inherit zone; give it "zone: %s", or "zone: UTC"`, own.Zone())
	case m["start_day"] == nil && plan.Period() == core.Month && own.StartsOn() > 1:
		r.errorf(n, `it would start on the 1st, as a plan does not inherit start_day; give it "start_day: %d", or "start_day: 1"`, own.StartsOn())
	case m["upload"] == nil && own.IsUpload():
		r.errorf(n, `it would pace downloads, as a plan does not inherit upload; give it "upload: true", or "upload: false"`)
	}
}

func parsePattern(text string) (string, error) {
	if strings.Contains(text, ", ") || strings.Contains(text, ",/") {
		return "", errors.New("looks like several patterns; put them in a list, as in [/a, /b]")
	}
	if _, err := pattern.Parse(text); err != nil {
		return "", fmt.Errorf("is not a pattern: %s", clip(err.Error()))
	}
	return text, nil
}

var shareSyntax = regexp.MustCompile(`^(\d*\.?\d+) ?(%?)$`)

// parseShare reads a fraction or a percentage.
func parseShare(text string) (float64, error) {
	if m := shareSyntax.FindStringSubmatch(text); m != nil {
		if m[2] != "" {
			m[1] += "e-2" // Dividing would round twice, and 57% would not be 0.57.
		}
		if share, err := strconv.ParseFloat(m[1], 64); err == nil && share > 0 && share <= 1 {
			return share, nil
		}
	}
	return 0, errors.New("is not a share of the limit; write one above 0 and up to 100%, such as 80% or 0.8")
}

// parseFailureMode reads a failure mode, which may also be spelled as in Go.
func parseFailureMode(text string) (core.FailureMode, error) {
	return oneOf(failureModes)(strings.TrimPrefix(limits.Fold(text), "fail"))
}
