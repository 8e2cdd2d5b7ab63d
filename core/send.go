package core

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/admit"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// send is the entry point of a request that this service sends. Package outbound calls it.
func (g *Gate) send(r *http.Request) (admit.Call, error) {
	s := newScratch(r.Context(), g)
	defer s.release()
	s.request.HTTP, s.request.Source = r, noRoutes{}
	s.origin.view, s.origin.host = quota.Outbound, keypart.HostOfURL(r.URL)
	out := s.decide()
	if err := out.err(); err != nil {
		return admit.Call{}, err
	}
	set, vendor := g.limiter.counters, vendorChecks(out.checks)
	pause := func(d time.Duration) {
		var pauses []*counters.Item
		for i := range vendor {
			more, _ := holdBack(&vendor[i], strategy.Pause, d) // A pause that is too short to store has passed already.
			pauses = append(pauses, more...)
		}
		_ = set.Complete(pauses...) // After a failure the pause holds locally, and is written back.
	}
	return admit.Call{Work: out.work, Pause: pause}, nil
}

// vendorChecks returns copies of the checks that count by the call's host or, if none does, of all the
// checks that limit the call. One host therefore does not pause a limit that it shares with other
// hosts.
func vendorChecks(all []check) []check {
	checks := slices.DeleteFunc(slices.Clone(all), func(c check) bool { return !c.quota.Limits() })
	byHost := func(c check) bool { return keypart.Has(c.key.Bytes, keypart.Callee) }
	if slices.ContainsFunc(checks, byHost) {
		return slices.DeleteFunc(checks, func(c check) bool { return !byHost(c) })
	}
	return checks
}

// noRoutes is the [Source] of an outbound request, whose routes are the other service's.
type noRoutes struct{}

func (noRoutes) Route(*http.Request) (string, bool)         { return "", false }
func (noRoutes) Param(*http.Request, string) (string, bool) { return "", true }
func (noRoutes) Value(any) any                              { return nil }
