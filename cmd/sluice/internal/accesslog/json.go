package accesslog

import (
	"bytes"
	"slices"

	"github.com/valyala/fastjson"
)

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

// readEcho finds the values in a line of Echo's Logger that is not valid JSON.
// Some versions do not escape a quote or a backslash in what the client sends.
func (f *fields) readEcho(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte(`{"time":"`))
	clear(f.found)
	names := [...]string{"time", "id", "remote_ip", "host", "method", "uri", "user_agent", "status", "error"}
	for i := 0; ok && i+1 < len(names); i++ {
		var value []byte
		value, rest, ok = bytes.Cut(rest, []byte(`,"`+names[i+1]+`":`))
		if t := f.tree.find([]byte(names[i])); t != nil {
			f.offer(t, bytes.TrimSuffix(bytes.TrimPrefix(value, []byte(`"`)), []byte(`"`)))
		}
	}
	return ok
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
