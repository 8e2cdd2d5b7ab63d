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

// An envelope is what a line's wrappers say, and the parts of lines that they have split.
type envelope struct {
	// The times, as text: a collector's, that of Go's log package, and old syslog's.
	zonedTime, logTime, yearlessTime []byte
	clock                            clock
	service                          string // the last that was named

	parts         [2][]byte // of standard output and error
	whole         []byte
	flaw          Flaw // of the line that join has returned
	keepsNewlines bool
}

// unwrap returns the line without its wrappers and colours. If that starts
// with a brace, p.fields has read it.
func (p *parser) unwrap(line []byte) ([]byte, Flaw) {
	v := &p.envelope
	v.zonedTime, v.logTime, v.yearlessTime, v.flaw = v.zonedTime[:0], v.logTime[:0], v.yearlessTime[:0], ""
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
		case line[0] == '{' && !p.fields.readJSON(bytes.TrimSuffix(line, []byte(","))) && !p.fields.readEcho(line): // some formats end in a comma
			return nil, badJSON
		case depth == maxWrappers:
			return line, ""
		}
		inner, ok := p.unwrapOne(padded) // a part may end in a space
		if !ok {
			return line, ""
		}
		line = inner
	}
}

func (p *parser) unwrapOne(line []byte) ([]byte, bool) {
	for i := range wrappers {
		if inner, ok := wrappers[i].remove(p, line); ok {
			if wrappers[i].name != "" {
				p.origin.wrappers = p.origin.wrappers*16 + uint32(i) + 1
			}
			return inner, true
		}
	}
	return nil, false
}

func (p *parser) setService(name []byte) {
	v := &p.envelope
	if name = name[:min(len(name), maxService)]; absent(name) {
		return
	}
	if string(name) != v.service {
		v.service = string(name)
	}
	p.origin.service = v.service
}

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
