// Package nested lets an HTTP request that meets one rule twice be charged once.
//
// A gate that allows a request runs the handler in a [Scope], which has an excuse
// for each rule and key that the request passed. An excuse serves one inner
// gate, and only until the handler returns. That gate's scope has a new one, so
// a chain of any length costs one charge, while a handler that sends many
// requests through the router pays for all but the first.
package nested

import (
	"context"
	"net/http"
	"reflect"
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
	excuses []Excuse
	room    [1]Excuse      // for the usual number
	places  map[uint64]int // of the excuses by id, if they are many
	closed  atomic.Bool
}

// An Excuse stands for a request's passing one rule with one key.
type Excuse struct {
	id    uint64
	taken atomic.Bool
	lent  *Excuse // an outer one that is free again when this scope closes
}

const manyExcuses = 16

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

// Open makes s the scope of r and a child of ctx, inside outer, with room for n excuses.
func (s *Scope) Open(ctx context.Context, r *http.Request, outer *Scope, n int) {
	s.Context, s.outer, s.uri, s.header = ctx, outer, r.RequestURI, r.Header
	s.Request = *r.WithContext(s)
	s.excuses = s.room[:0]
	if n > len(s.room) {
		s.excuses = make([]Excuse, 0, n)
	}
	if n > manyExcuses {
		s.places = make(map[uint64]int, n)
	}
}

// Add gives the scope an excuse. lent is an outer excuse to give back when the
// scope closes, or nil.
func (s *Scope) Add(id uint64, lent *Excuse) {
	if s.places != nil {
		s.places[id] = len(s.excuses)
	}
	s.excuses = append(s.excuses, Excuse{id: id, lent: lent})
}

// find returns the open scope's own excuse with the id, or nil.
func (s *Scope) find(id uint64) *Excuse {
	if s.closed.Load() {
		return nil
	}
	if i, ok := s.places[id]; ok {
		return &s.excuses[i]
	}
	for i := 0; s.places == nil && i < len(s.excuses); i++ {
		if s.excuses[i].id == id {
			return &s.excuses[i]
		}
	}
	return nil
}

// Has reports whether Take would find an excuse now.
func (s *Scope) Has(id uint64) bool {
	for ; s != nil; s = s.outer {
		if e := s.find(id); e != nil && !e.taken.Load() {
			return true
		}
	}
	return false
}

// Take returns an excuse with the id from s or a scope around it, or nil if none is free.
func (s *Scope) Take(id uint64) *Excuse {
	for ; s != nil; s = s.outer {
		if e := s.find(id); e != nil && e.taken.CompareAndSwap(false, true) {
			return e
		}
	}
	return nil
}

// GiveBack lets another inner gate take the excuse.
func (e *Excuse) GiveBack() { e.taken.Store(false) }

// Close ends the scope's excuses, and shows the owner of r what the handler has
// put in the copy. net/http removes a form's temporary files only if it finds them there.
func (s *Scope) Close(r *http.Request) {
	s.closed.Store(true)
	for i := range s.excuses {
		if lent := s.excuses[i].lent; lent != nil {
			lent.GiveBack()
		}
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
