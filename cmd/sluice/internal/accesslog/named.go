package accesslog

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"slices"
)

// readJSON takes an object that was read when the line was searched for wrappers.
func readJSON(p *parser, line []byte) Flaw {
	if line[0] != '{' {
		return otherOutput
	}
	return setFromFields(p)
}

// setFromFields makes the request of what p.fields has found.
func setFromFields(p *parser) Flaw {
	f := p.fields
	if len(f.unseen) > 0 {
		maps.DeleteFunc(f.unseen, func(place int, _ string) bool { return f.has(place) })
	}
	hasTarget := f.has(requestField) || f.has(pathField)
	p.remark = f.has(messageField) && !f.has(statusField)
	// Caddy's errors and proxy messages repeat the request that they are about.
	switch logger := f.text(loggerField); {
	case hasPrefix(logger, "http.") && !hasPrefix(logger, "http.log.access"), p.remark && !f.has(methodField) && (!hasTarget || !f.has(ipField)):
		return notAccess
	case !f.has(ipField):
		return noPeer
	case !hasTarget:
		return noTarget
	}
	stamp := f.text(timeField)
	if date := f.text(dateField); len(date) > 0 && startsLike(stamp, "00:00:00") { // W3C's times are in UTC
		stamp = slices.Concat(date, []byte("T"), stamp, []byte("Z"))
	}
	took, unit := durationOf(p)
	if flaw := cmp.Or(p.setEnd(stamp, took, unit), p.setClient(f.text(ipField)), setTargetFromFields(p)); flaw != "" {
		return flaw
	}
	client := f.found[ipField].choice
	p.origin.dialect, p.origin.clientField = client.dialect, client.name
	p.user, p.status = f.text(userField), parseStatus(bytes.TrimSuffix(f.text(statusField), []byte(".0")))
	for i := range p.extras {
		if f.named[i] || f.has(firstExtra+i) || f.inHeaders[i] && f.has(headersField) {
			p.setExtra(i, f.text(firstExtra+i))
		}
	}
	return ""
}

// durationOf returns how long the request took, or nothing if its time is a start or the user has named that time.
func durationOf(p *parser) (took []byte, unit string) {
	f := p.fields
	if stamp := f.found[timeField].choice; p.config.Fields["time"] != "" || stamp != nil && slices.Contains(startTimes, stamp.name) {
		return nil, ""
	}
	// Other programs have a field with the name of Caddy's, in other units.
	seconds, client := f.found[secondsField].choice, f.found[ipField].choice
	if seconds != nil && client != nil && (seconds.dialect == "" || seconds.dialect == client.dialect) {
		return f.text(secondsField), "s"
	}
	return f.text(nanosecondsField), "ns"
}

// setTargetFromFields prefers the request line, since nginx's $uri is the path after rewrites.
func setTargetFromFields(p *parser) Flaw {
	f := p.fields
	line, method, path := f.text(requestField), f.text(methodField), f.text(pathField)
	switch {
	case bytes.IndexByte(line, ' ') < 0:
		if len(path) == 0 {
			path = line
		}
	case !f.pathFirst:
		return p.setLine(line)
	case len(method) == 0:
		method, _ = cutField(line)
	}
	if len(method) == 0 {
		method, p.noMethod = []byte(http.MethodGet), true
	}
	if query := f.text(queryField); len(query) > 0 && len(path) > 0 && bytes.IndexByte(path, '?') < 0 {
		path = slices.Concat(path, []byte("?"), bytes.TrimPrefix(query, []byte("?")))
	}
	return p.setTarget(method, path)
}
