package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// keyState is the answer to a look-up, and to a reset, ban or unban that has been made.
type keyState struct {
	Rule    string `json:"rule"`
	Client  string `json:"client"`
	Limit   string `json:"limit"`
	Replica string `json:"replica"`
	Shared  bool   `json:"shared"` // Other replicas share the counter.
	Used    int64  `json:"used"`
	// Capacity and Remaining are nil if the limit is unlimited.
	Capacity    *int64    `json:"capacity"`
	Remaining   *int64    `json:"remaining"`
	Reset       time.Time `json:"reset"`
	RetryAfter  float64   `json:"retry_after_seconds"`
	BannedUntil time.Time `json:"banned_until,omitzero"`
	// LongerBanStands says that the ban just asked for has changed nothing.
	LongerBanStands bool `json:"longer_ban_stands,omitempty"`

	Denied      bool `json:"denied,omitempty"`
	AllowListed bool `json:"allow_listed,omitempty"`
	Overridden  bool `json:"overridden,omitempty"`
	// Unknown lists what a real request has and a look-up lacks: "cost", "limit" and "ip".
	Unknown     []string `json:"unknown,omitempty"`
	LastRefusal *refusal `json:"last_refusal,omitempty"`
}

// A key is what a query names, with its usage at the time of the look-up.
type key struct {
	rule    *core.Rule
	request *core.Request
	usage   core.Usage
	shared  bool
	// ruleLimit is what the rule has chosen for the key's real requests, or zero if none is known.
	ruleLimit core.Limit
}

// guessesLimit reports whether LimitFor may give the key's real requests a different limit from the
// one in k's usage.
func (k *key) guessesLimit() bool {
	return k.rule.LimitFor != nil && !k.usage.Overridden && k.ruleLimit == (core.Limit{})
}

// checkSure fails if k's limit is a guess from a digest, which does not tell LimitFor whose limit is meant.
func (k *key) checkSure() *problem {
	parts := k.rule.Key.Parts()
	lacks := func(part string) bool { return !hasPart(k.request, part) }
	if !k.guessesLimit() || k.request.Digest == (core.KeyDigest{}) || !slices.ContainsFunc(parts, lacks) {
		return nil
	}
	return problemf(http.StatusConflict, "nothing was changed: rule %q chooses each client's limit, and a digest does not say which this one has; %s", k.rule.Name, askFor(parts))
}

// ruleNamed returns the named rule, which must be in force, and whether other replicas share its
// counters.
func (h *Handler) ruleNamed(name string) (_ *core.Rule, shared bool, _ *problem) {
	stats := h.limiter.Stats()
	i := slices.IndexFunc(stats.Rules, func(r core.RuleStats) bool { return r.Rule.Name == name })
	if i < 0 {
		return nil, false, problemf(http.StatusNotFound, "no rule in force is named %.128q", name)
	}
	rule := &stats.Rules[i].Rule
	return rule, stats.Shared != nil && !rule.Local && stats.Rules[i].Adaptive == nil, nil
}

// find looks up the key that q names, and puts its client's name in c, even if the store fails.
func (h *Handler) find(ctx context.Context, q *query, c *change) (*key, *problem) {
	rule, shared, failure := h.ruleNamed(q.Rule)
	if failure != nil {
		return nil, failure
	}
	req, err := q.request(rule)
	if err != nil {
		return nil, problemf(http.StatusBadRequest, "%v", err)
	}
	k := &key{rule: rule, request: req, shared: shared}
	if err := k.ruleLimit.UnmarshalText([]byte(q.RuleLimit)); err != nil {
		return nil, problemf(http.StatusBadRequest, "rule_limit: %s", withoutPrefix(err))
	}
	c.Client = h.nameOf(k, describe(req))
	// A digest alone would not tell Config.Plan or LimitFor whose limit, and so whose ban, is meant.
	if user, ok := strings.CutPrefix(c.Client, "user="); ok && q.Digest != "" && len(rule.Key.Parts()) == 1 {
		req.User = cmp.Or(req.User, user)
	}
	if failure := h.peek(ctx, k, "nothing was looked up or changed"); failure != nil {
		return nil, failure
	}
	c.Client = k.usage.Client
	// The last request that any replica has noted shows what LimitFor makes of a real one.
	if limit := h.sightingsOf(k).limit; rule.LimitFor != nil && limit != (core.Limit{}) && limit != k.ruleLimit {
		k.ruleLimit = limit
		if failure := h.peek(ctx, k, "nothing was looked up or changed"); failure != nil {
			return nil, failure
		}
	}
	return k, h.checkNetwork(ctx, k, q.network)
}

