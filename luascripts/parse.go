package luascripts

import (
	"regexp"
	"slices"
	"strings"
)

// A program is the declarations of some files. Those are embedded, so
// a breach of the package's rules is a bug, and causes a panic.
type program struct {
	constants map[string]string
	functions map[string]*function
	aliases   map[string]string // other names of functions
}

func newProgram() *program {
	return &program{map[string]string{}, map[string]*function{}, map[string]string{}}
}

// A function is one that gets inlined.
type function struct {
	params   []string
	locals   []string
	assigned []string // the names that its body assigns to
	body     []string // without comments or indentation
}

var (
	constantLine = regexp.MustCompile(`^local ([A-Z_, ]+) = (.+)$`)
	functionLine = regexp.MustCompile(`^function (\w+\.\w+)\((.*)\)$`)
	aliasLine    = regexp.MustCompile(`^(\w+\.\w+) = (\w+\.\w+)$`)
	localLine    = regexp.MustCompile(`^(?:local|for) (\w+(?:, \w+)*)`)
	assignLine   = regexp.MustCompile(`^([\w., ]+) = `)
	loopLine     = regexp.MustCompile(`^(for|while|repeat)\b`)
)

// declare takes in a file's constants and functions, and returns its other lines.
func (p *program) declare(text string) (rest []string) {
	var lines []string
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "--")
		if line = strings.TrimRight(line, " \r\n"); line != "" {
			lines = append(lines, line)
		}
	}
	for i := 0; i < len(lines); i++ {
		if m := constantLine.FindStringSubmatch(lines[i]); m != nil {
			values := split(m[2])
			for n, name := range split(m[1]) {
				define(p.constants, name, values[n])
			}
		} else if m := functionLine.FindStringSubmatch(lines[i]); m != nil {
			end := i + slices.Index(lines[i:], "end")
			define(p.functions, m[1], parseFunction(split(m[2]), lines[i+1:end]))
			i = end
		} else if m := aliasLine.FindStringSubmatch(lines[i]); m != nil {
			define(p.aliases, m[1], m[2])
		} else {
			rest = append(rest, strings.TrimSpace(lines[i]))
		}
	}
	return rest
}

func define[T any](names map[string]T, name string, value T) {
	if _, ok := names[name]; ok {
		panic("luascripts: " + name + " is declared twice")
	}
	names[name] = value
}

func parseFunction(params, lines []string) *function {
	f := &function{params: params}
	loopIndent := 0 // of the outermost loop that is open, or 0
	for _, indented := range lines {
		line := strings.TrimSpace(indented)
		indent := len(indented) - len(line)
		if indent <= loopIndent {
			loopIndent = 0
		}
		if loopIndent == 0 && loopLine.MatchString(line) {
			loopIndent = indent
		}
		if strings.Contains(line, " return") || loopIndent > 0 && isReturn(line) {
			panic("luascripts: a return must start its line, outside any loop: " + line)
		}
		if m := localLine.FindStringSubmatch(line); m != nil {
			f.locals = append(f.locals, split(m[1])...)
		} else if m := assignLine.FindStringSubmatch(line); m != nil {
			f.assigned = append(f.assigned, split(m[1])...)
		}
		f.body = append(f.body, line)
	}
	return f
}

func isReturn(line string) bool { return line == "return" || strings.HasPrefix(line, "return ") }

// split returns the items of a list, leaving alone the commas in brackets and strings.
func split(list string) (items []string) {
	depth, start, quoted := 0, 0, false
	for i, c := range list + "," {
		switch {
		case c == '\'':
			quoted = !quoted
		case quoted:
		case c == '(' || c == '{':
			depth++
		case c == ')' || c == '}':
			if depth--; depth < 0 {
				panic("luascripts: a call must have its line to itself: " + list)
			}
		case c == ',' && depth == 0 && list != "":
			items, start = append(items, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return items
}

// mapNames replaces each name in a line, with its fields as in a.b, by what f returns for it.
func mapNames(line string, f func(name string) string) string {
	var b strings.Builder
	for line != "" {
		n := nameLength(line)
		switch {
		case line[0] == '\'':
			n = strings.IndexByte(line[1:], '\'') + 2
			b.WriteString(line[:n])
		case n == 0:
			n = 1
			b.WriteByte(line[0])
		default:
			b.WriteString(f(line[:n]))
		}
		line = line[n:]
	}
	return b.String()
}

// nameLength returns the length of the name or the number that starts s.
func nameLength(s string) int {
	for i, c := range s {
		if c != '_' && c != '.' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') {
			return i
		}
	}
	return len(s)
}
