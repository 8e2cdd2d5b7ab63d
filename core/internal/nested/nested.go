// Package nested lets an HTTP request that meets one rule twice be charged once.
//
// A gate that allows a request runs the handler in a [Scope], which has an excuse
// for each rule and key that the request passed. An excuse serves one inner
// gate, and only until the handler returns. That gate's scope has a new one, so
// a chain of any length costs one charge, while a handler that sends many
// requests through the router pays for all but the first.
//
// A gate that has one mount, and nothing to finish, leaves its excuses in [Marks] instead.
package nested

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"sort"
	"sync/atomic"
)

// A Scope is a request's stay inside one gate. It is the context of the handler's request.
type Scope struct {
	context.Context
	// Request is the handler's copy of the request.
	Request http.Request

	outer   *Scope
	uri     string
	header  http.Header
	excuses []excuse  // in order of id
	room    [1]excuse // for the usual number
	lent    []Excuse  // Outer ones that are free again when this scope closes.
	closed  atomic.Bool
}

// An excuse stands for a request's passing one rule with one key. Its mark is odd while it is free.
type excuse struct {
	id   uint64
	mark atomic.Uint64
}

// An Excuse is one that an inner gate has taken.
type Excuse struct {
	place *atomic.Uint64
	mark  uint64
}

// GiveBack lets another inner gate take the excuse.
func (e Excuse) GiveBack() { e.place.CompareAndSwap(e.mark-1, e.mark) }

type scopeKey struct{}

// Value implements [context.Context].
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// Of returns the innermost scope that r is in, or nil. A new request that a handler
// makes with its own context is in none: it has another RequestURI, and other headers.
func Of(r *http.Request) *Scope {
	s, _ := r.Context().Value(scopeKey{}).(*Scope)
	for s != nil && s.closed.Load() {
		s = s.outer
	}
	if s == nil || s.uri != r.RequestURI && !sameMap(s.header, r.Header) {
		return nil
	}
	return s
}

func sameMap(a, b http.Header) bool {
	return a != nil && reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// Open makes s the scope of r and a child of ctx, inside outer. It has an excuse for each of
// the ids, which it sorts, and gives the lent excuses back when it closes.
func (s *Scope) Open(ctx context.Context, r *http.Request, outer *Scope, ids []uint64, lent []Excuse) {
	s.Context, s.outer, s.lent = ctx, outer, lent
	s.uri, s.header = r.RequestURI, r.Header
	s.Request = *r.WithContext(s)
	s.excuses = slices.Grow(s.room[:0], len(ids))[:len(ids)]
	slices.Sort(ids)
	for i, id := range ids {
		s.excuses[i].id = id
		s.excuses[i].mark.Store(1)
	}
}

// An Outer is the gates that a request is inside already. The zero Outer is none.
type Outer struct {
	Scope    *Scope
	Response Response
}

// find returns a free excuse with the id, or the zero Excuse.
func (o *Outer) find(id uint64) Excuse {
	for s := o.Scope; s != nil; s = s.outer {
		i := sort.Search(len(s.excuses), func(i int) bool { return s.excuses[i].id >= id })
		if i < len(s.excuses) && s.excuses[i].id == id && s.excuses[i].mark.Load() == 1 && !s.closed.Load() {
			return Excuse{&s.excuses[i].mark, 1}
		}
	}
	return o.Response.find(id)
}

// Has reports whether Take would find an excuse now.
func (o *Outer) Has(id uint64) bool { return o.find(id).place != nil }

// Take takes an excuse with the id, if one is free.
func (o *Outer) Take(id uint64) (_ Excuse, ok bool) {
	e := o.find(id)
	return e, e.place != nil && e.place.CompareAndSwap(e.mark, e.mark-1)
}

// Close ends the scope's excuses, and shows the owner of r what the handler has
// put in the copy. net/http removes a form's temporary files only if it finds them there.
func (s *Scope) Close(r *http.Request) {
	s.closed.Store(true)
	for _, lent := range s.lent {
		lent.GiveBack()
	}
	inner := &s.Request
	if r.Form == nil && inner.Form != nil {
		r.Form, r.PostForm = inner.Form, inner.PostForm
	}
	if r.MultipartForm != inner.MultipartForm && inner.MultipartForm != nil {
		r.MultipartForm = inner.MultipartForm
	}
	if r.Pattern != inner.Pattern && inner.Pattern != "" {
		r.Pattern = inner.Pattern
	}
}
