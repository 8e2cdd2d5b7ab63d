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
	{"JSON", (*parser).readJSON},
	{"Gin", (*parser).readGin},
	{"Envoy", (*parser).readEnvoy},
	{"Chi", (*parser).readChi},
	{"AWS ALB", (*parser).readALB},
	{"key=value", (*parser).readPairs},
	{"HAProxy", (*parser).readHAProxy},
	{"Traefik", (*parser).readTraefik},
	{"common/combined", (*parser).readCommon},
	{"W3C", (*parser).readW3C},
}

// A parser reads the lines of one log.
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
	return &parser{
		config:   config,
		recorded: make([]bool, len(config.Extras)),
		fields:   newFields(config),
		request:  request{extras: make([][]byte, len(config.Extras))},
	}
}

// parse reads a line's request or returns its flaw. It may change the line.
func (p *parser) parse(line []byte) Flaw {
	p.origin, p.inner = origin{}, nil
	line, flaw := p.unwrap(line)
	if flaw != "" {
		return flaw
	}
	p.inner = line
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

// setDuration moves the time from the request's end to its start, which is when a limiter sees it.
// A number with no unit has the given one.
func (p *parser) setDuration(text []byte, unit string) {
	if len(text) == 0 {
		return
	}
	d, err := time.ParseDuration(string(text))
	if err != nil {
		d, _ = time.ParseDuration(string(text) + unit) // what cannot be read is no time at all
	}
	if p.time%1e6 == 0 { // the log has only whole seconds
		d = d.Truncate(time.Second)
	}
	p.time -= min(max(d, 0), maxDuration).Microseconds()
}

// setQuotedLine reads the next text in quotes as the request line.
func (p *parser) setQuotedLine(text []byte) (rest []byte, _ Flaw) {
	line, rest, closed := cutQuoted(text)
	if !closed {
		return nil, cutShort
	}
	return rest, p.setLine(unescape(line))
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
