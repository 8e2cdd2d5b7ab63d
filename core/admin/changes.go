package admin

import (
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const maxChanges = 10

// A change is a reset, ban or unban that an operator has made.
type change struct {
	Time     time.Time `json:"time"`
	Action   string    `json:"action"`
	Rule     string    `json:"rule"`
	Client   string    `json:"client"`
	Operator string    `json:"operator"`
	Duration string    `json:"duration,omitempty"`
	Failed   bool      `json:"failed,omitempty"`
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

// record logs a change, and the store's error if it had one. It is never
// sampled, since only an operator can cause it.
func (h *Handler) record(r *http.Request, c change, err error) {
	h.changes.add(c)
	// With a user and a plan given, the service's own functions are not asked for them.
	from := h.limiter.Identify(core.Request{HTTP: r, User: "-", Plan: "-"}).IP
	log := h.limiter.Logger().With("action", c.Action, "rule", c.Rule, "client", c.Client, "operator", c.Operator)
	if from.IsValid() {
		log = log.With("operator_ip", from.String())
	}
	if c.Duration != "" {
		log = log.With("duration", c.Duration)
	}
	if err != nil {
		log.ErrorContext(r.Context(), "sluice: an operator's change failed", "error", err)
	} else {
		log.InfoContext(r.Context(), "sluice: an operator changed a key")
	}
}
