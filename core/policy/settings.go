package policy

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/access"
	"github.com/sluice/sluice/core/internal/clientip"
)

var headerStyles = map[string]core.HeaderStyle{
	"x": core.HeadersX, "ietf": core.HeadersIETF, "both": core.HeadersBoth, "none": core.HeadersNone,
}

const maxProxyHops = 100

// settings reads the fields that configure the limiter.
func (r *reader) settings(m mapping) core.Config {
	c := core.Config{
		TrustedProxies: list(r, m, "trusted_proxies", parseProxy),
		ProxyHops:      value(r, m, "proxy_hops", between(0, maxProxyHops)),
		ClientIPHeader: value(r, m, "client_ip_header", parseClientIPHeader),
		IPv6Prefix:     value(r, m, "ipv6_prefix", parsePrefixLength),
		MaxBody:        int64(value(r, m, "max_body", between(1, math.MaxInt32))),
		MaxWaiters:     value(r, m, "max_waiters", between(1, math.MaxInt32)),
		Headers:        value(r, m, "headers", oneOf(headerStyles)),
	}
	if c.ClientIPHeader != "" && len(items(m["trusted_proxies"])) == 0 && c.ProxyHops == 0 {
		r.errorf(m["client_ip_header"], "client_ip_header would never be read; list the proxies that set it in trusted_proxies")
	}
	return c
}

func parseProxy(text string) (string, error) {
	if _, err := clientip.New([]string{text}, "", 0); err != nil {
		return "", errors.New("is not a proxy; write a CIDR, an address, private or unix")
	}
	return strings.ToLower(text), nil
}

func parseClientIPHeader(text string) (string, error) {
	if _, err := core.New(core.Config{TrustedProxies: []string{"unix"}, ClientIPHeader: text}); err != nil {
		return "", errors.New("is not a header's name; write one such as X-Forwarded-For")
	}
	return http.CanonicalHeaderKey(text), nil
}

func parsePrefixLength(text string) (int, error) {
	return between(1, 128)(strings.TrimPrefix(text, "/"))
}

func parseClient(text string) (string, error) {
	if _, err := access.New("", []string{text}); err != nil {
		return "", errors.New("is not a client; write a CIDR, an address or user:NAME")
	}
	return text, nil
}

// limiterConfig returns the program's config with the file's settings added.
func (d *draft) limiterConfig() (core.Config, error) {
	c := d.config.Limiter
	file := d.Limiter
	c.TrustedProxies = slices.Concat(c.TrustedProxies, file.TrustedProxies)
	c.ClientIPHeader = http.CanonicalHeaderKey(c.ClientIPHeader)
	adopt(d, "proxy_hops", &c.ProxyHops, file.ProxyHops)
	adopt(d, "client_ip_header", &c.ClientIPHeader, file.ClientIPHeader)
	adopt(d, "ipv6_prefix", &c.IPv6Prefix, file.IPv6Prefix)
	adopt(d, "max_body", &c.MaxBody, file.MaxBody)
	adopt(d, "max_waiters", &c.MaxWaiters, file.MaxWaiters)
	adopt(d, "headers", &c.Headers, file.Headers)
	return c, d.err()
}

func adopt[T comparable](d *draft, field string, program *T, file T) {
	var unset T
	switch {
	case d.top[field] == nil:
	case *program != unset && *program != file:
		d.errorf(d.top[field], "%s differs from what the program sets in policy.Config.Limiter; remove one of them", field)
	default:
		*program = file
	}
}

// checkSettings reports the settings that differ from old. Settings are fixed when the limiter is
// made, and new rules may depend on them: a rule by IP behind a proxy that is not yet trusted would
// put all clients on one counter.
func (d *draft) checkSettings(old core.Config) {
	set := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	for _, setting := range []struct {
		field string
		same  bool
	}{
		{"trusted_proxies", slices.Equal(set(old.TrustedProxies), set(d.Limiter.TrustedProxies))},
		{"proxy_hops", old.ProxyHops == d.Limiter.ProxyHops},
		{"client_ip_header", old.ClientIPHeader == d.Limiter.ClientIPHeader},
		{"ipv6_prefix", old.IPv6Prefix == d.Limiter.IPv6Prefix},
		{"max_body", old.MaxBody == d.Limiter.MaxBody},
		{"max_waiters", old.MaxWaiters == d.Limiter.MaxWaiters},
		{"headers", old.Headers == d.Limiter.Headers},
	} {
		line := 1
		if n := d.top[setting.field]; n != nil {
			line = n.Line
		}
		if !setting.same {
			d.errorAt(line, "%s has changed, and is read only at start-up; restart the service, or put it back to reload the rest", setting.field)
		}
	}
}
