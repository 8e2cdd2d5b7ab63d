package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/bounded"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/store/memstore"
)

const (
	maxFailures   = 10
	failureWindow = 15 * time.Minute

	deviceCookie = "sluice_admin_device"
	maxDevices   = 1024
)

// signIns limits the failed sign-ins of each client. It has a limiter of its own, so that no override,
// denial or outage in the service's limiter can keep an operator from the page that would end it.
type signIns struct {
	gate  *core.Gate
	lines diag.Sampler

	// mu is held from an attempt's charge to its refund. Otherwise an operator's parallel requests
	// would count as failures for a moment, and refuse each other.
	mu sync.Mutex
	// devices has the digests of the cookies that have come with the right password, and when each last
	// did. A cookie is random: one that was signed with the password could be made anew for each guess.
	devices map[[sha256.Size]byte]time.Time
}

func newSignIns() *signIns {
	limiter, err := core.New(core.Config{Store: memstore.New(memstore.Config{MaxBytes: 8 << 20}), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err) // The configuration is fixed.
	}
	gate, err := limiter.Gate(core.Rule{Name: "sign-in", Limit: core.SlidingWindow(maxFailures, failureWindow), Key: core.ByUser(), Refund: core.Succeeded})
	if err != nil {
		panic(err) // So is the rule.
	}
	return &signIns{gate: gate, devices: map[[sha256.Size]byte]time.Time{}}
}

// admit counts an attempt to sign in, and reports whether it succeeds: its password must be right, and
// its client within the limit. A client over the limit gets Retry-After in reply.
func (s *signIns) admit(r *http.Request, reply http.Header, right bool) bool {
	service, ok := r.Context().Value(limiterKey{}).(*core.Limiter)
	if !ok { // The Authorizer is being used without a Handler, so no proxy is trusted.
		service = s.gate.Limiter()
	}
	client := core.Request{IP: addressOf(service, r)}
	if !client.IP.IsValid() {
		client.User = "no address"
	}
	var token string
	if cookie, err := r.Cookie(deviceCookie); err == nil {
		token = cookie.Value
	}

	allowed, wait := s.count(context.WithoutCancel(r.Context()), &client, token, right)
	switch {
	case !allowed:
		reply.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		if skipped, ok := s.lines.Take(diag.Period, 1); ok {
			service.Logger().Warn("sluice: too many sign-ins to the admin page have failed", "ip", client.IP.String(), "skipped", skipped)
		}
	case right && token == "":
		cookie := http.Cookie{
			Name: deviceCookie, Value: rand.Text(), Path: "/", MaxAge: 365 * 24 * 60 * 60,
			HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
		}
		reply.Add("Set-Cookie", cookie.String())
	}
	return allowed && right
}

// count charges an attempt to its device if token has signed in before, and otherwise to client.
func (s *signIns) count(ctx context.Context, client *core.Request, token string, right bool) (allowed bool, wait time.Duration) {
	device := sha256.Sum256([]byte(token))
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.devices[device]
	if known {
		client = &core.Request{User: string(device[:])}
	}
	pass, _ := s.gate.Enter(ctx, client) // The pass says whether it is a refusal.
	if !pass.Allowed {
		return false, pass.RetryAfter
	}
	if !right {
		pass.Done(http.StatusUnauthorized)
		return true, 0
	}
	pass.Done(http.StatusOK)
	if token != "" {
		s.devices[device] = time.Now()
	}
	if len(s.devices) > maxDevices {
		oldest, _ := bounded.Victim(s.devices, func(seen time.Time) (int64, bool) { return seen.UnixNano(), true })
		delete(s.devices, oldest)
	}
	return true, 0
}
