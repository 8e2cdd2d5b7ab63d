package accesslog

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

// The extras that formats with fixed fields can give.
const (
	host         = "header:Host"
	referer      = "header:Referer"
	userAgent    = "header:User-Agent"
	forwardedFor = "header:X-Forwarded-For"
)

// formats are offered a line in this order. Each returns otherOutput for one
// that is not its own. It goes by how the line starts or ends, which a client
// cannot choose. The common format comes last, as it allows any prefix.
var formats = []struct {
	name string
	read func(*parser, []byte) Flaw
}{
	{"JSON", readJSON},
	{"Gin", readGin},
	{"Envoy", readEnvoy},
	{"Chi", readChi},
	{"AWS ALB", readALB},
	{"key=value", readPairs},
	{"HAProxy", readHAProxy},
	{"Traefik", readTraefik},
	{"common/combined", readCommon},
	{"W3C", readW3C},
}

// A parser reads the lines of one log. A format cuts a line into its parts, and gives each part to
// a setter. Most setters return a flaw, and a format returns the first, with cmp.Or.
type parser struct {
	config Config
	// recorded says of each extra whether a line has had a place for it.
	recorded []bool
	clock    clock
	fields   *fields
	w3c      w3c
	envelope envelope

	// These are about the last line.
	request
	origin origin
	inner  []byte // without its wrappers; nil if no part of it may be shown
}

func newParser(config Config) *parser {
	config.Zone = cmp.Or(config.Zone, time.UTC)
	fields := newFields(config)
	return &parser{
		config:   config,
		recorded: make([]bool, len(config.Extras)),
		fields:   fields,
		envelope: envelope{fields: fields},
		request:  request{extras: make([][]byte, len(config.Extras))},
	}
}

// parse reads a line's request or returns its flaw. It may change the line.
func (p *parser) parse(line []byte) Flaw {
	line, flaw := p.envelope.unwrap(line)
	p.origin, p.inner = origin{wrapping: p.envelope.wrapping}, line
	if flaw != "" {
		return flaw
	}
	clear(p.extras)
	p.request = request{extras: p.extras}
	for i := range formats {
		if flaw = formats[i].read(p, line); flaw != otherOutput {
			p.origin.format = formats[i].name
			break
		}
	}
	return flaw
}

// setTime reads a line's own time, or takes a wrapper's if text is empty.
func (p *parser) setTime(text []byte) Flaw {
	v := &p.envelope
	switch {
	case len(text) > 0:
	case len(v.logTime) > 0:
		text = v.logTime
	case len(v.zonedTime) > 0:
		text = v.zonedTime
	case len(v.yearlessTime) > 0:
		text, p.origin.noYear = withYear(v.yearlessTime, p.config.Now), true
	default:
		return noTime
	}
	t, ok := p.clock.parse(text)
	if !ok {
		return badTime
	}
	if p.time = t.micros; t.zoned {
		return ""
	}
	if offset, ok := v.offsetOf(t.micros); ok {
		p.time -= offset
	} else {
		p.time, p.origin.noZone = inZone(t.micros, p.config.Zone), true
	}
	return ""
}

// maxDuration is how far a request is moved back from its end. An open socket would otherwise be too far out of order.
const maxDuration = 4 * time.Minute

// setEnd reads when a request ended and how long it took, and sets the time to its start, which is
// when a limiter sees it. A number with no unit has the given one.
func (p *parser) setEnd(end, took []byte, unit string) Flaw {
	if flaw := p.setTime(end); flaw != "" || len(took) == 0 {
		return flaw
	}
	d, err := time.ParseDuration(string(took))
	if err != nil {
		d, _ = time.ParseDuration(string(took) + unit) // what cannot be read is no time at all
	}
	// A duration that is finer than the log's times would put requests out of order.
	switch {
	case p.time%1e6 == 0:
		d = d.Truncate(time.Second)
	case p.time%1e3 == 0:
		d = d.Truncate(time.Millisecond)
	}
	p.time -= min(max(d, 0), maxDuration).Microseconds()
	return ""
}

// setHeader takes a value that may have escapes, if it is wanted.
func (p *parser) setHeader(extra string, value []byte) {
	if i := slices.Index(p.config.Extras, extra); i >= 0 {
		p.setExtra(i, unescape(value))
	}
}

func (p *parser) setExtra(i int, value []byte) {
	if p.recorded[i] = true; !absent(value) {
		p.extras[i] = bytes.TrimSpace(value)
	}
}
