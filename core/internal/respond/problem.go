package respond

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// ProblemJSON is the content type of RFC 9457's problem details.
const ProblemJSON = "application/problem+json"

// A Problem is what a refusal tells the client, apart from when to retry. It is comparable.
type Problem struct {
	Status               int
	Detail, Reason, Rule string
}

// A Body is a problem's JSON, made ready ahead of the refusals that send it.
type Body struct {
	Problem
	open []byte // This is the JSON without its closing brace.
}

// NewBody encodes p.
func NewBody(p Problem) *Body {
	text, _ := json.Marshal(struct { // Strings and numbers cannot fail to encode.
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
		Reason string `json:"reason"`
		Rule   string `json:"rule,omitempty"`
	}{"about:blank", cmp.Or(http.StatusText(p.Status), "Refused"), p.Status, p.Detail, p.Reason, p.Rule})
	return &Body{p, text[:len(text)-1]}
}

// JSON returns the problem details.
func (b *Body) JSON(retryAfter time.Duration) []byte { return b.appendJSON(nil, retryAfter) }

func (b *Body) appendJSON(text []byte, retryAfter time.Duration) []byte {
	const member = `,"retry_after":`
	text = append(slices.Grow(text, len(b.open)+len(member)+12), b.open...)
	if seconds := Seconds(retryAfter); seconds != 0 {
		text = strconv.AppendInt(append(text, member...), seconds, 10)
	}
	return append(text, '}')
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Send writes the whole answer.
func (b *Body) Send(w http.ResponseWriter, retryAfter time.Duration) {
	w.Header()["Content-Type"] = []string{ProblemJSON}
	w.WriteHeader(b.Status)
	text := buffers.Get().(*[]byte)
	*text = append(b.appendJSON((*text)[:0], retryAfter), '\n')
	_, _ = w.Write(*text) // The client may have gone.
	buffers.Put(text)
}

// RefusalValues is memory for the values of the headers that every refusal has.
// It serves one response, and must not be copied.
type RefusalValues struct {
	text       [2]string
	retryAfter digits
}

// SetRefusalHeaders sets the headers that every refusal has, with their values in room.
func SetRefusalHeaders(h http.Header, retryAfter time.Duration, room *RefusalValues) {
	room.text[0] = "no-store"
	h["Cache-Control"] = room.text[0:1:1]
	if retryAfter > 0 {
		room.text[1] = room.retryAfter.format(Seconds(retryAfter))
		h["Retry-After"] = room.text[1:2:2]
	}
	delete(h, "Content-Length")
	expose(h)
}

// Seconds returns d in whole seconds, rounded up.
func Seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// IsOverloaded reports whether another service's status is about the whole service, and not about one
// caller. Anthropic's API answers 529 in place of 503.
func IsOverloaded(status int) bool { return status == http.StatusServiceUnavailable || status == 529 }
