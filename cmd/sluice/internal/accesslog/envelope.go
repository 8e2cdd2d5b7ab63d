package accesslog

import (
	"bytes"
	"time"
)

const (
	// maxWrappers is how deep they may nest.
	maxWrappers = 6
	maxService  = 64
)

// A wrapping says what a line was inside.
type wrapping struct {
	service string
	// wrappers has a digit in base 16 for each, the innermost last: its place in the table, plus 1.
	wrappers uint32
}

// An envelope is what a line's wrappers say, and the parts of lines that they have split.
type envelope struct {
	// The times, as text: a collector's, that of Go's log package, and old syslog's.
	zonedTime, logTime, yearlessTime []byte
	clock                            clock
	wrapping
	lastService string  // It is kept so that a name is not allocated for each line.
	fields      *fields // It reads the wrappers that are JSON.

	parts         [2][]byte // of standard output and error
	whole         []byte
	flaw          Flaw // of the line that join has returned
	keepsNewlines bool
}

// unwrap returns the line without its wrappers and colours. If that starts
// with a brace, v.fields has read it.
func (v *envelope) unwrap(line []byte) ([]byte, Flaw) {
	v.zonedTime, v.logTime, v.yearlessTime = v.zonedTime[:0], v.logTime[:0], v.yearlessTime[:0]
	v.wrapping, v.flaw = wrapping{}, ""
	for depth := 0; ; depth++ {
		// Files that have been joined have a byte order mark in the middle, and so may syslog's messages.
		padded := trimBlanks(bytes.TrimPrefix(trimBlanks(withoutColour(line)), []byte("\ufeff")))
		line = bytes.TrimSpace(padded)
		switch {
		case v.flaw != "":
			return nil, v.flaw
		case len(line) == 0:
			return nil, nothing
		case string(line) == "{" || string(line) == "[" || hasPrefix(line, "[{"):
			return nil, notJSONLines
		case line[0] == '{' && !v.fields.readJSON(bytes.TrimSuffix(line, []byte(","))) && !v.fields.readEcho(line): // some formats end in a comma
			return nil, badJSON
		case depth == maxWrappers:
			return line, ""
		}
		inner, ok := v.unwrapOne(padded) // a part may end in a space
		if !ok {
			return line, ""
		}
		line = inner
	}
}

func (v *envelope) unwrapOne(line []byte) ([]byte, bool) {
	for i := range wrappers {
		if inner, ok := wrappers[i].remove(v, line); ok {
			if wrappers[i].name != "" {
				v.wrappers = v.wrappers*16 + uint32(i) + 1
			}
			return inner, true
		}
	}
	return nil, false
}

func (v *envelope) setService(name []byte) {
	if name = name[:min(len(name), maxService)]; absent(name) {
		return
	}
	if string(name) != v.lastService {
		v.lastService = string(name)
	}
	v.service = v.lastService
}

// setTime keeps a copy of a collector's time, because the next wrapper may overwrite the text.
func (v *envelope) setTime(text []byte) { v.zonedTime = append(v.zonedTime[:0], text...) }

// join returns a copy of text after the stream's earlier parts, or nothing if more is to come.
func (v *envelope) join(stream, text []byte, more bool) []byte {
	part := &v.parts[0]
	if string(stream) == "stderr" {
		part = &v.parts[1]
	}
	if len(*part) <= maxLine {
		*part = append(*part, text...)
	}
	if more {
		return nil
	}
	if len(*part) > maxLine {
		v.flaw = tooLong
	}
	v.whole, *part = *part, v.whole[:0]
	return v.whole
}

// unfinished reports whether a line still lacks its last part.
func (v *envelope) unfinished() bool { return len(v.parts[0])+len(v.parts[1]) > 0 }

// offsetOf returns the offset of the zone in which a clock shows wall at about
// the collector's time, if there is such a zone.
func (v *envelope) offsetOf(wall int64) (micros int64, ok bool) {
	if len(v.zonedTime) == 0 {
		return 0, false
	}
	collected, ok := v.clock.parse(v.zonedTime)
	ahead := time.Duration(wall-collected.micros) * time.Microsecond
	offset := ahead.Round(15 * time.Minute)
	return offset.Microseconds(), ok && collected.zoned && offset.Abs() <= 14*time.Hour && (ahead-offset).Abs() <= 5*time.Minute
}
