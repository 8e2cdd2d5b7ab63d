package accesslog

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/valyala/fastjson"
)

// The places of the values that a JSON line is searched for. Extras follow.
const (
	timeField = iota
	ipField
	requestField
	methodField
	pathField
	queryField
	statusField
	userField
	loggerField
	headersField
	firstExtra
)

// BasicFields names the values that every log is searched for.
var BasicFields = []string{"time", "ip", "request", "method", "path", "query", "status", "user"}

// usualFields has nginx's variables and Caddy's fields, the best first.
var usualFields = [firstExtra][]string{
	timeField:    {"msec", "ts", "time_iso8601", "time_local", "time", "timestamp", "@timestamp"},
	ipField:      {"request.client_ip", "request.remote_ip", "request.remote_addr", "remote_addr", "client_ip", "remote_ip", "ip"},
	requestField: {"request"},
	methodField:  {"request.method", "request_method", "method"},
	pathField:    {"request.uri", "request_uri", "uri", "path", "url"},
	queryField:   {"args", "query_string"},
	statusField:  {"status", "status_code"},
	userField:    {"user_id", "remote_user", "user"},
	loggerField:  {"logger"},
	headersField: {"request.headers"},
}

// Caddy logs every header, but hides the values of these.
var redacted = []string{"header:Authorization", "header:Cookie", "header:Proxy-Authorization"}

func usualExtra(name string) []string {
	kind, arg, _ := strings.Cut(name, ":")
	variable := strings.ReplaceAll(arg, "-", "_")
	switch {
	case name == "header:Host":
		return []string{"request.host", "http_host", "host"}
	case slices.Contains(redacted, name):
		return []string{"http_" + variable}
	case kind == "header":
		return []string{"request.headers." + arg, "http_" + variable}
	case kind == "cookie":
		return []string{"cookie_" + variable}
	case name == "plan" || name == "route":
		return []string{name}
	}
	return nil
}

// A fieldTree leads from names, in any letter case, to the values that they give.
type fieldTree struct {
	name  []byte
	inner [][]*fieldTree // by the length of their names, which rules out most at once
	gives []choice
}

// A choice is a field for a value. Of those that a line has, the lowest rank wins.
type choice struct{ place, rank int }

func (t *fieldTree) find(name []byte) *fieldTree {
	if len(name) < len(t.inner) {
		for _, inner := range t.inner[len(name)] {
			if bytes.EqualFold(name, inner.name) {
				return inner
			}
		}
	}
	return nil
}

func (t *fieldTree) add(path []string, c choice) {
	for _, name := range path {
		inner := t.find([]byte(name))
		if inner == nil {
			for len(t.inner) <= len(name) {
				t.inner = append(t.inner, nil)
			}
			inner = &fieldTree{name: []byte(name)}
			t.inner[len(name)] = append(t.inner[len(name)], inner)
		}
		t = inner
	}
	t.gives = append(t.gives, c)
}

// jsonFields finds the values in a line, in one walk.
type jsonFields struct {
	tree fieldTree
	// Of each extra, named says whether a field was named for it, and inHeaders
	// whether a list of all headers would have it.
	named, inHeaders []bool
	// unseen has the named fields that no line has had, by their places.
	unseen map[int]string
	// pathFirst says that a field was named for the path, so it wins over a request line.
	pathFirst bool

	parser fastjson.Parser
	found  []found
}

type found struct {
	text    []byte
	rank    int
	present bool
}

func newJSONFields(config Config) *jsonFields {
	j := &jsonFields{found: make([]found, firstExtra+len(config.Extras)), pathFirst: config.Fields["path"] != ""}
	j.unseen = map[int]string{}
	fields := slices.Clone(usualFields[:])
	for place, name := range BasicFields {
		if field, ok := config.Fields[name]; ok {
			fields[place], j.unseen[place] = []string{field}, field
		}
	}
	for _, name := range config.Extras {
		field, named := config.Fields[name]
		if named {
			j.unseen[len(fields)] = field
			fields = append(fields, []string{field})
		} else {
			fields = append(fields, usualExtra(name))
		}
		j.named = append(j.named, named)
		j.inHeaders = append(j.inHeaders, !named && strings.HasPrefix(name, "header:") && !slices.Contains(redacted, name))
	}
	for place, choices := range fields {
		for rank, field := range choices {
			if j.tree.add(strings.Split(field, "."), choice{place, rank}); strings.Contains(field, ".") {
				j.tree.add([]string{field}, choice{place, rank}) // some loggers put dots in names
			}
		}
	}
	return j
}