// nameOf returns the best name that this replica has for k's client.
func (h *Handler) nameOf(k *key, described string) string {
	digest := k.request.Digest
	if digest == (core.KeyDigest{}) {
		return described
	}
	return h.names.of(digest, described)
}

// peek brings k's usage up to date. upshot tells the operator the consequence if the store fails.
func (h *Handler) peek(ctx context.Context, k *key, upshot string) *problem {
	usage, err := h.limiter.Peek(core.WithRuleLimit(ctx, k.ruleLimit), k.rule.Name, k.request)
	if errors.Is(err, core.ErrNoKey) {
		return problemf(http.StatusBadRequest, "rule %q counts by %s; %s", k.rule.Name, k.rule.Key, askFor(k.rule.Key.Parts()))
	} else if err != nil {
		return h.problemOf(err, upshot)
	}
	k.usage = usage
	k.usage.Client = h.nameOf(k, usage.Client)
	return nil
}

func askFor(parts []string) string {
	ask := "give the client's " + strings.Join(parts, " and ")
	if !slices.Contains(parts, "ip") {
		ask += ", or its ip in place of what it lacks"
	}
	return ask
}

// checkNetwork refuses a network that holds several clients, since an action would reach only the
// first client. The two halves of such a network have different keys.
func (h *Handler) checkNetwork(ctx context.Context, k *key, network netip.Prefix) *problem {
	if !network.IsValid() || network.IsSingleIP() {
		return nil
	}
	req := *k.request
	addr := k.request.IP.As16()
	bit := network.Bits() + 128 - network.Addr().BitLen() // An IPv4 address is in the last 32 bits.
	addr[bit/8] ^= 0x80 >> (bit % 8)
	req.IP = netip.AddrFrom16(addr)
	other := &key{rule: k.rule, request: &req}
	failure := h.peek(ctx, other, "nothing was looked up or changed")
	if failure == nil && other.usage.Client != k.usage.Client {
		return problemf(http.StatusBadRequest, "%s holds many clients, such as %s; give one, or deny the network", network, k.usage.Client)
	}
	return failure
}

// actOnKey applies c's action, which is a look-up, reset, ban or unban, to the key that q names.
func (h *Handler) actOnKey(ctx context.Context, q *query, c *change) (*keyState, *problem) {
	k, failure := h.find(ctx, q, c)
	if failure != nil {
		return nil, failure
	}
	if c.Action == actionLookup {
		return h.keyState(k), nil
	}
	if failure := k.checkSure(); failure != nil {
		return nil, failure
	}
	ctx = core.WithRuleLimit(ctx, k.ruleLimit)
	var err error
	switch c.Action {
	case core.ActionBan:
		err = h.limiter.Ban(ctx, q.Rule, k.request, q.length)
	case core.ActionUnban:
		err = h.limiter.Unban(ctx, q.Rule, k.request)
	default:
		err = h.limiter.Reset(ctx, q.Rule, k.request)
	}
	if err != nil {
		return nil, h.problemOf(err, inDoubt)
	}
	c.made = true
	earlierBan := k.usage.BannedUntil
	if failure := h.peek(ctx, k, "the "+string(c.Action)+" is done but its result cannot be shown"); failure != nil {
		return nil, failure
	}
	s := h.keyState(k)
	if c.Action == core.ActionBan && !earlierBan.IsZero() && earlierBan.Equal(s.BannedUntil) {
		s.LongerBanStands = true
		c.LongerBanStands = true
		c.Duration = ""
	}
	return s, nil
}

func (h *Handler) keyState(k *key) *keyState {
	u := &k.usage
	s := &keyState{
		Rule: k.rule.Name, Client: u.Client, Limit: u.Limit.String(), Replica: h.config.Replica, Shared: k.shared,
		Used: u.Used, Reset: u.Reset, RetryAfter: u.RetryAfter.Seconds(), BannedUntil: u.BannedUntil,
		Denied: u.Denied, AllowListed: u.Allowed, Overridden: u.Overridden,
	}
	if u.Capacity != math.MaxInt64 {
		s.Capacity = &u.Capacity
		s.Remaining = &u.Remaining
	}
	if k.rule.Cost != nil {
		s.Unknown = append(s.Unknown, "cost")
	}
	if k.guessesLimit() {
		s.Unknown = append(s.Unknown, "limit")
	}
	if !k.request.IP.IsValid() && !isCrowd(k.rule) {
		s.Unknown = append(s.Unknown, "ip")
	}
	s.LastRefusal = h.sightingsOf(k).refusal
	return s
}

// isCrowd reports whether each of the rule's keys is shared by all clients.
func isCrowd(rule *core.Rule) bool {
	return !slices.ContainsFunc(rule.Key.Parts(), func(part string) bool { return part != "route" && part != "event" })
}
