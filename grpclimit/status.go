package grpclimit

import (
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
)

// Status returns what the interceptors answer for a refusal. It serves a handler
// that asks a gate of its own. Nothing in it comes from the client's key.
func Status(refusal core.Pass) *status.Status {
	code := codeFor(refusal)
	info := &errdetails.ErrorInfo{Domain: "sluice", Reason: strings.ToUpper(string(refusal.Reason))}
	if refusal.Rule != "" {
		info.Metadata = map[string]string{"rule": refusal.Rule}
	}
	var details []protoadapt.MessageV1
	if refusal.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(refusal.RetryAfter)})
	}
	message := strings.ToValidUTF8(refusal.Message, "\uFFFD")
	switch refusal.Reason {
	case core.ReasonLimit, core.ReasonNeverFits, core.ReasonBanned, core.ReasonBusy, core.ReasonDropped:
		details = append(details, &errdetails.QuotaFailure{Violations: []*errdetails.QuotaFailure_Violation{
			{Subject: "rule:" + refusal.Rule, Description: message},
		}})
	default:
	}
	plain := status.New(code, message)
	if detailed, err := plain.WithDetails(append(details, info)...); err == nil {
		return detailed
	}
	return plain
}

// codeFor goes by the refusal's HTTP status, so that a rule's own Status counts.
func codeFor(refusal core.Pass) codes.Code {
	switch {
	case refusal.Allowed:
		return codes.OK
	case refusal.Reason == core.ReasonTimeout: // not UNAVAILABLE, which says that a retry is safe
		return codes.DeadlineExceeded
	case refusal.Reason == core.ReasonCanceled:
		return codes.Canceled
	}
	switch refusal.Status {
	case http.StatusBadRequest, http.StatusUnsupportedMediaType:
		return codes.InvalidArgument
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound:
		return codes.NotFound
	case http.StatusConflict:
		return codes.Aborted
	case http.StatusServiceUnavailable:
		return codes.Unavailable
	}
	return codes.ResourceExhausted
}

const (
	pushbackKey = "grpc-retry-pushback-ms"
	noRetry     = "-1"
	maxJitter   = time.Second
	maxPushback = math.MaxInt32*time.Millisecond - maxJitter // for clients that read 32 bits
)

// pushback returns how long a client's retry policy should wait, or noRetry. A client
// sleeps for just that long, with no jitter, and even if its deadline comes first.
func pushback(ctx context.Context, refusal core.Pass) string {
	wait := refusal.RetryAfter
	if wait <= 0 || wait > maxPushback || refusal.Reason == core.ReasonBanned {
		return noRetry
	}
	spread := min(wait/5, maxJitter)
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
