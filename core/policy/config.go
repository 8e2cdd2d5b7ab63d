package policy

import (
	"maps"
	"net/http"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/quantity"
)

// Config supplies what a policy file cannot say. The zero Config counts in memory, and suits a file
// that names no function.
type Config struct {
	// Limiter configures the limiter, and its Logger gets the rules in force and failed reloads. The
	// file's allow and deny lists add to Limiter's. Any other setting that both give must be the same
	// in both.
	Limiter core.Config

	// Costs has the functions that a rule's "cost" can name.
	Costs map[string]func(*core.Request) int64
	// Conditions has the functions that a rule's "when" can name.
	Conditions map[string]func(*core.Request) bool
	// Keys has the keys that a rule's "key" can name as "func:NAME", usually
	// from [core.KeyFunc] or an adapter's Key.
	Keys map[string]core.Key
	// Limits has the functions that a rule's "limit_for" can name.
	Limits map[string]func(*core.Request) core.Limit
	// Priorities has the functions that a rule's "priority" can name.
	Priorities map[string]func(*core.Request) int
	// Refusals has the functions that a rule's "on_refuse" can name.
	Refusals map[string]func(http.ResponseWriter, *http.Request, core.Pass)
}

// clone returns a copy of c whose maps the caller cannot change.
func (c Config) clone() Config {
	c.Costs = maps.Clone(c.Costs)
	c.Conditions = maps.Clone(c.Conditions)
	c.Keys = maps.Clone(c.Keys)
	c.Limits = maps.Clone(c.Limits)
	c.Priorities = maps.Clone(c.Priorities)
	c.Refusals = maps.Clone(c.Refusals)
	return c
}

// A supply is one of Config's maps.
type supply[T any] struct {
	field, source string // These are the map's names in the file and in Config.
	named         map[string]T
	standIn       T
}

// find returns the function that n names, and notes that the rule uses it.
func (s supply[T]) find(r *ruleReader, n *yaml.Node, name string) T {
	if use := (Function{s.field, name}); !slices.Contains(r.functions, use) {
		r.functions = append(r.functions, use)
	}
	f, supplied := s.named[name]
	switch v := reflect.ValueOf(f); {
	case supplied && v.Kind() == reflect.Func && v.IsNil():
		r.errorf(n, "%s: %s is nil in the program's policy.Config.%s; give it a function", s.field, quote(name), s.source)
	case supplied:
		return f
	case name == "": // The missing name has been reported already.
	case quantity.IsNumber(name):
		r.errorf(n, "%s: %s is a number; name a function in the program's policy.Config.%s", s.field, quote(name), s.source)
	case !r.standIns:
		fix := "add it there"
		if len(s.named) > 0 {
			fix = suggest(name, slices.Sorted(maps.Keys(s.named)))
		}
		r.errorf(n, "%s: %s is not in the program's policy.Config.%s; %s", s.field, quote(name), s.source, fix)
	}
	return s.standIn
}

// read returns the function that m names in the supply's field, or nil if m lacks the field.
func (s supply[T]) read(r *ruleReader, m mapping) (f T) {
	if n := m[s.field]; n != nil {
		f = s.find(r, n, value(r.reader, m, s.field, parseText))
	}
	return f
}

func (r *ruleReader) readFunctions(m mapping, rule *core.Rule) {
	c := r.config
	rule.Cost = supply[func(*core.Request) int64]{"cost", "Costs", c.Costs,
		func(*core.Request) int64 { return 1 }}.read(r, m)
	rule.When = supply[func(*core.Request) bool]{"when", "Conditions", c.Conditions,
		func(*core.Request) bool { return true }}.read(r, m)
	rule.LimitFor = supply[func(*core.Request) core.Limit]{"limit_for", "Limits", c.Limits, nil}.read(r, m)
	rule.OnRefuse = supply[func(http.ResponseWriter, *http.Request, core.Pass)]{"on_refuse", "Refusals", c.Refusals, nil}.read(r, m)
}

func (r *ruleReader) namedKey(n *yaml.Node, name string) core.Key {
	missing := core.KeyFunc(func(*core.Request) string { return "" })
	return supply[core.Key]{"key", "Keys", r.config.Keys, missing}.find(r, n, name)
}
