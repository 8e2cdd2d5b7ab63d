package work

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/respond"
)

// A Chain is the rest of a framework's handlers, as core.Adapter describes it.
type Chain interface {
	Base(http.ResponseWriter) http.ResponseWriter
	Next(w http.ResponseWriter, r *http.Request, done func(status int))
}

// Serve runs the chain as the work, and returns the work's timeout if the timeout has answered in the
// handler's place. r is the handler's own copy of the request, with the work's context. client is the
// original request's context.
func (w *Work) Serve(client context.Context, writer http.ResponseWriter, r *http.Request, chain Chain) (answered Timeout) {
	var rpc *respond.RPC
	returned := false
	defer func() {
		cause := recover()
		// A reverse proxy aborts in this way when either side hangs up. The client has had a status,
		// and the status was not 500.
		aborted := cause == any(http.ErrAbortHandler)
		switch left := client.Err() != nil; {
		case left && (returned || aborted):
			w.Leave(w.response.statusBeforeLeaving(rpc))
		case left || aborted:
			w.End(finish.Left)
		case returned:
			w.End(finish.Answered)
		default:
			w.End(finish.Panicked)
		}
		if cause != nil {
			panic(cause)
		}
	}()

	if w.NeedsStatus() {
		rpc = respond.NewRPC(r)
	}
	if w.Connection != nil || w.timeout != nil || w.Pacing != nil || w.NeedsStatus() || w.monitors != nil {
		writer = chain.Base(writer)
	}
	if w.Connection != nil {
		writer = w.Connection.Wrap(writer, r)
	}
	if w.timeout != nil {
		var watch *respond.Timeout
		watch, writer = respond.NewTimeout(writer, r, r.WithContext(client), w.Deadline(), w.timeout)
		defer func() {
			if watch.Stop() {
				answered = w.timeout
			}
		}()
	}
	if w.Pacing != nil {
		writer = w.Pacing.Wrap(writer, r)
	}
	for _, monitor := range w.monitors {
		writer = monitor.Wrap(writer, r)
	}
	var done func(status int)
	if rpc != nil {
		writer = rpc.Watch(writer)
		done = w.answerRPC(rpc, writer.Header())
	} else if w.NeedsStatus() {
		done = w.Answer
	}
	if done != nil {
		writer = w.response.watch(client, writer, w.bill)
	}
	chain.Next(writer, r, done)
	returned = true
	if w.bill != nil && w.bill.HasListeners() && !w.IsAnswered() {
		// An error handler that writes nothing never gives the status, and the charges must be
		// reported all the same. The server ends the context after the error handler returns.
		context.AfterFunc(client, func() { w.Answer(0) })
	}
	return nil
}

// answerRPC returns a function that gives the call's own status in place of a 200.
func (w *Work) answerRPC(rpc *respond.RPC, h http.Header) func(status int) {
	return func(status int) {
		if status == http.StatusOK && (w.bill == nil || !w.bill.HasStatus()) {
			status = rpc.Status(h)
		}
		w.Answer(status)
	}
}
