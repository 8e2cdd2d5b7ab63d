package core

import (
	"context"
	"encoding/binary"
	"net/http"

	"github.com/sluice/sluice/core/internal/header"
	"github.com/sluice/sluice/core/internal/intercept"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/store"
)

// An Adapter is a framework's side of [Gate.Serve].
type Adapter interface {
	Source

	// Next runs the rest of the framework's chain, with w and r in place of
	// those given to Serve. Unless done is nil, the adapter calls it with the
	// status that the client gets, which may be after Next has returned.
	Next(w http.ResponseWriter, r *http.Request, done func(status int))
}

// Serve is [Gate.Enter] and [Pass.Done] for an HTTP request, with the headers,
// the timeout and the pacing. It is all that an adapter needs.
//
// It returns nil if the handler has answered. Otherwise the adapter must stop
// its chain and call the refusal's ServeHTTP.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, adapter Adapter) *RefusedError {
	ctx := r.Context()
	a := g.begin()
	a.req.HTTP, a.req.Source = r, adapter
	a.outer, _ = ctx.Value(visitKey{}).(*visit)
	_ = a.enter(ctx) // the pass says so too
	if !a.pass.Allowed {
		refused := g.limiter.refused(a.pass)
		a.setHeaders(w.Header(), new(header.Values))
		setRefusalHeaders(w.Header(), &a.pass)
		a.end()
		return refused
	}
	if len(a.claims) == 0 && a.pass.ticket == nil {
		a.end()
		adapter.Next(w, r, nil)
		return nil
	}

	v, t := a.newVisit(r), a.pass.ticket
	a.setHeaders(w.Header(), &v.headers)
	a.end()
	defer v.copyBack(r)
	if t == nil {
		adapter.Next(w, &v.request, nil)
		return nil
	}
	return t.serve(w, &v.request, adapter)
}

// refused returns a refusal that can write itself.
func (l *Limiter) refused(pass Pass) *RefusedError {
	e := &RefusedError{Pass: pass, onRefuse: l.config.OnRefuse}
	if pass.rule != nil && pass.rule.OnRefuse != nil {
		e.onRefuse = pass.rule.OnRefuse
	}
	return e
}

// A visit is an HTTP request's stay inside one gate. It is the context that
// tells later gates what has been charged, and holds all else that the stay
// needs, so that a request makes one allocation.
type visit struct {
	context.Context
	outer   *visit
	marks   []uint64
	room    [2]uint64 // for the usual number of marks
	headers header.Values
	request http.Request
}

type visitKey struct{}

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// mark stands for a key under a rule's name.
func mark(r *rule, key *store.Digest) uint64 { return r.id ^ binary.LittleEndian.Uint64(key[:]) }

func (a *attempt) newVisit(r *http.Request) *visit {
	v := &visit{Context: r.Context(), outer: a.outer}
	v.marks = v.room[:0]
	for i := range a.claims {
		v.marks = append(v.marks, mark(a.claims[i].rule, &a.ops[i].Key))
	}
	v.request = *r.WithContext(v)
	return v
}

// copyBack shows the request's owner what the handler has put in the copy.
// net/http removes a form's temporary files only if it finds them there.
func (v *visit) copyBack(r *http.Request) {
	if v.request.MultipartForm != r.MultipartForm {
		r.MultipartForm = v.request.MultipartForm
	}
	if v.request.Pattern != r.Pattern {
		r.Pattern = v.request.Pattern
	}
}

// serve runs the handler under the ticket. It changes r, which is the visit's copy.
func (t *ticket) serve(w http.ResponseWriter, r *http.Request, adapter Adapter) (timedOut *RefusedError) {
	client := r.Context()
	ctx, cancel := Pass{ticket: t}.Context(client)
	defer cancel()
	*r = *r.WithContext(ctx)

	returned := false
	defer func() {
		if t.release(); !returned {
			t.conclude(statusPanicked)
		}
	}()
	var done func(int)
	if len(t.charges) > 0 {
		done = func(status int) {
			if client.Err() != nil || !returned && t.overdue() { // once it has returned, release has checked
				status = statusUnknown
			}
			t.conclude(status)
		}
	}
	if len(t.slots.ops) > 0 {
		w = intercept.OnHijack(w, t.retain)
	}
	if t.timeout != nil {
		refused, request := t.limiter.refused(t.timeout.Pass), r.WithContext(client)
		guard := intercept.NewGuard(w, request, t.deadline, func(w http.ResponseWriter) { t.answerLate(w, request, refused) })
		w = guard.Writer
		defer func() {
			if guard.Stop() {
				timedOut = &RefusedError{Pass: refused.Pass, answered: true}
			}
		}()
	}
	if t.down != nil || t.up != nil {
		w = pace.Stream(w, r, t.down, t.up)
	}
	adapter.Next(w, r, done)
	returned = true
	return nil
}

// answerLate writes a timeout. It runs on a timer's goroutine, where a panic in
// the user's code would end the process.
func (t *ticket) answerLate(w http.ResponseWriter, r *http.Request, refused *RefusedError) {
	defer func() {
		if cause := recover(); cause != nil {
			t.limiter.log.panicked(t.timeout.rule, cause)
			w.WriteHeader(refused.Status)
		}
	}()
	t.overdue()
	setRefusalHeaders(w.Header(), &refused.Pass)
	refused.ServeHTTP(w, r)
}
