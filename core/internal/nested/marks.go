package nested

import (
	"math/bits"
	"net/http"
	"sync/atomic"
	"unsafe"
)

const (
	rowBits = 9
	// marksInRow is how many charges can be marked on one response. A row fills one cache line.
	marksInRow = 8
)

// Marks records by response what is already charged, for a gate that has one mount. Marking spares the
// gate's requests a [Scope], which needs a copy of the request. A request can still meet such a gate
// twice, since Gin and Echo do not say how often a middleware is used.
//
// A mark is a hash of a response and a charge's ID, and lasts while the handler runs. The zero Marks
// is ready to use, and safe for concurrent use.
type Marks struct {
	rows [1 << rowBits][marksInRow]atomic.Uint64
}

// A Response holds the marks of one response. The zero Response has no marks, and takes none.
type Response struct {
	row     *[marksInRow]atomic.Uint64
	hash    uint64 // This is the hash of the response.
	request uint64 // This identifies the request, in uriBits and headerBits.
}

// These are the parts of a mark. The lowest two bits are 3 while the mark is free, and 2 once it is
// taken.
const (
	chargeBits = ^uint64(1<<34 - 1)
	uriBits    = (1<<16 - 1) << 18
	headerBits = (1<<16 - 1) << 2
	free       = 3
)

// Of returns the marks of the response to r, which has the headers h. Wrappers of a writer share its
// map of headers. Copies of a request share the request's map of headers, or the text of its URI.
func (m *Marks) Of(h http.Header, r *http.Request) Response {
	if h == nil {
		return Response{}
	}
	const golden = 0x9e3779b97f4a7c15
	hash := addressOf(h) * golden
	uri := uint64(uintptr(unsafe.Pointer(unsafe.StringData(r.RequestURI)))) * golden
	header := addressOf(r.Header) * golden
	return Response{&m.rows[hash>>(64-rowBits)], hash << rowBits, uri>>30&uriBits | header>>46&headerBits}
}

// addressOf identifies the map h. A map value is one pointer, which package reflect takes longer to read.
func addressOf(h http.Header) uint64 { return uint64(*(*uintptr)(unsafe.Pointer(&h))) }

func (r *Response) mark(id uint64) uint64 { return (r.hash^id)&chargeBits | r.request | free }

// find returns the response's free mark for the ID, or the zero PriorCharge. As in [Of], a new request
// that a handler serves on its own writer has no marks.
func (r *Response) find(id uint64) PriorCharge {
	if r.row == nil {
		return PriorCharge{}
	}
	wanted := r.mark(id)
	for i := range r.row {
		mark := r.row[i].Load()
		if differs := mark ^ wanted; differs&^uriBits == 0 || differs&^headerBits == 0 {
			return PriorCharge{&r.row[i], mark}
		}
	}
	return PriorCharge{}
}

// A Marked holds the marks that one gate has made.
type Marked struct {
	row    *[marksInRow]atomic.Uint64
	places uint8
}

// Add marks the ID as already charged for the response, and reports whether there was room.
func (r *Response) Add(marked *Marked, id uint64) bool {
	if r.row == nil {
		return false
	}
	for i := range r.row {
		if place := &r.row[i]; place.Load() == 0 && place.CompareAndSwap(0, r.mark(id)) {
			marked.row = r.row
			marked.places |= 1 << i
			return true
		}
	}
	return false
}

// Remove ends the marks.
func (m *Marked) Remove() {
	for ; m.places != 0; m.places &= m.places - 1 {
		m.row[bits.TrailingZeros8(m.places)].Store(0)
	}
}
