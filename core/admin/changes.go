package admin

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const maxChanges = 10

// A change is what an operator has done, or tried to do, through this replica.
type change struct {
	Time     time.Time   `json:"time"`
	Action   core.Action `json:"action"`
	Rule     string      `json:"rule"`
	Client   string      `json:"client"`
	Operator string      `json:"operator"`
	Limit    string      `json:"limit,omitempty"`
	Duration string      `json:"duration,omitempty"`
	Failed   bool        `json:"failed,omitempty"`
	// Warning says why a change that has been made may have no effect.
	Warning string `json:"warning,omitempty"`
	// LongerBanStands is set, in place of Duration, for a ban that has changed nothing.
	LongerBanStands bool `json:"longer_ban_stands,omitempty"`

	from netip.Addr // This is the operator's address.
	made bool       // The change has been made, even if a later step has failed.
}

// A changeLog holds the latest changes, newest first.
type changeLog struct {
	mu   sync.Mutex
	list []change
}

func (l *changeLog) add(c change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list = append([]change{c}, l.list[:min(len(l.list), maxChanges-1)]...)
}

func (l *changeLog) recent() []change {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]change{}, l.list...)
}

// record logs a change, or why the change has failed. These lines are never sampled, since only an
// operator can cause them. An invalid request is logged but not listed.
func (h *Handler) record(ctx context.Context, c *change, failure *problem) {
	c.Failed = failure != nil && !c.made
	if c.Failed && failure.Status == http.StatusPreconditionRequired {
		return // The operator has only been asked to confirm.
	}
	if !c.Failed || failure.Status == http.StatusServiceUnavailable {
		h.changes.add(*c)
	}
	log := h.limiter.Logger().With("action", string(c.Action), "rule", c.Rule, "client", c.Client, "operator", c.Operator)
	if c.from.IsValid() {
		log = log.With("operator_ip", c.from.String())
	}
	if c.Limit != "" {
		log = log.With("limit", c.Limit)
	}
	if c.Duration != "" {
		log = log.With("duration", c.Duration)
	}
	if c.LongerBanStands {
		log = log.With("longer_ban_stands", true)
	}
	if c.Warning != "" {
		log = log.With("warning", c.Warning)
	}
	switch {
	case c.Failed:
		log.ErrorContext(ctx, "sluice: an operator's change failed", "error", cmp.Or(failure.Cause, failure.Detail))
	case c.Action == core.ActionReset, c.Action == core.ActionBan, c.Action == core.ActionUnban:
		log.InfoContext(ctx, "sluice: an operator changed a key")
	default:
		log.InfoContext(ctx, "sluice: an operator changed an override")
	}
}
