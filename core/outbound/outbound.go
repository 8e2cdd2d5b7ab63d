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
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/admit"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/respond"
)

// Transport returns a transport that sends each request through base once the gate's
// rules allow it. A nil base is [http.DefaultTransport].
//
// A call waits for its quota and its slots for as long as its context allows, and no longer than a
// rule's Wait, if the rule sets one. A call that cannot go fails with a [*core.RefusedError] or its
// context's error, and is not sent. The host of the call's URL takes the place of the client's IP, so
// a rule with no Key counts by host. Slots are held until the response's body is closed.
//
// An answer pauses the call's key as [core.Limiter.Pause] does, for up to an hour, if it is a 403, 429,
// 503 or 529 with Retry-After, or if its headers say that a quota is spent and when that ends. The
// headers of GitHub, OpenAI, Anthropic, Discord and the IETF's drafts are known; for others, use
// [PauseFor]. The answer is returned as it is, and nothing is sent again.
//
// A 503 or 529 pauses the host, or all of the call's keys if no rule counts by host. Any other answer
// pauses the call's narrower keys, such as its token, and pauses the host only if no rule has such a key.
func Transport(gate *core.Gate, base http.RoundTripper, options ...Option) http.RoundTripper {
	if gate == nil {
		panic("outbound: the gate is nil; make one with Limiter.Gate, and check its error")
	}
	t := &transport{gate: gate, base: base, pauseFor: askedPause}
	for _, option := range options {
		option(t)
	}
	return t
}

// An Option changes what a [Transport] does.
type Option func(*transport)

// PauseFor replaces the transport's reading of a vendor's answer. f gets every answer, and returns how
// long to pause, or 0 for no pause. A pause is still an hour at most. If f reads the body, it must
// replace the body with one that gives the caller the same bytes.
func PauseFor(f func(*http.Response) time.Duration) Option {
	if f == nil {
		panic("outbound: the function of PauseFor is nil; to pause for nothing, give one that returns 0")
	}
	return func(t *transport) { t.pauseFor = f }
}

type transport struct {
	gate     *core.Gate
	base     http.RoundTripper // If base is nil, http.DefaultTransport is used.
	pauseFor func(*http.Response) time.Duration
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
	if d := t.pauseFor(answer); d > 0 {
		call.Pause(min(d, maxPause), respond.IsOverloaded(answer.StatusCode))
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
