package core

import (
	"encoding/binary"
	"time"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/quota"
)

// A check is one rule, resolved for one request. It does not change once its resolver has returned it.
type check struct {
	rule  *rule
	quota *quota.Quota
	key   keypart.Value
	cost  int64
	rank  quota.Rank
	route quota.Route

	unsure      *body.Error // This says why the handler might read the request differently.
	conditional bool        // The rule's When has yet to be asked.
	exempt      bool        // The check exists only so that the handler has something to settle.
	overridden  bool        // The quota comes from an operator's override.
}

func (c *check) hasKey() bool { return c.key.Digest != [16]byte{} }

// client describes the key for a person.
func (c *check) client() string { return c.rule.key.Label(c.key.Bytes) }

// fault returns why the request cannot be counted under the rule, or "".
func (c *check) fault() Reason {
	switch {
	case c.quota.IsUnlimited():
		return ""
	case c.unsure == body.ErrFull:
		return ReasonBusy
	case c.unsure != nil || c.cost < 0:
		return ReasonBadRequest
	case c.key.State == keypart.Absent:
		return ReasonNoClient
	}
	return ""
}

// timeout returns the rule's Timeout if it applies to the request, and otherwise 0.
func (c *check) timeout() time.Duration {
	if c.exempt {
		return 0
	}
	return c.rule.timeout
}

// isReported reports whether OnCharge is called for the check.
func (c *check) isReported() bool { return !c.exempt && c.quota.IsReported() }

// chargeID identifies the rule's name and the key.
func (c *check) chargeID() uint64 {
	return c.rule.state.ID ^ binary.LittleEndian.Uint64(c.key.Digest[:])
}

// hasSeveralLimits reports whether more than one of the checks can hold the request up.
func hasSeveralLimits(checks []check) bool {
	limits := 0
	for i := range checks {
		if checks[i].quota.Limits() {
			limits++
		}
	}
	return limits > 1
}

// A chargedCheck is a check for which an outer gate has already charged.
type chargedCheck struct {
	check
	prior nested.PriorCharge
}

func giveBackPriorCharges(alreadyCharged []chargedCheck) {
	for i := range alreadyCharged {
		alreadyCharged[i].prior.GiveBack()
	}
}
