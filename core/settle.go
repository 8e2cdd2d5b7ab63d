package core

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/core/internal/charges"
)

// ContextKey is only for an adapter whose framework has a context.Context of its own that does not
// lead to the request's context, as Gin has. If the framework's context returns the request's context
// under this key, handlers can pass either to [Settle] and [Outcome].
const ContextKey = charges.ContextKey

// Outcome sets the status that Refund and ResetOn get for the request of ctx,
// in place of the one on the wire: for a login page that answers 200 to a wrong
// password, say.
func Outcome(ctx context.Context, status int) { charges.FromContext(ctx).SetStatus(status) }

// Settle corrects what the request of ctx has reserved under the named rule to
// what it really used. What is left goes back to the window that was charged.
// What is over is charged now, even into debt. Settle works after ctx has been
// cancelled, and wins over the rule's Refund.
//
// It returns an error if actual is negative, if the request holds no such
// reservation or has settled it, if its work has ended and [Config.OnCharge] has
// had the cost, or if the store fails and the rule does not have [FailLocal].
func Settle(ctx context.Context, rule string, actual int64) error {
	if err := charges.FromContext(ctx).Settle(rule, actual); err != nil {
		return fmt.Errorf("sluice: %w", err)
	}
	return nil
}
