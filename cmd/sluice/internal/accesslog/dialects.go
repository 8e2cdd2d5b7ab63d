package accesslog

import (
	"slices"
	"strings"
)

// The places of the values that a line with named fields is searched for. Extras follow.
const (
	timeField = iota
	ipField
	requestField
	methodField
	pathField
	queryField
	statusField
	userField

	dateField
	// These two have the time that the request took, if the line is dated at its end.
	secondsField
	nanosecondsField
	messageField
	loggerField
	headersField // an object with every header
	logField
	streamField
	journalTimeField
	firstExtra
)

// BasicFields names the values that every log is searched for.
var BasicFields = []string{"time", "ip", "request", "method", "path", "query", "status", "user"}

// A dialect is one program's or standard's names for fields. Each list is
// separated by spaces, and has the best name first.
type dialect struct {
	// name is shown if the client comes from one of its fields.
	name   string
	fields [firstExtra]string
	// header has the names for any header, in which * is the header's.
	header string
	extras map[string]string
}

// Every line is searched for the names of all dialects, of which the earlier wins.
var dialects = []dialect{{
	// nginx's variables. See also usualExtra.
	fields: [firstExtra]string{
		timeField: "msec ts time_iso8601 time_local", ipField: "remote_addr", requestField: "request",
		methodField: "request_method", pathField: "request_uri", queryField: "args query_string", userField: "user_id remote_user",
		secondsField: "request_time",
	},
}, {
	name: "Caddy",
	fields: [firstExtra]string{
		ipField: "request.client_ip request.remote_ip request.remote_addr", methodField: "request.method", pathField: "request.uri",
		secondsField: "duration", loggerField: "logger", headersField: "request.headers",
	},
	extras: map[string]string{host: "request.host"},
}, {
	name: "Traefik",
	fields: [firstExtra]string{
		timeField: "StartUTC StartLocal", ipField: "ClientHost ClientAddr", methodField: "RequestMethod", pathField: "RequestPath",
		statusField: "DownstreamStatus", userField: "ClientUsername",
	},
	header: "request_*",
	extras: map[string]string{host: "RequestHost"},
}, {
	name: "ECS",
	fields: [firstExtra]string{
		ipField: "client.ip source.ip", methodField: "http.request.method", pathField: "url.original url.full url.path",
		queryField: "url.query", statusField: "http.response.status_code", userField: "user.id user.name", nanosecondsField: "event.duration",
	},
	header: "http.request.headers.*",
	extras: map[string]string{host: "url.domain", userAgent: "user_agent.original", referer: "http.request.referrer"},
}, {
	name: "OpenTelemetry",
	fields: [firstExtra]string{
		ipField: "client.address http.client_ip network.peer.address net.sock.peer.addr net.peer.ip", methodField: "http.method",
		pathField: "http.target http.url", statusField: "http.status_code", userField: "enduser.id",
	},
	header: "http.request.header.*",
	extras: map[string]string{host: "server.address", userAgent: "http.user_agent", "route": "http.route"},
}, {
	// Google Cloud's names, and those of httplog before version 3.
	fields: [firstExtra]string{
		ipField: "httpRequest.remoteIp", methodField: "httpRequest.requestMethod httpRequest.method",
		pathField: "httpRequest.requestUrl httpRequest.url httpRequest.requestPath", statusField: "httpRequest.status httpResponse.status",
	},
	header: "httpRequest.requestHeaders.* httpRequest.header.*",
	extras: map[string]string{host: "httpRequest.host", userAgent: "httpRequest.userAgent", referer: "httpRequest.referer"},
}, {
	// W3C's, which CloudFront also writes as JSON.
	fields: [firstExtra]string{
		dateField: "date", ipField: "c-ip", methodField: "cs-method", pathField: "cs-uri cs-uri-stem", queryField: "cs-uri-query",
		statusField: "sc-status", userField: "cs-username",
	},
	header: "cs(*)",
	extras: map[string]string{host: "x-host-header cs-host"},
}, {
	// Echo's, those of the slog middlewares, and what people tend to choose.
	fields: [firstExtra]string{
		timeField:        "time timestamp @timestamp",
		ipField:          "client_ip remote_ip ip clientIP remoteIP remoteAddr remote_address request.ip",
		methodField:      "method",
		pathField:        "uri path url request.path request.url",
		queryField:       "query request.query",
		statusField:      "status status_code statusCode response.status",
		userField:        "user",
		messageField:     "msg message body",
		nanosecondsField: "latency response.latency",
	},
	header: "request.header.*",
	extras: map[string]string{
		host: "host", userAgent: "user_agent user-agent userAgent request.user-agent", referer: "referer request.referer",
		forwardedFor: "x_forwarded_for x-forwarded-for", "plan": "plan", "route": "route request.route",
	},
}, {
	name: "Envoy",
	fields: [firstExtra]string{
		timeField: "start_time", ipField: "downstream_remote_address x_forwarded_for x-forwarded-for",
		pathField: "x-envoy-origin-path", statusField: "response_code",
	},
	extras: map[string]string{host: "authority :authority"},
}, {
	// What marks a wrapper.
	fields: [firstExtra]string{logField: "log", streamField: "stream", journalTimeField: "__REALTIME_TIMESTAMP"},
}}

// startTimes are the usual names of a time that is already a request's start.
var startTimes = []string{"StartUTC", "StartLocal", "start_time"}

// Caddy logs every header, but hides the values of these.
var redacted = []string{"header:Authorization", "header:Cookie", "header:Proxy-Authorization"}

func inCaddysHeaders(extra string) bool {
	return strings.HasPrefix(extra, "header:") && !slices.Contains(redacted, extra)
}

// usualExtra returns the names for an extra, the best first.
func usualExtra(extra string) (names []string) {
	kind, arg, _ := strings.Cut(extra, ":")
	switch variable := strings.ReplaceAll(arg, "-", "_"); kind {
	case "header":
		names = append(names, "http_"+variable)
	case "cookie":
		names = append(names, "cookie_"+variable)
	}
	if inCaddysHeaders(extra) {
		names = append(names, "request.headers."+arg)
	}
	for _, d := range dialects {
		names = append(names, strings.Fields(d.extras[extra])...)
		if kind == "header" {
			names = append(names, strings.Fields(strings.ReplaceAll(d.header, "*", arg))...)
		}
	}
	return names
}
