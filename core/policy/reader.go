package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quantity"
)

// maxProblems is how many problems an error lists.
const maxProblems = 100

// A reader turns YAML nodes into values. It notes each problem and goes on, so that one error lists
// them all.
type reader struct {
	path     string
	config   *Config
	standIns bool // Stand-ins replace the functions that config lacks.

	// subject names what is being read, such as `rule "api": `.
	subject  string
	problems []finding
	count    int // count includes the problems that are not listed.
}

// A finding is a problem, and the line that has the problem.
type finding struct {
	line int
	text string
}

func (r *reader) errorf(n *yaml.Node, format string, args ...any) { r.errorAt(n.Line, format, args...) }

func (r *reader) errorAt(line int, format string, args ...any) {
	r.count++
	if r.count <= maxProblems {
		r.problems = append(r.problems, finding{line, r.subject + fmt.Sprintf(format, args...)})
	}
}

// err returns the problems in the order of the file, one to a line, or nil.
func (r *reader) err() error {
	slices.SortStableFunc(r.problems, func(a, b finding) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, m := range slices.Compact(r.problems) {
		errs = append(errs, fmt.Errorf("%s:%d: %s", r.path, m.line, m.text))
	}
	if r.count > maxProblems {
		errs = append(errs, fmt.Errorf("%s: there are more mistakes; mend these %d first", r.path, maxProblems))
	}
	return errors.Join(errs...)
}

// full reports whether there are more problems than an error lists.
func (r *reader) full() bool { return r.count > maxProblems }

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// A pair is an entry of a YAML map.
type pair struct {
	name       string // name is the key as spell gives it.
	key, value *yaml.Node
}

// pairs returns the entries of n, including the entries that "<<" merges in and n does not override.
// Two names are the same if spell makes them equal.
func (r *reader) pairs(n *yaml.Node, spell func(string) string) []pair {
	var own, merged []pair
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content) && !r.full(); i += 2 {
		key := resolve(n.Content[i])
		value := resolve(n.Content[i+1])
		for ; i+3 < len(n.Content) && continuesNumber(value, n.Content[i+2], n.Content[i+3]); i += 2 {
			whole := *value
			whole.Value += "," + n.Content[i+2].Value
			value = &whole
		}
		name := spell(key.Value)
		switch {
		case key.Kind != yaml.ScalarNode:
			r.errorf(key, "a list or a map cannot be a name; quote text that has { } or [ ]")
		case key.Value == "<<" && key.Style == 0:
			for _, source := range items(value) {
				if source.Kind != yaml.MappingNode {
					r.errorf(key, `"<<" merges maps; give it an alias of one, as in "<<: *defaults"`)
					continue
				}
				merged = append(merged, r.pairs(source, spell)...)
			}
		case lines[name] != 0:
			r.errorf(key, `%s is on line %d already; remove one, or start a new rule with "- "`, quote(key.Value), lines[name])
		default:
			lines[name] = key.Line
			own = append(own, pair{name, key, value})
		}
	}
	for _, p := range merged {
		if lines[p.name] == 0 {
			lines[p.name] = p.key.Line
			own = append(own, p)
		}
	}
	return own
}

// continuesNumber reports whether the entry after value is the rest of value's number. To YAML,
// {limit: 10,000/day} has a limit of 10, and a field 000/day with no value.
func continuesNumber(value, nextKey, nextValue *yaml.Node) bool {
	return len(value.Value) < quantity.MaxLength && nextKey.Line == value.Line && nextKey.Column == value.Column+len(value.Value)+1 &&
		isNull(nextValue) && startsWithDigit(value.Value) && startsWithDigit(nextKey.Value)
}

func startsWithDigit(text string) bool { return text != "" && '0' <= text[0] && text[0] <= '9' }

// A mapping has the values of a YAML map's fields, by their clean names.
type mapping map[string]*yaml.Node

// fields returns the known fields among pairs. It reports an error for any other name, except names
// that start with "x-", which exist to hold anchors.
func (r *reader) fields(pairs []pair, known []string) mapping {
	m := mapping{}
	for _, p := range pairs {
		if i := slices.IndexFunc(known, func(name string) bool { return limits.Fold(name) == p.name }); i >= 0 {
			m[known[i]] = p.value
		} else if !strings.HasPrefix(strings.ToLower(p.key.Value), "x-") && !r.full() {
			r.errorf(p.key, "unknown field %s; %s", quote(p.key.Value), suggestField(p.key.Value, known))
		}
	}
	return m
}

// items returns the entries of a list. Any other value is a list of one.
func items(n *yaml.Node) []*yaml.Node {
	switch {
	case n == nil || isNull(n):
		return nil
	case n.Kind != yaml.SequenceNode:
		return []*yaml.Node{n}
	}
	list := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		list[i] = resolve(item)
	}
	return list
}

// scalar returns n as parse reads it. It goes by the text and not by YAML's types, so quotes change
// nothing and 010 is ten.
func scalar[T any](r *reader, field string, n *yaml.Node, parse func(string) (T, error)) (v T, ok bool) {
	text := strings.TrimSpace(n.Value)
	switch {
	case r.full():
	case n.Kind == yaml.SequenceNode:
		r.errorf(n, "%s: this is a list; give one value", field)
	case n.Kind == yaml.MappingNode:
		r.errorf(n, `%s: this is a map; give one value, in quotes if it has ": " or braces`, field)
	case isNull(n) || text == "":
		r.errorf(n, "%s has no value; give one, or remove it", field)
	default:
		parsed, err := parse(text)
		if err == nil {
			return parsed, true
		}
		r.errorf(n, "%s: %s %v", field, quote(text), err)
	}
	return v, false
}

// value returns a field as parse reads it, or zero if the field is absent or invalid.
func value[T any](r *reader, m mapping, field string, parse func(string) (T, error)) (v T) {
	if n := m[field]; n != nil {
		v, _ = scalar(r, field, n, parse)
	}
	return v
}

// list returns the entries of a field that parse can read.
func list[T any](r *reader, m mapping, field string, parse func(string) (T, error)) (values []T) {
	// "say, typing" would be one event that never comes. A pattern's braces may hold a comma.
	if n := m[field]; n != nil && n.Kind == yaml.ScalarNode && n.Style == 0 && strings.Contains(n.Value, ",") && !strings.Contains(n.Value, "{") {
		r.errorf(n, "%s: %s looks like several values; put them in a list, as in [a, b]", field, quote(n.Value))
		return nil
	}
	for _, n := range items(m[field]) {
		if v, ok := scalar(r, field, n, parse); ok {
			values = append(values, v)
		}
	}
	return values
}

// parseText accepts any text. The other parsers' errors are written to follow the text that they could
// not read.

func parseText(text string) (string, error) { return text, nil }

// between returns a parser of whole numbers from least to most.
func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := quantity.ParseCount(text)
		if err == nil && (n < int64(least) || n > int64(most)) {
			err = fmt.Errorf("is out of range; write a number from %d to %d", least, most)
		}
		return int(n), err
	}
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("is neither true nor false; write one of those")
}

// oneOf returns a parser of the names of choices.
func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (v T, _ error) {
		folded := limits.Fold(text)
		for name, choice := range choices {
			if limits.Fold(name) == folded {
				return choice, nil
			}
		}
		return v, fmt.Errorf("is unknown; %s", suggest(text, slices.Sorted(maps.Keys(choices))))
	}
}
