package keypart

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
)

// A ShownAs changes what people see of a part and what they call it. The key
// itself keeps the part's own name, so its digest stays the same.

var shownSyntax = regexp.MustCompile(`^\pL[\pL\pN_.-]{0,63}$`)

// show gives the name to the parts of k, which is compiled.
func (r *Reader[R]) show(k *Key[R], name string) {
	if !shownSyntax.MatchString(name) {
		r.err = fmt.Errorf(`%q cannot name a part; use a word of up to 64 letters, digits, hyphens and underscores, such as "org"`, name)
	}
	for _, part := range k.leaves() {
		switch {
		case part.Kind == Global:
			r.err = fmt.Errorf("a global key has no value to show as %q", name)
		case part.Name == name:
		case isPublic(name):
			r.err = fmt.Errorf("%q is the name of another kind of key; show %s under a name of its own", name, part.Name)
		case isPublic(part.Name) && part.Name != User:
			r.err = fmt.Errorf("%s is always shown under that name; leave it out of what is shown as %q", part.Name, name)
		}
		if part.Kind == Part {
			part.shownAs = name
		}
	}
}

// checkShown checks that each name stands for one counter, and each counter has one name.
func (r *Reader[R]) checkShown() {
	parts := r.key.leaves()
	for _, part := range parts {
		if part.shownAs == "" {
			continue
		}
		for _, other := range parts {
			switch same := other.countedAs == part.countedAs; {
			case same && other.shownAs == "":
				other.shownAs = part.shownAs
			case same && other.shownAs != part.shownAs:
				r.err = fmt.Errorf("%s is shown as both %q and %q; choose one", part.Name, part.shownAs, other.shownAs)
			case !same && (other.shownAs == part.shownAs || other.Name == part.shownAs):
				r.err = fmt.Errorf("%q would stand for both %s and %s, which count apart; show each under a name of its own", part.shownAs, other.Name, part.Name)
			}
		}
		if r.shown == nil {
			r.shown = map[string]string{}
		}
		r.shown[part.countedAs] = part.shownAs
	}
}

// Names returns what people call the parts, each once.
func (r *Reader[R]) Names() (names []string) {
	for _, part := range r.key.leaves() {
		if name := cmp.Or(part.shownAs, part.Name); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Label is [Label] for a key that r has read, and shows the parts that r may show. A nil r shows no
// more than Label does.
func (r *Reader[R]) Label(key []byte) string {
	if r == nil {
		return Label(key)
	}
	return label(key, r.shown)
}

// Values returns the parts of key that [Reader.Label] shows, by name and uncut.
func (r *Reader[R]) Values(key []byte) map[string]string {
	values := map[string]string{}
	for name, value := range split(key) {
		switch as, ok := r.shown[name]; {
		case ok:
			values[as] = string(value)
		case name == IP:
			values[name] = show(name, value)
		case isPublic(name):
			values[name] = string(value)
		}
	}
	return values
}
