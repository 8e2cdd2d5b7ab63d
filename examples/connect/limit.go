package main

import (
	"errors"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
)

var errorWriter = connect.NewErrorWriter()

// refuse answers in the caller's protocol. A plain 429 would reach it as unavailable.
func refuse(w http.ResponseWriter, r *http.Request, pass core.Pass) {
	code := connect.CodeResourceExhausted
	switch {
	case pass.Reason == core.ReasonTimeout:
		code = connect.CodeDeadlineExceeded
	case pass.Status == http.StatusServiceUnavailable:
		code = connect.CodeUnavailable
	case pass.Status == http.StatusForbidden:
		code = connect.CodePermissionDenied
	case pass.Status == http.StatusBadRequest, pass.Status == http.StatusUnsupportedMediaType:
		code = connect.CodeInvalidArgument
	}
	refusal := connect.NewError(code, errors.New(pass.Message))
	retry, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(pass.RetryAfter)})
	if err == nil && pass.RetryAfter > 0 {
		refusal.AddDetail(retry)
	}
	_ = errorWriter.Write(w, r, refusal) // the client may have gone
}
