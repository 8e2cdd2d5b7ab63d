package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// An action changes a key. The duration is a ban's.
type action func(*core.Limiter, context.Context, string, *core.Request, time.Duration) error

var actions = map[string]action{
	"lookup": nil,
	"ban":    (*core.Limiter).Ban,
	"unban":  untimed((*core.Limiter).Unban),
	"reset":  untimed((*core.Limiter).Reset),
}

func untimed(f func(*core.Limiter, context.Context, string, *core.Request) error) action {
	return func(l *core.Limiter, ctx context.Context, rule string, r *core.Request, _ time.Duration) error {
		return f(l, ctx, rule, r)
	}
}

// keyState is the answer of lookup, and of a change once it is made.
type keyState struct {
	Rule    string `json:"rule"`
	Client  string `json:"client"`
	Limit   string `json:"limit"`
	Replica string `json:"replica"`
	Shared  bool   `json:"shared"` // with other replicas
	Used    int64  `json:"used"`
	// Capacity and Remaining are nil if the limit is unlimited.
	Capacity    *int64    `json:"capacity"`
	Remaining   *int64    `json:"remaining"`
	Reset       time.Time `json:"reset"`
	RetryAfter  float64   `json:"retry_after_seconds"`
	BannedUntil time.Time `json:"banned_until,omitzero"`
}

// serveKey does act, unless it is nil, to the key that r's body names.
func (h *Handler) serveKey(w http.ResponseWriter, r *http.Request, name string, act action, operator string) *problem {
	q, failure := readQuery(w, r)
	if failure != nil {
		return failure
	}
	length, err := time.ParseDuration(q.Duration)
	if name == "ban" && err != nil {
		return problemf(http.StatusBadRequest, `a ban needs a duration such as "15m" or "24h", not %q`, q.Duration)
	} else if name != "ban" && q.Duration != "" {
		return problemf(http.StatusBadRequest, "only a ban has a duration")
	}
	stats := h.limiter.Stats()
	i := slices.IndexFunc(stats.Rules, func(r core.RuleStats) bool { return r.Rule.Name == q.Rule })
	if i < 0 {
		return problemf(http.StatusNotFound, "no rule in force is named %q", q.Rule)
	}
	rule := &stats.Rules[i].Rule
	req, err := q.request(rule)
	if err != nil {
		return problemf(http.StatusBadRequest, "%v", err)
	}

	// Looking first names the client for the log, and keeps a change from being
	// made on this replica alone while the store is known to be down.
	usage, failure := h.peek(r.Context(), rule.Name, req)
	if failure != nil {
		return failure
	}
	if failure := h.checkNetwork(r.Context(), q, req, usage.Client); failure != nil {
		return failure
	}
	if act != nil {
		ctx := context.WithoutCancel(r.Context()) // so that the log is true if the operator leaves
		err := act(h.limiter, ctx, rule.Name, req, length)
		if errors.Is(err, core.ErrInvalidBan) {
			return problemOf(err)
		}
		h.record(r, change{time.Now(), name, rule.Name, usage.Client, operator, span(length), err != nil}, err)
		if err != nil {
			return problemf(http.StatusServiceUnavailable, "the %s may not hold on every replica: %v", name, err)
		}
		if usage, failure = h.peek(ctx, rule.Name, req); failure != nil {
			return problemf(failure.Status, "the %s is done, but then: %s", name, failure.Detail)
		}
	}

	s := keyState{
		Rule: rule.Name, Client: usage.Client, Limit: usage.Limit.String(),
		Replica: h.config.Replica, Shared: stats.Shared != nil && !rule.Local,
		Used: usage.Used, Reset: usage.Reset, RetryAfter: usage.RetryAfter.Seconds(), BannedUntil: usage.BannedUntil,
	}
	if usage.Capacity != math.MaxInt64 {
		s.Capacity, s.Remaining = &usage.Capacity, &usage.Remaining
	}
	writeJSON(w, http.StatusOK, "application/json", s)
	return nil
}

func (h *Handler) peek(ctx context.Context, rule string, req *core.Request) (_ core.Usage, failure *problem) {
	// The service's own functions may count on what its middleware leaves in a real request.
	defer func() {
		if cause := recover(); cause != nil {
			failure = problemf(http.StatusUnprocessableEntity,
				"Config.User, Config.Plan, LimitFor or a KeyFunc panicked on a request that has only a key; give every part and the plan, or let the function return its zero value: %v", cause)
		}
	}()
	usage, err := h.limiter.Peek(ctx, rule, req)
	if err != nil {
		return usage, problemOf(err)
	}
	if req.Digest != (core.KeyDigest{}) {
		usage.Client = cmp.Or(h.refused.describe(rule, req.Digest, h.second()), usage.Client)
	}
	return usage, nil
}

// checkNetwork refuses a network that holds several clients, since an action
// would reach only the first. Such a network's halves have different keys.
func (h *Handler) checkNetwork(ctx context.Context, q *query, req *core.Request, client string) *problem {
	if !q.network.IsValid() || q.network.IsSingleIP() {
		return nil
	}
	other, addr, bit := *req, req.IP.As16(), q.network.Bits()
	addr[bit/8] ^= 0x80 >> (bit % 8)
	other.IP = netip.AddrFrom16(addr)
	usage, failure := h.peek(ctx, q.Rule, &other)
	if failure == nil && usage.Client != client {
		return problemf(http.StatusBadRequest, "%s holds many clients, such as %s; give one, or put the network on a deny list", q.network, client)
	}
	return failure
}

func problemOf(err error) *problem {
	status := http.StatusServiceUnavailable // the store's
	switch {
	case errors.Is(err, core.ErrUnknownRule):
		status = http.StatusNotFound
	case errors.Is(err, core.ErrNoKey), errors.Is(err, core.ErrInvalidBan):
		status = http.StatusBadRequest
	}
	return problemf(status, "%v", err)
}
