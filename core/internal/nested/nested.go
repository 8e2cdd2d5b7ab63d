// Package nested lets an HTTP request that meets one rule twice be charged once.
//
// A gate that allows a request runs the handler in a [Scope], which records each rule and key that the
// request passed as already charged. A record serves one inner gate, and only until the handler
// returns. The inner gate's scope has a new record, so a chain of any length costs one charge, while a
// handler that sends many requests through the router pays for all but the first.
//
// A gate that has one mount, and nothing to finish, leaves its records in [Marks] instead.
package nested

import (
	"context"
	"net/http"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/sluice/sluice/internal/httpreq"
)

// A Scope lasts while a request is inside one gate. It is the context of the handler's request.
type Scope struct {
	context.Context
	// Request is the handler's copy of the request.
	Request http.Request

	outer   *Scope
	uri     string
	header  http.Header
	records []record      // The records are sorted by ID.
	room    [1]record     // This saves an allocation in the usual case of one record.
	lent    []PriorCharge // These outer charges are free again when this scope closes.
	closed  atomic.Bool
}

// A record says that a request is already charged under one rule and key. Its mark is odd while no
// inner gate has taken the record.
type record struct {
	id   uint64
	mark atomic.Uint64
}

// A PriorCharge is an outer gate's charge that an inner gate has taken in place of its own.
type PriorCharge struct {
	place *atomic.Uint64
	mark  uint64
}

// GiveBack lets another inner gate take the charge.
func (e PriorCharge) GiveBack() { e.place.CompareAndSwap(e.mark-1, e.mark) }

type scopeKey struct{}

// Value implements [context.Context].
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// Of returns the innermost scope that r is in, or nil. A new request that a handler makes with its own
// context is in no scope, because it has another RequestURI and other headers.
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
	return a != nil && addressOf(a) == addressOf(b)
}

// Open makes s the scope of r and a child of ctx, inside outer. It sorts the ids and records each as
// already charged. The lent charges are given back when the scope closes.
func (s *Scope) Open(ctx context.Context, r *http.Request, outer *Scope, ids []uint64, lent []PriorCharge) {
	s.Context, s.outer, s.lent = ctx, outer, lent
	s.uri, s.header = r.RequestURI, r.Header
	s.Request = *r.WithContext(s)
	s.records = slices.Grow(s.room[:0], len(ids))[:len(ids)]
	slices.Sort(ids)
	for i, id := range ids {
		s.records[i].id = id
		s.records[i].mark.Store(1)
	}
}

// An Outer holds the gates that a request is inside already. The zero Outer has no gates.
type Outer struct {
	Scope    *Scope
	Response Response
}

// find returns a free charge with the ID, or the zero PriorCharge.
func (o *Outer) find(id uint64) PriorCharge {
	for s := o.Scope; s != nil; s = s.outer {
		i := sort.Search(len(s.records), func(i int) bool { return s.records[i].id >= id })
		if i < len(s.records) && s.records[i].id == id && s.records[i].mark.Load() == 1 && !s.closed.Load() {
			return PriorCharge{&s.records[i].mark, 1}
		}
	}
	return o.Response.find(id)
}

// Has reports whether Take would find a charge now.
func (o *Outer) Has(id uint64) bool { return o.find(id).place != nil }

// Take takes a charge with the ID, if an outer gate has made one and it is free.
func (o *Outer) Take(id uint64) (_ PriorCharge, ok bool) {
	e := o.find(id)
	return e, e.place != nil && e.place.CompareAndSwap(e.mark, e.mark-1)
}

// Close ends the scope's records, and shows the owner of r what the handler has put in the copy.
func (s *Scope) Close(r *http.Request) {
	s.closed.Store(true)
	for _, lent := range s.lent {
		lent.GiveBack()
	}
	inner := &s.Request
	if r.Form == nil && inner.Form != nil {
		r.Form, r.PostForm = inner.Form, inner.PostForm
	}
	httpreq.KeepMultipartForm(r, inner)
	if r.Pattern != inner.Pattern && inner.Pattern != "" {
		r.Pattern = inner.Pattern
	}
}
