// Package admin is a page and a JSON API for the person on call. It shows the
// rules in force, their traffic, the most refused clients, those nearest their limit, and
// each replica's health. It looks up, resets, bans and unbans keys, and sets and clears overrides:
// a limit for one client or a whole rule, and the denial of a network or a user.
//
//	handler, err := admin.New(limiter, admin.Config{Authorize: admin.BasicAuth("admin", password)})
//	mux.Handle("/admin/", handler)
//
// With a shared store, any replica's page shows them all: each replica that has a handler
// puts a summary in the store every few seconds while it has requests. Give the store a Secret,
// or the summaries have digests in place of clients' names. Usage, bans and overrides are
// in the store, so a change through one replica holds on all of them.
package admin

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/adminlink"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/internal/tally"
)

// Config configures a [Handler]. Only Authorize is required.
type Config struct {
	// Authorize is called for every request, to the page and the API alike.
	Authorize Authorizer
	// Replica names this process on the page and in the list of changes. The default is the host's
	// name with a random suffix, since a host may run several replicas.
	Replica string
	// TrustedOrigins lists other origins, such as "http://ops.internal", whose
	// pages may make changes. Behind a proxy that rewrites Host and serves plain
	// HTTP, the page's own origin must be listed.
	TrustedOrigins []string
}

// A Handler serves the page and its API. It routes by the end of the path, so it works under any
// prefix, stripped or not. It starts no goroutine of its own: a shared store sends its summaries.
type Handler struct {
	limiter *core.Limiter
	config  Config
	origins http.CrossOriginProtection
	started time.Time
	stop    func()

	link      adminlink.Link[core.Stats]
	publisher *remote.Publisher // This is nil unless the store keeps summaries.
	others    otherReplicas

	traffic tally.Table[traffic]
	refused refusedClients
	nearest tally.Table[nearClients]
	usages  usages
	names   names
	changes changeLog

	shedding shedding
	users    userWatch
	lockouts diag.Sampler
}

// New returns a handler that watches limiter's decisions from now on, or an
// error if config has no authoriser.
func New(limiter *core.Limiter, config Config) (*Handler, error) {
	if limiter == nil {
		return nil, errors.New("admin: the limiter is nil; make one with core.New, and check its error")
	}
	if config.Authorize == nil {
		return nil, errors.New("admin: Config.Authorize is nil; use admin.BasicAuth with a password that is not empty, or your own function")
	}
	host, _ := os.Hostname() // The name is only for display.
	config.Replica = cmp.Or(config.Replica, cmp.Or(host, "unnamed")+"-"+strings.ToLower(rand.Text()[:5]))

	h := &Handler{limiter: limiter, config: config, started: time.Now(), link: adminlink.Of(limiter)}
	for _, origin := range config.TrustedOrigins {
		if err := h.origins.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("admin: Config.TrustedOrigins: %w", err)
		}
	}
	h.traffic.InForce = limiter.RuleNames()
	h.nearest.InForce = limiter.RuleNames()
	if h.link.Fleet != nil {
		h.publisher = h.link.Fleet.Publish(h.link.ID, h.summarizeForOthers)
	}
	h.stop = limiter.Observe(h.observe)
	return h, nil
}

// Close stops watching the limiter, and takes the replica off the others' pages, as closing the store
// does. A handler that lasts as long as its limiter need not be closed.
func (h *Handler) Close() {
	h.stop()
	if h.publisher != nil {
		h.publisher.Close()
	}
}

// second returns the handler's age in whole seconds, which serves as the handler's clock.
func (h *Handler) second() int64 { return int64(time.Since(h.started) / time.Second) }

func (h *Handler) observe(d core.Decision) {
	now := h.second()
	h.shedding.add(h.limiter, &d, now)
	h.users.add(&d)
	h.traffic.Get(d.Rule).add(&d, now)
	id := identify(&d)
	if !d.Allowed {
		h.refused.add(id, &d, now)
	}
	h.nearest.Get(d.Rule).add(id, &d, now, h.started)
	if h.publisher != nil {
		h.publisher.Wake()
	}
}

// ServeHTTP serves the page, and under api/ the endpoints that docs/admin.md lists.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := h.serve(w, r); err != nil {
		writeJSON(w, err.Status, "application/problem+json", err)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) *problem {
	if err := h.origins.Check(r); err != nil {
		return problemf(http.StatusForbidden, "%v; if the origin is yours, add it to Config.TrustedOrigins", err)
	}
	operator, refusal := h.authorize(w, r)
	if refusal != nil {
		return refusal
	}

	dir, name := path.Split(r.URL.Path)
	inAPI := path.Base(dir) == "api"
	if action := core.Action(name); inAPI && posted[action] != nil {
		if r.Method != http.MethodPost {
			return wrongMethod(w, "POST")
		}
		return h.servePost(w, r, action, operator)
	}
	reads := inAPI && (name == "state" || name == "fleet" || name == "overrides" || name == "changes")
	switch {
	// A browser may be asking for a page mounted at, say, /api/limits.
	case inAPI && !reads && name != "" && !strings.Contains(r.Header.Get("Accept"), "text/html"):
		return problemf(http.StatusNotFound, "the API has state, fleet, overrides, changes, lookup, reset, ban, unban, limit, clear, deny and undeny")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return wrongMethod(w, "GET, HEAD")
	case reads:
		return h.serveGet(w, r, name)
	}
	servePage(w)
	return nil
}
