package admit

import (
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/work"
)

// A Call is an outbound request that a gate has allowed.
type Call struct {
	// Work is nil if there is nothing to finish.
	Work *work.Work
	// Pause holds back the keys that stand for the other service if wholeHost is set, and
	// otherwise those that stand for this caller of the service.
	Pause func(d time.Duration, wholeHost bool)
}

// A Sender is a gate's entry point for outbound requests. A gate embeds a Sender, so that package
// outbound can reach the entry point with no method that users could see.
type Sender struct {
	send func(*http.Request) (Call, error)
}

// NewSender returns a sender that decides with send.
func NewSender(send func(*http.Request) (Call, error)) Sender { return Sender{send} }

func (s *Sender) entry() *Sender { return s }

// Send decides on r at the gate. The error is the refusal, or the error of r's context.
func Send(gate interface{ entry() *Sender }, r *http.Request) (Call, error) {
	return gate.entry().send(r)
}
