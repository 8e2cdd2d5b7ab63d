package respond

import (
	"net/http"
	"strings"
)

// An Item is one member of an RFC 9651 list with its parameters, such as `"api";r=5`.
type Item string

// Items returns the members of the list in a field's lines.
func Items(lines []string) (items []Item) {
	for _, rest := range lines {
		for rest != "" {
			var member string
			member, rest = cutUnquoted(rest, ',')
			if member != "" {
				items = append(items, Item(member))
			}
		}
	}
	return items
}

// Parameter returns the text of the named parameter, or "". Of two with one name, the last counts.
func (it Item) Parameter(name string) (value string) {
	_, rest := cutUnquoted(string(it), ';')
	for rest != "" {
		var parameter string
		parameter, rest = cutUnquoted(rest, ';')
		if key, text, _ := strings.Cut(parameter, "="); key == name {
			value = text
		}
	}
	return value
}

// id returns the item's name as clients compare it, which is without letter case.
func (it Item) id() string {
	name, _ := cutUnquoted(string(it), ';')
	return strings.ToLower(name)
}

// cutUnquoted cuts s at the first separator outside a quoted string, and trims the part before it.
func cutUnquoted(s string, separator byte) (before, after string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == separator && !quoted:
			return strings.TrimSpace(s[:i]), s[i+1:]
		}
	}
	return strings.TrimSpace(s), ""
}

// A list is a field's items, with one item for each name.
type list struct {
	items  []Item
	places map[string]int // This has the index of each item, by its id.
}

func newList(lines []string) list {
	l := list{places: map[string]int{}}
	for _, item := range Items(lines) {
		l.put(item.id(), item)
	}
	return l
}

// put adds the item, or replaces the item that has the same id.
func (l *list) put(id string, item Item) {
	if i, ok := l.places[id]; ok {
		l.items[i] = item
		return
	}
	l.places[id] = len(l.items)
	l.items = append(l.items, item)
}

// set writes the list on one header line, since many clients read only the first line.
func (l *list) set(h http.Header, name string) {
	if len(l.items) == 0 {
		return
	}
	texts := make([]string, len(l.items))
	for i, item := range l.items {
		texts[i] = string(item)
	}
	h[name] = []string{strings.Join(texts, ", ")}
}
