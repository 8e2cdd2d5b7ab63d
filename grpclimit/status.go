package grpclimit

import (
	"net/http"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
)

// Status returns what the interceptors answer for a refusal. It serves a handler
// that asks a gate of its own. Nothing in it comes from the client's key.
func Status(refusal core.Pass) *status.Status {
	code, message := codeFor(refusal), strings.ToValidUTF8(refusal.Message, "\uFFFD")
	if code == codes.OK {
		return status.New(code, message)
	}
	d := new(details)
	if refusal.RetryAfter > 0 {
		d.delay.Seconds, d.delay.Nanos = int64(refusal.RetryAfter/time.Second), int32(refusal.RetryAfter%time.Second)
		d.retry.RetryDelay = &d.delay
		d.add("type.googleapis.com/google.rpc.RetryInfo", &d.retry)
	}
	switch refusal.Reason {
	case core.ReasonLimit, core.ReasonNeverFits, core.ReasonBanned, core.ReasonBusy, core.ReasonDropped:
		d.violation.Subject, d.violation.Description = "rule:"+refusal.Rule, message
		d.violations[0], d.quota.Violations = &d.violation, d.violations[:]
		d.add("type.googleapis.com/google.rpc.QuotaFailure", &d.quota)
	default:
	}
	d.info.Domain, d.info.Reason = "sluice", strings.ToUpper(string(refusal.Reason))
	if refusal.Rule != "" {
		d.info.Metadata = map[string]string{"rule": refusal.Rule}
	}
	d.add("type.googleapis.com/google.rpc.ErrorInfo", &d.info)
	d.status.Code, d.status.Message, d.status.Details = int32(code), message, d.list[:d.n]
	return status.FromProto(&d.status)
}

// details is the messages of a status in one allocation, as a flood is mostly refusals.
type details struct {
	delay      durationpb.Duration
	retry      errdetails.RetryInfo
	violation  errdetails.QuotaFailure_Violation
	violations [1]*errdetails.QuotaFailure_Violation
	quota      errdetails.QuotaFailure
	info       errdetails.ErrorInfo

	status spb.Status
	n      int
	list   [3]*anypb.Any
	packed [3]anypb.Any
	room   [3][96]byte // for the usual names and messages
}

// add leaves out a detail that cannot be encoded.
func (d *details) add(typeURL string, detail proto.Message) {
	if value, err := (proto.MarshalOptions{}).MarshalAppend(d.room[d.n][:0], detail); err == nil {
		packed := &d.packed[d.n]
		packed.TypeUrl, packed.Value, d.list[d.n] = typeURL, value, packed
		d.n++
	}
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
