package core

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/core/internal/header"
)

// An HTTP request that meets a rule twice is charged once, so a gate leaves the
// marks of its claims for later ones. The usual way is a visit: a context, on a
// copy of the request. The first gate, with plain rules that no other gate has,
// saves that copy and leaves a [header.Note].

// A visit is a request's stay inside one gate, in one allocation.
type visit struct {
	context.Context
	uri     string
	marks   []uint64
	room    [2]uint64 // for the usual number of marks
	request http.Request
}

type visitKey struct{}

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

func newVisit(r *http.Request, marks []uint64) *visit {
	v := &visit{Context: r.Context(), uri: r.RequestURI}
	v.marks = append(v.room[:0], marks...)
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

// recallMarks appends the marks that earlier gates have left. A request that a
// handler makes with its own context is another, and has another RequestURI.
func recallMarks(marks []uint64, r *http.Request, h http.Header) []uint64 {
	if v, ok := r.Context().Value(visitKey{}).(*visit); ok && v.uri == r.RequestURI {
		return append(marks, v.marks...)
	}
	if len(h) > 0 {
		return header.Default.ReadNote(marks, h)
	}
	return marks
}

// allMarks returns the earlier gates' marks and this one's.
func (a *attempt) allMarks() []uint64 {
	for i := range a.claims {
		a.marks = append(a.marks, a.mark(i))
	}
	return a.marks
}

// fitsNote reports whether a note will do. Middleware that swaps the response's
// headers loses it, so a rule that is known to come again gets a visit.
func (a *attempt) fitsNote() bool {
	for i := range a.claims {
		if a.claims[i].rule.gates.Load() > 1 {
			return false
		}
	}
	return len(a.marks) == 0 && a.pass.ticket == nil
}
