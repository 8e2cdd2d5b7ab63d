package keypart

import (
	"net/http"
	"net/url"
	"strings"
)

// HostOfURL returns the one spelling of the host that u leads to, with its port unless that is the usual one.
func HostOfURL(u *url.URL) string {
	host, port := strings.ToLower(u.Host), u.Port()
	host = strings.TrimSuffix(strings.TrimSuffix(host, ":"+port), ".")
	if port == "" || port == "80" && u.Scheme == "http" || port == "443" && u.Scheme == "https" {
		return host
	}
	return host + ":" + port
}

// NamedHost returns the host that an operator names: outright, or by a request as a client
// would send it. It is "" if there is none.
func NamedHost(r *http.Request, parts map[string]string) string {
	if host := parts[Callee]; host != "" {
		return HostOfURL(&url.URL{Scheme: "https", Host: host})
	}
	if r != nil && r.URL != nil && r.RemoteAddr == "" && r.RequestURI == "" {
		return HostOfURL(r.URL)
	}
	return ""
}
