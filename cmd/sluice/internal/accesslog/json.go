package accesslog

import (
	"slices"

	"github.com/valyala/fastjson"
)

// readJSON takes an object that was read when the line was searched for wrappers.
func (p *parser) readJSON(line []byte) Flaw {
	if line[0] != '{' {
		return otherOutput
	}
	return p.setFromFields()
}

// readJSON finds the values in a line that starts with a brace, and reports whether it is valid.
func (f *fields) readJSON(line []byte) bool {
	var err error
	if f.object, err = f.json.ParseBytes(line); err != nil {
		return false
	}
	clear(f.found)
	f.texts = f.texts[:0]
	f.walk(f.object.GetObject(), &f.tree)
	if len(line) > bufferSize { // or each log would keep the memory of its longest line
		f.json = fastjson.Parser{}
	}
	return true
}

func (f *fields) walk(object *fastjson.Object, tree *fieldTree) {
	object.Visit(func(name []byte, value *fastjson.Value) {
		t := tree.find(name)
		if t == nil {
			return
		}
		if t.gives != nil {
			f.offer(t, f.textOf(t, value))
		}
		if t.inner != nil && value.Type() == fastjson.TypeObject {
			f.walk(value.GetObject(), t)
		}
	})
}

// textOf returns a string, a number as it is written, or the first of a list,
// which is what a header key reads. The lines of the forwarding header are one list.
func (f *fields) textOf(t *fieldTree, value *fastjson.Value) []byte {
	switch value.Type() {
	case fastjson.TypeString:
		return value.GetStringBytes()
	case fastjson.TypeNumber:
		start := len(f.texts)
		f.texts = value.MarshalTo(f.texts)
		return f.texts[start:]
	case fastjson.TypeArray:
		lines := value.GetArray()
		if len(lines) < 2 || !slices.ContainsFunc(t.gives, func(c *choice) bool { return c.place == f.forwarding }) {
			return value.GetStringBytes("0")
		}
		start := len(f.texts)
		for _, line := range lines {
			f.texts = append(append(f.texts, line.GetStringBytes()...), ',')
		}
		return f.texts[start : len(f.texts)-1]
	}
	return nil
}
