package event

import (
	"context"
	"errors"
	"strings"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/respond"
)

// An Event is one message from a client.
type Event struct {
	// Name is what a rule's Events and [core.ByEvent] see. It may be any text
	// from the client.
	Name string
	// Size is the message's length in bytes, for a rule whose Cost is [Size].
	Size int
	// Reply tells the client that the event was refused or has timed out. If it
	// is nil, the event is dropped silently. It is called at most once, and may
	// run at the same time as any handler or another event's Reply.
	Reply func(Refusal)
}

// A Handler does an event's work. Its context has the handshake's values, works
// with [core.Settle] and [core.Outcome], and ends at a rule's Timeout or when
// the guard closes. To a rule's Refund and ResetOn, no error is 200 and an
// error is 500.
type Handler func(context.Context) error

// Size is a [core.Rule.Cost] that charges an event its length in bytes.
func Size(r *core.Request) int64 { return r.Size }

// A Refusal is what a client is told, ready to be sent as JSON.
type Refusal struct {
	// Event is the event's name, cut to 128 bytes.
	Event   string      `json:"event,omitempty"`
	Message string      `json:"error"`
	Reason  core.Reason `json:"reason"`
	// Rule is "" for a refusal by a deny list or by [Config.MaxPending].
	Rule string `json:"rule,omitempty"`
	// RetryAfter is in seconds, rounded up. It is 0 if waiting will not help.
	RetryAfter int64 `json:"retry_after,omitempty"`
}

const maxEchoedName = 128

// RefusalOf returns what to tell a client about an error from [Sockets.Open].
// It is the zero Refusal unless err is a [*core.RefusedError].
func RefusalOf(err error) Refusal {
	refused, ok := errors.AsType[*core.RefusedError](err)
	if !ok {
		return Refusal{}
	}
	return Refusal{Message: refused.Message, Reason: refused.Reason, Rule: refused.Rule, RetryAfter: respond.Seconds(refused.RetryAfter)}
}

func (e *Event) reply(err *core.RefusedError) {
	if e.Reply != nil {
		refusal := RefusalOf(err)
		refusal.Event = strings.ToValidUTF8(e.Name[:min(len(e.Name), maxEchoedName)], "")
		e.Reply(refusal)
	}
}
