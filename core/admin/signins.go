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
	// Attempts under another user's name are counted apart. A service with two operators asks one
	// BasicAuth and then the other, and the second operator must not use up the attempts of the first.
	gate, otherUsers *core.Gate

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
	gate := func(name string) *core.Gate {
		g, err := limiter.Gate(core.Rule{Name: name, Limit: core.SlidingWindow(maxFailures, failureWindow), Key: core.ByUser(), Refund: core.Succeeded})
		if err != nil {
			panic(err) // So is the rule.
		}
		return g
	}
	return &signIns{gate: gate("sign-in"), otherUsers: gate("other-users"), devices: map[[sha256.Size]byte]time.Time{}}
}

// An attempt is how a request's user and password compare with the expected ones.
type attempt struct{ right, otherUser bool }

// allow counts an attempt, and reports whether its client is within the limit. If not, reply gets
// Retry-After, and the answer must not reveal whether the attempt was right.
func (s *signIns) allow(r *http.Request, reply http.Header, a attempt) bool {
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

	allowed, wait := s.count(context.WithoutCancel(r.Context()), &client, token, a)
	switch {
	case !allowed:
		reply.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	case a.right && token == "":
		cookie := http.Cookie{
			Name: deviceCookie, Value: rand.Text(), Path: "/", MaxAge: 365 * 24 * 60 * 60,
			HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
		}
		reply.Add("Set-Cookie", cookie.String())
	}
	return allowed
}

// count charges an attempt to its device if token has signed in before, and otherwise to client.
func (s *signIns) count(ctx context.Context, client *core.Request, token string, a attempt) (allowed bool, wait time.Duration) {
	device := sha256.Sum256([]byte(token))
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.devices[device]
	if known {
		client = &core.Request{User: string(device[:])}
	}
	gate := s.gate
	if a.otherUser {
		gate = s.otherUsers
	}
	pass, _ := gate.Enter(ctx, client) // The pass says whether it is a refusal.
	if !pass.Allowed {
		return false, pass.RetryAfter
	}
	if !a.right {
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
