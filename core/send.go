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
	set := g.limiter.counters
	limiting := slices.DeleteFunc(slices.Clone(out.checks), func(c check) bool { return !c.quota.Limits() })
	for i := range limiting {
		limiting[i].key.Bytes = slices.Clone(limiting[i].key.Bytes) // The pause comes after the scratch is released.
	}
	pause := func(d time.Duration, wholeHost bool) {
		vendor := pausedChecks(limiting, wholeHost)
		var pauses []*counters.Item
		for i := range vendor {
			more, _ := holdBack(&vendor[i], strategy.Pause, d) // A pause that is too short to store has passed already.
			pauses = append(pauses, more...)
		}
		_ = set.Complete(pauses...) // After a failure the pause holds locally, and is written back.
	}
	return admit.Call{Work: out.work, Pause: pause}, nil
}

// pausedChecks returns the checks that a vendor's answer pauses: those with the first kind of key that
// the call has, or else all of them. One caller therefore does not pause the other callers of its
// host, and one host does not pause a limit that it shares with other hosts.
func pausedChecks(checks []check, wholeHost bool) []check {
	byCaller := func(key keypart.Value) bool { return keypart.HasOther(key.Bytes, keypart.Callee) }
	lacksCaller := func(key keypart.Value) bool { return key.State == keypart.FellBack }
	byHost := func(key keypart.Value) bool { return keypart.Has(key.Bytes, keypart.Callee) }
	kinds := []func(keypart.Value) bool{byCaller, lacksCaller, byHost}
	if wholeHost {
		kinds = []func(keypart.Value) bool{byHost}
	}
	for _, isKind := range kinds {
		if found := slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return !isKind(c.key) }); len(found) > 0 {
			return found
		}
	}
	return checks
}

// noRoutes is the [Source] of an outbound request, whose routes are the other service's.
type noRoutes struct{}

func (noRoutes) Route(*http.Request) (string, bool)         { return "", false }
func (noRoutes) Param(*http.Request, string) (string, bool) { return "", true }
func (noRoutes) Value(any) any                              { return nil }
