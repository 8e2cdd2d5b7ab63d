package luascripts

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// records is the line of the main program that declares the state and the limit.
const records = "local s, l = {}, {}"

// link returns the text of main, with no function, constant or field of s or l left in it.
func (p *program) link(main []string) string {
	var lines, fields []string
	for _, line := range main {
		if c, ok := p.parseCall(line); ok && c.returns {
			lines = append(lines, p.expand("local result = "+strings.TrimPrefix(line, "return "), 0)...)
			lines = append(lines, "return result")
		} else {
			lines = append(lines, p.expand(line, 0)...)
		}
	}
	text := mapNames(strings.Join(lines, "\n"), func(name string) string {
		if p.isFunction(name) {
			panic("luascripts: a call of " + name + " must have its line to itself")
		}
		if strings.HasPrefix(name, "s.") || strings.HasPrefix(name, "l.") {
			name = strings.Replace(name, ".", "_", 1)
			if !slices.Contains(fields, name) {
				fields = append(fields, name)
			}
		}
		return cmp.Or(p.constants[name], name)
	})
	return strings.Replace(text, records, "local "+strings.Join(fields, ", "), 1)
}

func (p *program) isFunction(name string) bool {
	return p.functions[name] != nil || p.aliases[name] != "" || strings.HasPrefix(name, "how.")
}

// A call is a line that calls one of the program's functions.
type call struct {
	name     string
	args     []string
	results  string // the variables that it assigns to, or ""
	declares bool   // those are new
	returns  bool
}

func (p *program) parseCall(line string) (c call, ok bool) {
	line, c.returns = strings.CutPrefix(line, "return ")
	line, c.declares = strings.CutPrefix(line, "local ")
	if results, rest, ok := strings.Cut(line, " = "); ok {
		c.results, line = results, rest
	}
	c.name, line, _ = strings.Cut(line, "(")
	if line, ok = strings.CutSuffix(line, ")"); !ok || !p.isFunction(c.name) {
		return c, false
	}
	c.args = split(line)
	return c, true
}

// expand returns the lines that stand for one, which lies within depth calls.
func (p *program) expand(line string, depth int) (lines []string) {
	c, ok := p.parseCall(line)
	if !ok {
		return assignSingly(line)
	}
	if c.declares {
		lines = append(lines, "local "+c.results)
		if mentions(c.args, split(c.results)...) {
			panic("luascripts: a result hides an argument: " + line)
		}
	}
	method, dispatches := strings.CutPrefix(c.name, "how.")
	if !dispatches {
		return append(lines, p.inline(cmp.Or(p.aliases[c.name], c.name), c, depth+1)...)
	}
	tests := map[string][]string{} // for each function, those for the strategies that have it
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(p.functions)), slices.Sorted(maps.Keys(p.aliases))) {
		if kind, ok := strings.CutSuffix(name, "."+method); ok && p.isFunction(kind+".turn") {
			name = cmp.Or(p.aliases[name], name)
			tests[name] = append(tests[name], "l.kind == '"+kind+"'")
		}
	}
	keyword := "if "
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		lines = append(lines, keyword+strings.Join(tests[name], " or ")+" then")
		lines = append(lines, p.inline(name, c, depth+1)...)
		keyword = "elseif "
	}
	return append(lines, "end")
}

// inline returns the body of a function for a call, as a loop that runs once, so that a return can be a break.
func (p *program) inline(name string, c call, depth int) []string {
	f, lines := p.functions[name], []string{"repeat"}
	// The depth keeps its variables apart from those of its callers.
	names, suffix := map[string]string{}, "_"+strconv.Itoa(depth)
	for _, local := range f.locals {
		names[local] = local + suffix
	}
	for i, param := range f.params {
		switch arg := c.args[i]; {
		case param == "_":
		case p.isFixed(arg) && !slices.Contains(f.assigned, param) && !slices.Contains(f.locals, param):
			names[param] = arg
		default:
			names[param] = param + suffix
			lines = append(lines, "local "+names[param]+" = "+arg)
		}
	}
	for i, line := range f.body {
		line = mapNames(line, func(name string) string {
			head, _, _ := strings.Cut(name, ".")
			if p.isFunction(name) || names[head] == "" {
				return name
			}
			return names[head] + name[len(head):]
		})
		if !isReturn(line) {
			lines = append(lines, p.expand(line, depth)...)
			continue
		}
		if values, ok := strings.CutPrefix(line, "return "); ok {
			lines = append(lines, p.expand(cmp.Or(c.results, "local _")+" = "+values, depth)...)
		}
		if i < len(f.body)-1 {
			lines = append(lines, "break")
		}
	}
	return append(lines, "until true")
}

// isFixed reports whether an argument is a function, or a plain name or number, which the callee cannot change.
func (p *program) isFixed(arg string) bool {
	return p.isFunction(arg) || nameLength(arg) == len(arg) && !strings.Contains(arg, ".")
}

// assignSingly turns a multiple assignment into single ones where that means the same. Lua
// would otherwise put each value in a temporary first.
func assignSingly(line string) (lines []string) {
	left, right, ok := strings.Cut(line, " = ")
	if !ok || strings.ContainsAny(strings.ReplaceAll(left, ", ", ""), " [{") {
		return []string{line}
	}
	names, values := split(left), split(right)
	if len(names) != len(values) {
		return []string{line}
	}
	for i, name := range names {
		if mentions(values[i+1:], name) {
			return []string{line}
		}
		lines = append(lines, name+" = "+values[i])
	}
	return lines
}

// mentions reports whether any of the expressions has one of the names.
func mentions(expressions []string, names ...string) (found bool) {
	mapNames(strings.Join(expressions, " "), func(name string) string {
		head, _, _ := strings.Cut(name, ".")
		found = found || slices.Contains(names, name) || slices.Contains(names, head)
		return name
	})
	return found
}
