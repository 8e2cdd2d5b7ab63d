package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/store"
)

// Config configures a [Limiter]. The zero Config counts in memory and tells
// clients apart by the address of their TCP connection.
type Config struct {
	// Store keeps the counters. The default is a new memstore.
	Store store.Store

	// User and Plan find a request's user and plan, usually with [Request.Value].
	// They are called only if a rule or a list needs them. Plan can read
	// Request.User.
	User, Plan func(*Request) string

	// TrustedProxies lists the peers whose ClientIPHeader is believed: CIDRs,
	// addresses, "private" for loopback, private and link-local addresses, and
	// "unix" for a Unix socket.
	TrustedProxies []string
	// ProxyHops is how many proxies every request passes, for a chain whose addresses are unknown or
	// are also clients'. The client is then that many entries from the right of the header. If
	// TrustedProxies is set, the peer must still be listed there. If not, any peer is believed, so no
	// client may be able to bypass the proxies.
	ProxyHops int
	// ClientIPHeader is where those proxies put the client's address:
	// X-Forwarded-For (the default), Forwarded, or a header with one address.
	ClientIPHeader string
	// IPv6Prefix is how many bits of an IPv6 address make a client. The default is 64.
	IPv6Prefix int

	// Allow lists clients that no rule limits, and Deny clients that every gate
	// refuses with 403: CIDRs, addresses and "user:NAME". Deny wins.
	Allow, Deny []string

	// MaxBody is the largest body that a key or [Request.Body] reads. The default is 4 MiB. The bodies
	// that gates hold at once are capped at 128 MiB, or at 8 times MaxBody if that is more.
	MaxBody int64

	// MaxWaiters caps the requests that wait for quota or a slot in this
	// limiter. More are refused. The default is 10,000.
	MaxWaiters int

	// Headers chooses the headers that tell a client about its quota.
	Headers HeaderStyle
	// OnRefuse writes a refusal in place of the problem+json answer. It must write
	// the status too, usually Pass.Status. Retry-After and the quota's headers are
	// set already.
	OnRefuse func(http.ResponseWriter, *http.Request, Pass)

	// Observe is called with each rule's decision, before the handler runs. It
	// must be quick and safe for concurrent use.
	Observe func(Decision)
	// OnCharge is called once for each rule that has allowed a request, when the work
	// has ended and the cost is final. Rules of slots and of bytes have no such cost.
	// Bill from this and not from Observe, which sees costs before they are refunded or settled.
	//
	// OnCharge and OnWarn hold up the request's goroutine, so they must be quick and safe for
	// concurrent use. They get the request's context, without its cancellation. A panic in either is
	// logged, and goes no further.
	OnCharge func(context.Context, Charge)
	// OnWarn is called when a key has used a share in [Rule.WarnAt]. While the
	// store fails, warnings are put off. Without OnWarn, Logger gets a sample of them.
	OnWarn func(context.Context, Warning)
	// Logger gets samples of refusals and timeouts, outages of the store, and configuration errors
	// that show only in traffic. The default is slog.Default().
	Logger *slog.Logger

	// Sleep replaces waiting for quota, in a simulation that moves the store's clock.
	Sleep func(context.Context, time.Duration)
}

// A HeaderStyle is a choice of headers. A refusal has Retry-After in every style.
type HeaderStyle uint8

const (
	// HeadersX is the default: X-RateLimit-Limit, -Remaining and -Reset of the tightest rule.
	HeadersX HeaderStyle = iota
	// HeadersIETF lists every rule in the draft RateLimit and RateLimit-Policy fields.
	HeadersIETF
	// HeadersBoth is HeadersX and HeadersIETF.
	HeadersBoth
	// HeadersNone sets neither style, nor a rule's own headers.
	HeadersNone
)

const (
	defaultIPv6Prefix = 64
	defaultMaxBody    = 4 << 20
	defaultMaxWaiters = 10_000
)

// check returns what is wrong with the config's plain values.
func (c *Config) check() error {
	var errs []error
	report := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf("sluice: Config."+format, args...))
		}
	}
	report(c.ClientIPHeader != "" && !headerSyntax.MatchString(c.ClientIPHeader),
		`ClientIPHeader: %q is not a header's name; use one such as "X-Forwarded-For"`, c.ClientIPHeader)
	report(c.ClientIPHeader != "" && len(c.TrustedProxies) == 0 && c.ProxyHops == 0,
		"ClientIPHeader: %q would never be read; list the proxies that set it in TrustedProxies", c.ClientIPHeader)
	report(c.ProxyHops < 0, "ProxyHops: it is %d; give the number of proxies in front, or 0 to go by TrustedProxies", c.ProxyHops)
	report(c.IPv6Prefix < 0 || c.IPv6Prefix > 128, "IPv6Prefix: it is %d; it must be from 1 to 128", c.IPv6Prefix)
	report(c.MaxBody < 0, "MaxBody: it is %d; give a size in bytes, or 0 for 4 MiB", c.MaxBody)
	report(c.MaxWaiters < 0, "MaxWaiters: it is %d; give a count, or 0 for 10,000", c.MaxWaiters)
	report(c.Headers > HeadersNone, "Headers: it is unknown; use core.HeadersX, HeadersIETF, HeadersBoth or HeadersNone")
	return errors.Join(errs...)
}