func (j *jsonFields) walk(object *fastjson.Object, tree *fieldTree) {
	object.Visit(func(name []byte, value *fastjson.Value) {
		t := tree.find(name)
		if t == nil {
			return
		}
		for _, c := range t.gives {
			f, text := &j.found[c.place], textOf(value)
			if f.present = true; !absent(text) && (f.text == nil || c.rank < f.rank) {
				f.text, f.rank = text, c.rank
			}
		}
		if t.inner != nil && value.Type() == fastjson.TypeObject {
			j.walk(value.GetObject(), t)
		}
	})
}

// textOf returns a string, a number as it is written, or the first of a list,
// which is what a header key reads.
func textOf(value *fastjson.Value) []byte {
	switch value.Type() {
	case fastjson.TypeString:
		return value.GetStringBytes()
	case fastjson.TypeNumber:
		return value.MarshalTo(make([]byte, 0, 24))
	case fastjson.TypeArray:
		return value.GetStringBytes("0")
	}
	return nil
}

func (p *parser) parseJSON(line []byte, e *Entry) Flaw {
	j := p.json
	value, err := j.parser.ParseBytes(line)
	if err != nil {
		return badJSON
	}
	clear(j.found)
	j.walk(value.GetObject(), &j.tree)
	maps.DeleteFunc(j.unseen, func(place int, _ string) bool { return j.found[place].present })
	text := func(place int) []byte { return bytes.TrimSpace(j.found[place].text) }

	// Caddy's errors and proxy messages repeat the request that they are about.
	if logger := text(loggerField); bytes.HasPrefix(logger, []byte("http.")) && !bytes.HasPrefix(logger, []byte("http.log.access")) {
		return notAccess
	}
	switch {
	case !j.found[timeField].present:
		return noTime
	case !j.found[ipField].present:
		return noPeer
	case !j.found[requestField].present && !j.found[pathField].present:
		return noTarget
	}
	var flaw Flaw
	if e.Time, flaw = p.clock.parse(text(timeField)); flaw != "" {
		return flaw
	}
	var ok bool
	if e.Peer, ok = parsePeer(text(ipField)); !ok {
		return badPeer
	}
	if flaw := j.setRequest(e, text); flaw != "" {
		return flaw
	}
	e.User, e.Status = string(text(userField)), parseStatus(bytes.TrimSuffix(text(statusField), []byte(".0")))
	for i := range p.extras {
		if j.named[i] || j.found[firstExtra+i].present || j.inHeaders[i] && j.found[headersField].present {
			p.setExtra(e, i, text(firstExtra+i))
		}
	}
	return ""
}

// setRequest prefers the request line, since nginx's $uri is the path after rewrites.
func (j *jsonFields) setRequest(e *Entry, text func(place int) []byte) Flaw {
	request, method, path := text(requestField), text(methodField), text(pathField)
	switch {
	case bytes.IndexByte(request, ' ') < 0:
		if len(path) == 0 {
			path = request
		}
	case !j.pathFirst:
		return e.setRequest(request)
	case len(method) == 0:
		method, _ = cutField(request)
	}
	if len(method) == 0 {
		method = []byte(http.MethodGet)
		e.NoMethod = true
	}
	if query := text(queryField); len(query) > 0 && len(path) > 0 && bytes.IndexByte(path, '?') < 0 {
		path = slices.Concat(path, []byte("?"), bytes.TrimPrefix(query, []byte("?")))
	}
	return e.setTarget(method, path)
}
