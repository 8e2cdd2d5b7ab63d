package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// maxMistakes is how many mistakes an error lists.
const maxMistakes = 100

// A reader turns YAML nodes into values. It notes each mistake and goes on, so
// that one error has them all.
type reader struct {
	path     string
	config   *Config
	standIns bool // replace the functions that config lacks

	subject  string // what is being read, such as `rule "api": `
	mistakes []mistake
	count    int // of mistakes, listed or not
}

type mistake struct {
	line int
	text string
}

func (r *reader) errorf(n *yaml.Node, format string, args ...any) { r.errorAt(n.Line, format, args...) }

func (r *reader) errorAt(line int, format string, args ...any) {
	if r.count++; r.count <= maxMistakes {
		r.mistakes = append(r.mistakes, mistake{line, r.subject + fmt.Sprintf(format, args...)})
	}
}

// err returns the mistakes in the order of the file, one a line, or nil.
func (r *reader) err() error {
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, m := range slices.Compact(r.mistakes) {
		errs = append(errs, fmt.Errorf("%s:%d: %s", r.path, m.line, m.text))
	}
	if r.count > maxMistakes {
		errs = append(errs, fmt.Errorf("%s: there are more mistakes; mend these %d first", r.path, maxMistakes))
	}
	return errors.Join(errs...)
}

// full reports whether there are more mistakes than an error lists.
func (r *reader) full() bool { return r.count > maxMistakes }

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// A pair is an entry of a YAML map.
type pair struct {
	name       string // as spell gives it
	key, value *yaml.Node
}

// pairs returns the entries of n, with those that "<<" merges in and n does not
// override. Names that spell makes equal are the same.
func (r *reader) pairs(n *yaml.Node, spell func(string) string) []pair {
	var own, merged []pair
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content) && !r.full(); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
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
			lines[name], own = key.Line, append(own, pair{name, key, value})
		}
	}
	for _, p := range merged {
		if lines[p.name] == 0 {
			lines[p.name], own = p.key.Line, append(own, p)
		}
	}
	return own
}

// A mapping has the values of a YAML map's fields, by their clean names.
type mapping map[string]*yaml.Node

// fields returns the fields among pairs. It reports those that are not known,
// except names that start with "x-", which are there to hold anchors.
func (r *reader) fields(pairs []pair, known []string) mapping {
	m := mapping{}
	for _, p := range pairs {
		if i := slices.IndexFunc(known, func(name string) bool { return fold(name) == p.name }); i >= 0 {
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

// scalar returns n as parse reads it. It goes by the text and not by YAML's
// types, so quotes change nothing and 010 is ten.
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

// value returns a field as parse reads it, or zero if it is absent or wrong.
func value[T any](r *reader, m mapping, field string, parse func(string) (T, error)) (v T) {
	if n := m[field]; n != nil {
		v, _ = scalar(r, field, n, parse)
	}
	return v
}

// list returns the entries of a field that parse can read.
func list[T any](r *reader, m mapping, field string, parse func(string) (T, error)) (values []T) {
	for _, n := range items(m[field]) {
		if v, ok := scalar(r, field, n, parse); ok {
			values = append(values, v)
		}
	}
	return values
}

// A parser's error goes on from the text that it could not read.

func parseText(text string) (string, error) { return text, nil }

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
		folded := fold(text)
		for name, choice := range choices {
			if fold(name) == folded {
				return choice, nil
			}
		}
		return v, fmt.Errorf("is unknown; %s", suggest(text, slices.Sorted(maps.Keys(choices))))
	}
}

// fold returns what the spellings of a name have in common: warm_up, Warm-Up
// and WarmUp are one field.
func fold(name string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' || unicode.IsSpace(c) {
			return -1
		}
		return unicode.ToLower(c)
	}, name)
}

// nearest returns the name that text is a likely slip for, or "".
func nearest(text string, names []string) (best string) {
	text = fold(clip(text))
	least := 2 + len(text)/4
	for _, name := range names {
		distance := levenshtein.ComputeDistance(text, fold(name))
		if len(text) > 3 && strings.HasPrefix(fold(name), text) {
			distance = 1
		}
		if distance < least || distance == least && best == "" && distance < len(text)-1 {
			best, least = name, distance
		}
	}
	return best
}

// suggest returns the mend for text, which is not one of names.
func suggest(text string, names []string) string {
	if name := nearest(text, names); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	return "use " + series(names, "or")
}

// usualNames has the fields that other limiters' names for them stand for.
var usualNames = map[string]string{
	"rate": "limit", "max": "limit", "requests": "limit", "path": "routes", "paths": "routes", "by": "key",
	"algorithm": "strategy", "exclude": "except", "timezone": "zone", "dryrun": "shadow", "condition": "when",
	"allowlist": "allow", "whitelist": "allow", "denylist": "deny", "blacklist": "deny", "blocklist": "deny",
}

// suggestField is suggest for a field, which may also be in the wrong place.
func suggestField(text string, known []string) string {
	name := fold(text)
	is := func(field string) bool { return fold(field) == name }
	switch {
	case slices.Contains(known, usualNames[name]):
		return fmt.Sprintf("did you mean %q?", usualNames[name])
	case slices.Contains(known, "limit") && (name == "window" || name == "period" || name == "per"):
		return `write it in the limit, as in "limit: 100/1m"`
	case slices.ContainsFunc(ruleFields, is):
		return "it is a field of a rule, so check its indentation"
	case slices.ContainsFunc(topFields, is):
		return "it belongs at the top level, so check its indentation"
	}
	return suggest(text, known)
}

// series returns "a, b and c", with the given last word.
func series(words []string, last string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + last + " " + words[len(words)-1]
}

// clip shortens a text from the file for a message.
func clip(text string) string {
	const most = 160
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

func quote(text string) string { return strconv.Quote(clip(text)) }

// printable returns text with escapes in place of what a terminal would act on.
func printable(text string) string {
	var b strings.Builder
	for _, c := range text {
		if unicode.IsGraphic(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return b.String()
}
