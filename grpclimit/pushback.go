package grpclimit

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/sluice/sluice/core"
)

const (
	// retryAfterKey has the wait as HTTP gives it, in whole seconds, for a gateway to pass on.
	retryAfterKey = "retry-after"

	pushbackKey = "grpc-retry-pushback-ms"
	noRetry     = "-1"
	maxJitter   = time.Second
	// maxPushback bounds how long a client with no deadline sleeps between attempts.
	maxPushback = time.Minute
)

// takesPushback reports whether a refusal with the code should carry a pushback. Retry
// policies do not list the codes that blame the request, so those need none. It would do
// harm: noRetry costs the whole channel a token of its retryThrottling, whatever the code (gRFC A6).
func takesPushback(code codes.Code) bool {
	switch code {
	case codes.PermissionDenied, codes.InvalidArgument, codes.Unauthenticated, codes.NotFound:
		return false
	default:
		return true
	}
}

// pushback returns how long a client's retry policy should wait, or noRetry. A client
// sleeps for just that long, with no jitter, and even if its deadline comes first.
func pushback(ctx context.Context, refusal core.Pass) string {
	wait := refusal.RetryAfter
	if wait <= 0 || wait > maxPushback || refusal.Reason == core.ReasonBanned {
		return noRetry
	}
	spread := min(wait/5, maxJitter, maxPushback-wait)
	if deadline, ok := ctx.Deadline(); ok {
		spare := time.Until(deadline) - wait
		if spare <= 0 {
			return noRetry
		}
		spread = min(spread, spare/2)
	}
	wait += rand.N(spread + 1)
	return strconv.FormatInt((wait + time.Millisecond - 1).Milliseconds(), 10)
}
