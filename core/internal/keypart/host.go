package keypart

import (
	"net/http"
	"net/url"
	"strings"
)

// HostOfURL returns the canonical spelling of the host that u leads to, with its port unless the port
// is the scheme's default.
func HostOfURL(u *url.URL) string {
	host, port := strings.ToLower(u.Host), u.Port()
	host = strings.TrimSuffix(strings.TrimSuffix(host, ":"+port), ".")
	if port == "" || port == "80" && u.Scheme == "http" || port == "443" && u.Scheme == "https" {
		return host
	}
	return host + ":" + port
}

// NamedHost returns the host that an operator names, either directly or by a request as a client would
// send it. The result is "" if no host is named.
func NamedHost(r *http.Request, parts map[string]string) string {
	if host := parts[Callee]; host != "" {
		return HostOfURL(&url.URL{Scheme: "https", Host: host})
	}
	if r != nil && r.URL != nil && r.RemoteAddr == "" && r.RequestURI == "" {
		return HostOfURL(r.URL)
	}
	return ""
}
