package pattern

import (
	"net/url"
	"slices"
	"strings"
)

// A tree holds patterns by their segments, so that a look-up visits only the patterns that agree with
// the path so far, however many others there are.
type tree struct {
	segment segment // This segment leads to the node.

	literals map[string]*tree
	longest  int // This is the length of the longest literal.
	params   affixes[*tree]
	byText   map[string]*tree // This indexes params while the tree is built.

	ends  []*entry
	rests affixes[*entry] // These patterns end here in a wildcard.
}

// An entry is a pattern, and the index of the scope that has it.
type entry struct {
	*Pattern
	scope  int
	events []string // These narrow the scope, unless there are none.
}

func (t *tree) add(e *entry) {
	for _, seg := range e.segments {
		t = t.child(seg)
	}
	if e.rest {
		t.rests.add(e.prefix, "", e)
	} else {
		t.ends = append(t.ends, e)
	}
}

func (t *tree) child(seg segment) *tree {
	children, text := &t.literals, seg.text
	if seg.param {
		children = &t.byText
	}
	if seg.param && seg.re == nil {
		text = "" // A parameter's name makes no difference.
	}
	if child := (*children)[text]; child != nil {
		return child
	}
	child := &tree{segment: seg}
	if *children == nil {
		*children = map[string]*tree{}
	}
	(*children)[text] = child
	if seg.param {
		t.params.add(seg.prefix, seg.suffix, child)
	} else {
		t.longest = max(t.longest, len(text))
	}
	return child
}

// A pathMode says how to take the segments of a path.
type pathMode uint8

const (
	asIs    pathMode = iota
	escaped          // Each segment must be decoded.
	ofRoute          // The segments are those of a router's pattern.
)

// find appends the entries that match the path. It goes down one
// segment at a time, so it reads each segment at most once.
func (t *tree) find(found []*entry, path string, how pathMode) []*entry {
	path = strings.TrimPrefix(path, "/")
	more := path != ""
	var rooms [2][4]*tree
	level, next := append(rooms[0][:0], t), rooms[1][:0]
	for len(level) > 0 {
		goesOn := false
		for _, t := range level {
			if !t.rests.isEmpty() {
				found = t.rests.find(found, path)
			}
			if !more {
				found = append(found, t.ends...)
			}
			goesOn = goesOn || t.literals != nil || t.byText != nil
		}
		if path == "" || !goesOn {
			break
		}
		text, slash := path, strings.IndexByte(path, '/')
		path, more = "", slash >= 0
		if more {
			text, path = text[:slash], text[slash+1:]
		}
		if how == escaped {
			text, _ = url.PathUnescape(text) // net/url has checked the escapes.
		}
		for _, t := range level {
			next = t.step(next, text, how)
		}
		level, next = next, level[:0]
	}
	return found
}

// step appends the children that a segment leads to.
func (t *tree) step(next []*tree, text string, how pathMode) []*tree {
	if len(text) <= t.longest {
		if child := t.literals[text]; child != nil {
			next = append(next, child)
		}
	}
	if t.params.isEmpty() {
		return next
	}
	start := len(next)
	next = t.params.find(next, text)
	kept := slices.DeleteFunc(next[start:], func(child *tree) bool { return !child.segment.match(text, how) })
	return next[:start+len(kept)]
}

// match reports whether s matches text, which has been decoded if necessary.
func (s *segment) match(text string, how pathMode) bool {
	switch {
	case !s.param:
		return text == s.text
	case how == ofRoute && (strings.HasSuffix(text, "...}") || strings.HasPrefix(text, "*")):
		return false // A wildcard serves more than this pattern's paths.
	}
	return s.re == nil || s.re.MatchString(text) || how == ofRoute && text == s.text
}

// affixes holds values by the start and the end that a text must have. A look-up
// takes a step for each distinct pair of lengths.
type affixes[T any] struct {
	always  []T // These values require neither a start nor an end.
	lengths [][2]int
	values  map[[2]string][]T
}

func (a *affixes[T]) add(prefix, suffix string, value T) {
	if prefix+suffix == "" {
		a.always = append(a.always, value)
		return
	}
	if lengths := [2]int{len(prefix), len(suffix)}; !slices.Contains(a.lengths, lengths) {
		a.lengths = append(a.lengths, lengths)
	}
	if a.values == nil {
		a.values = map[[2]string][]T{}
	}
	key := [2]string{prefix, suffix}
	a.values[key] = append(a.values[key], value)
}

func (a *affixes[T]) isEmpty() bool { return a.always == nil && a.lengths == nil }

// find appends the values whose start and end text has.
func (a *affixes[T]) find(found []T, text string) []T {
	found = append(found, a.always...)
	for _, n := range a.lengths {
		if n[0]+n[1] <= len(text) {
			found = append(found, a.values[[2]string{text[:n[0]], text[len(text)-n[1]:]}]...)
		}
	}
	return found
}
