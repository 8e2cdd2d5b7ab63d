package accesslog

import "github.com/valyala/fastjson"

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
	f.numbers = f.numbers[:0]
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
			f.offer(t, f.textOf(value))
		}
		if t.inner != nil && value.Type() == fastjson.TypeObject {
			f.walk(value.GetObject(), t)
		}
	})
}

// textOf returns a string, a number as it is written, or the first of a list,
// which is what a header key reads.
func (f *fields) textOf(value *fastjson.Value) []byte {
	switch value.Type() {
	case fastjson.TypeString:
		return value.GetStringBytes()
	case fastjson.TypeNumber:
		start := len(f.numbers)
		f.numbers = value.MarshalTo(f.numbers)
		return f.numbers[start:]
	case fastjson.TypeArray:
		return value.GetStringBytes("0")
	}
	return nil
}
