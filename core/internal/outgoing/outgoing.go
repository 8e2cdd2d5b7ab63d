// Package outgoing is what a gate and a transport tell each other about a request
// that this service sends.
package outgoing

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/pace"
)

// A Call is the Source of such a request. The gate fills it in if it allows the request.
type Call struct {
	// Up and Down pace the request's body and the response's. Either may be nil.
	Up, Down *pace.Meter
	// Pause holds back the keys that stand for the other service.
	Pause func(time.Duration)
}

// Route knows no route, as that is the other service's.
func (*Call) Route(*http.Request) (string, bool) { return "", false }

// Param knows no parameter.
func (*Call) Param(*http.Request, string) (string, bool) { return "", true }

// Value knows no value.
func (*Call) Value(any) any { return nil }

// Host returns the one spelling of the host that u leads to, with its port unless that is the usual one.
func Host(u *url.URL) string {
	host, port := strings.ToLower(u.Host), u.Port()
	host = strings.TrimSuffix(strings.TrimSuffix(host, ":"+port), ".")
	if port == "" || port == "80" && u.Scheme == "http" || port == "443" && u.Scheme == "https" {
		return host
	}
	return host + ":" + port
}

// HostOf returns the host that an operator names: outright, or by a request as a client
// would send it. It is "" if there is none.
func HostOf(r *http.Request, parts map[string]string) string {
	if host := parts[keypart.Callee]; host != "" {
		return Host(&url.URL{Scheme: "https", Host: host})
	}
	if r != nil && r.URL != nil && r.RemoteAddr == "" && r.RequestURI == "" {
		return Host(r.URL)
	}
	return ""
}
