package accesslog

import (
	"bytes"
	"strings"

	"github.com/valyala/fastjson"
)

// A fieldTree leads from names, in any letter case, to the values that they give.
type fieldTree struct {
	inner [][]branch // by the length of their names, which rules out most at once
	gives []*choice
}

type branch struct {
	ends uint16
	name []byte
	tree *fieldTree
}

// endsOf returns a name's first and last letter in one case. They rule out nearly all others of its length.
func endsOf(name []byte) uint16 {
	if len(name) == 0 {
		return 0
	}
	return uint16(name[0])<<8 | uint16(name[len(name)-1]) | 0x2020
}

// A choice is a field for a value. Of those that a line has, the lowest rank wins.
type choice struct {
	place, rank   int
	name, dialect string
}

func (t *fieldTree) find(name []byte) *fieldTree {
	if len(name) < len(t.inner) {
		ends, branches := endsOf(name), t.inner[len(name)]
		for i := range branches {
			if b := &branches[i]; b.ends == ends && (bytes.Equal(name, b.name) || bytes.EqualFold(name, b.name)) {
				return b.tree
			}
		}
	}
	return nil
}

func (t *fieldTree) link(name string, inner *fieldTree) {
	for len(t.inner) <= len(name) {
		t.inner = append(t.inner, nil)
	}
	t.inner[len(name)] = append(t.inner[len(name)], branch{endsOf([]byte(name)), []byte(name), inner})
}

// add lets each dot in the choice's name lead into an object, or be part of a name.
func (t *fieldTree) add(c *choice) {
	path, outer := strings.Split(c.name, "."), []*fieldTree{t}
	for i, name := range path {
		inner := outer[i].find([]byte(name))
		if inner == nil {
			inner = new(fieldTree)
			for j, tree := range outer {
				tree.link(strings.Join(path[j:i+1], "."), inner)
			}
		}
		outer = append(outer, inner)
	}
	last := outer[len(path)]
	last.gives = append(last.gives, c)
}

// fields finds the values in a line whose fields have names: JSON, key=value or W3C.
type fields struct {
	tree fieldTree
	// Of each extra, named says whether a field was named for it, and inHeaders
	// whether a list of all headers would have it.
	named, inHeaders []bool
	// unseen has the named fields that no line has had, by their places.
	unseen map[int]string
	// pathFirst says that a field was named for the path, so it wins over a request line.
	pathFirst bool
	// forwarding is the place of the header that proxies add to, or -1.
	forwarding int

	found  []found
	json   fastjson.Parser
	object *fastjson.Value
	texts  []byte // of the numbers and joined lists that are found
}

type found struct {
	text    []byte
	choice  *choice
	present bool
}

func newFields(config Config) *fields {
	f := &fields{found: make([]found, firstExtra+len(config.Extras)), unseen: map[int]string{}, pathFirst: config.Fields["path"] != "", forwarding: -1}
	rank := 0
	add := func(place int, dialect string, names ...string) {
		for _, name := range names {
			f.tree.add(&choice{place, rank, name, dialect})
			rank++
		}
	}
	addNamed := func(place int, what string) bool {
		name, named := config.Fields[what]
		if named {
			f.unseen[place] = name
			add(place, "", name)
		}
		return named
	}
	for place := range firstExtra {
		if place >= len(BasicFields) || !addNamed(place, BasicFields[place]) {
			for i := range dialects {
				add(place, dialects[i].name, strings.Fields(dialects[i].fields[place])...)
			}
		}
	}
	for i, extra := range config.Extras {
		if extra == config.Forwarding {
			f.forwarding = firstExtra + i
		}
		named := addNamed(firstExtra+i, extra)
		if !named {
			add(firstExtra+i, "", usualExtra(extra)...)
		}
		f.named, f.inHeaders = append(f.named, named), append(f.inHeaders, !named && inCaddysHeaders(extra))
	}
	f.tree.link("attributes", &f.tree) // where OpenTelemetry's records have their fields
	return f
}

// offer takes the text of the field that t stands for.
func (f *fields) offer(t *fieldTree, text []byte) {
	for _, c := range t.gives {
		if c.place >= firstExtra && string(text) == "REDACTED" { // Traefik's word for a hidden header
			continue
		}
		best := &f.found[c.place]
		if best.present = true; !absent(text) && (best.choice == nil || c.rank < best.choice.rank) {
			best.text, best.choice = text, c
		}
	}
}

func (f *fields) has(place int) bool { return f.found[place].present }

func (f *fields) text(place int) []byte { return bytes.TrimSpace(f.found[place].text) }
