// Package outbound keeps the calls that a service makes within another service's limits.
//
//	client := &http.Client{Transport: outbound.Transport(gate, nil)}
//
// With a shared store, the limits and the other service's requests for a pause hold for all replicas.
package outbound

import (
	"context"
	"errors"
	"net/http"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/admit"
	"github.com/sluice/sluice/core/internal/pace"
)

// Transport returns a transport that sends each request through base once the gate's
// rules allow it. A nil base is [http.DefaultTransport].
//
// A call waits for its quota and its slots for as long as its context allows, and no longer than a
// rule's Wait, if the rule sets one. A call that cannot go fails with a [*core.RefusedError] or its
// context's error, and is not sent. The host of the call's URL takes the place of the client's IP, so
// a rule with no Key counts by host. Slots are held until the response's body is closed.
//
// An answer of 429 or 503 with Retry-After pauses the call's key as [core.Limiter.Pause]
// does, for up to an hour. The answer is returned as it is, and nothing is sent again.
func Transport(gate *core.Gate, base http.RoundTripper) http.RoundTripper {
	if gate == nil {
		panic("outbound: the gate is nil; make one with Limiter.Gate, and check its error")
	}
	return &transport{gate, base}
}

type transport struct {
	gate *core.Gate
	base http.RoundTripper // If base is nil, http.DefaultTransport is used.
}

func (t *transport) next() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}

// CloseIdleConnections passes on [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.next()}).CloseIdleConnections()
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	caller := r.Context()
	r = r.WithContext(caller) // A key may replace the copy's body.
	call, err := t.enter(r)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A transport must close the body, and err matters more.
		}
		return nil, err
	}
	ctx, cancel := call.Work.Context(caller)
	status := 0
	end := func() {
		call.Work.Done(status)
		cancel()
	}
	var resp *http.Response
	defer func() {
		if resp == nil { // The call has failed or panicked, but may have arrived.
			end()
		}
	}()
	r = r.WithContext(ctx)
	r.Body = pace.Of(call.Work).Body(ctx, pace.Upload, r.Body)
	answer, err := t.next().RoundTrip(r)
	if err != nil {
		return nil, timeoutOr(ctx, err)
	}
	if d := retryAfter(answer); d > 0 {
		call.Pause(d)
	}
	resp = answer
	status = answer.StatusCode
	resp.Body = newBody(ctx, resp.Body, pace.Of(call.Work), end)
	return resp, nil
}

// enter returns an allowed call, or the reason why the request is not sent.
func (t *transport) enter(r *http.Request) (admit.Call, error) {
	if r.URL == nil || r.URL.Host == "" {
		return admit.Call{}, errors.New("outbound: the request's URL has no host")
	}
	return admit.Send(t.gate, r)
}

// timeoutOr returns the refusal with which a rule's Timeout has ended ctx, or else err.
func timeoutOr(ctx context.Context, err error) error {
	if refused, ok := errors.AsType[*core.RefusedError](context.Cause(ctx)); ok {
		return refused
	}
	return err
}
