package accesslog

import (
	"bytes"

	"github.com/valyala/fastjson"
)

// wrappers are what collectors put around a program's line. Each returns what
// is inside, if the line is its own. The report mentions those that have a name.
var wrappers = []struct {
	name   string
	remove func(*envelope, []byte) (inner []byte, ok bool)
}{
	{"Docker JSON", unwrapDocker},
	{"journald JSON", unwrapJournal},
	{"Compose", unwrapCompose},
	{"kubectl", unwrapKubectl},
	{"CRI", unwrapCRI},
	{"syslog", unwrapSyslog},
	{"", unwrapTimestamp},
	{"", unwrapGoLog},
}

const (
	isoShape = "0000-00-00T00:00:00"
	// dockerPart is where Docker splits a line.
	dockerPart = 16 << 10
)

// unwrapDocker reads {"log":"…\n","stream":"stdout","time":"…"}.
func unwrapDocker(v *envelope, line []byte) ([]byte, bool) {
	if line[0] != '{' || !v.fields.has(logField) || !v.fields.has(streamField) || v.fields.has(ipField) {
		return nil, false
	}
	text := v.fields.found[logField].text
	// A part has no newline, but some collectors remove them all.
	ended := hasSuffix(text, "\n")
	v.keepsNewlines = v.keepsNewlines || ended
	v.setTime(v.fields.text(timeField))
	return v.join(v.fields.text(streamField), text, !ended && (v.keepsNewlines || len(text) >= dockerPart)), true
}

// unwrapJournal reads the output of journalctl -o json.
func unwrapJournal(v *envelope, line []byte) ([]byte, bool) {
	if line[0] != '{' || !v.fields.has(journalTimeField) {
		return nil, false
	}
	object := v.fields.object
	v.setTime(v.fields.text(journalTimeField))
	v.setService(object.GetStringBytes("SYSLOG_IDENTIFIER"))
	if message := object.Get("MESSAGE"); message != nil && message.Type() == fastjson.TypeNull {
		v.flaw = noMessage
		return nil, true
	}
	text := object.GetStringBytes("MESSAGE")
	for _, b := range object.GetArray("MESSAGE") { // as it is if it has colour
		if b.Type() == fastjson.TypeNumber {
			text = append(text, byte(b.GetInt()))
		}
	}
	return v.join(nil, text, string(object.GetStringBytes("CONTAINER_PARTIAL_MESSAGE")) == "true"), true
}

// unwrapCompose reads "web-1  | …".
func unwrapCompose(v *envelope, line []byte) ([]byte, bool) {
	if !isLetter(line[0]) && !isDigit(line[0]) {
		return nil, false
	}
	name, rest := cutField(line)
	if rest = trimBlanks(rest); !hasPrefix(rest, "|") {
		return nil, false
	}
	if service := bytes.TrimRight(name, "0123456789"); hasSuffix(service, "-") || hasSuffix(service, "_") {
		name = service[:len(service)-1] // replicas are one service
	}
	name, _, _ = bytes.Cut(name, []byte(".")) // as are Swarm's
	v.setService(name)
	return rest[1:], true
}

// unwrapKubectl reads "[pod/web-5d4f/app] …", from kubectl logs --prefix.
func unwrapKubectl(v *envelope, line []byte) ([]byte, bool) {
	// After the time of Go's log package, the brackets hold Chi's request ID.
	if !hasPrefix(line, "[pod/") || len(v.logTime) > 0 {
		return nil, false
	}
	name, rest, ok := bytes.Cut(line, []byte("]"))
	v.setService(name[bytes.LastIndexByte(name, '/')+1:])
	return rest, ok
}

// unwrapCRI reads "2026-03-02T09:00:00.1Z stdout F …", in which P for F marks a part.
func unwrapCRI(v *envelope, line []byte) ([]byte, bool) {
	if !startsLike(line, isoShape) {
		return nil, false
	}
	var f [3][]byte
	rest := cutFields(line, f[:])
	if stream, tag := string(f[1]), string(f[2]); stream != "stdout" && stream != "stderr" || tag != "F" && tag != "P" {
		return nil, false
	}
	v.setTime(f[0])
	return v.join(f[1], bytes.TrimRight(bytes.TrimPrefix(rest, []byte(" ")), "\r\n"), f[2][0] == 'P'), true
}

// unwrapTimestamp reads the time that docker logs -t and kubectl logs --timestamps put first.
func unwrapTimestamp(v *envelope, line []byte) ([]byte, bool) {
	if !startsLike(line, isoShape) {
		return nil, false
	}
	stamp, rest := cutField(line)
	v.setTime(stamp)
	return rest, len(rest) > 0
}

// unwrapGoLog reads what Go's log package puts first: "2026/03/02 09:00:00 main.go:12: …".
func unwrapGoLog(v *envelope, line []byte) ([]byte, bool) {
	const shape = "0000/00/00 00:00:00"
	if !startsLike(line, shape) {
		return nil, false
	}
	rest := bytes.TrimLeft(line[len(shape):], ".0123456789")
	v.logTime = append(v.logTime[:0], line[:len(line)-len(rest)]...)
	if file, after := cutField(rest); hasSuffix(file, ":") && bytes.Contains(file, []byte(".go:")) {
		rest = after
	}
	return rest, len(rest) > 0
}
