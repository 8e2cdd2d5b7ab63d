package respond

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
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
	open []byte // without its closing brace
}

// NewBody encodes p.
func NewBody(p Problem) *Body {
	text, _ := json.Marshal(struct { // strings and numbers cannot fail
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
		Reason string `json:"reason"`
		Rule   string `json:"rule,omitempty"`
	}{"about:blank", cmp.Or(http.StatusText(p.Status), "Refused"), p.Status, p.Detail, p.Reason, p.Rule})
	return &Body{p, text[:len(text)-1]}
}

// JSON returns the problem details, with room for a final newline.
func (b *Body) JSON(retryAfter time.Duration) []byte {
	const member = `,"retry_after":`
	text := append(make([]byte, 0, len(b.open)+len(member)+12), b.open...)
	if seconds := Seconds(retryAfter); seconds != 0 {
		text = strconv.AppendInt(append(text, member...), seconds, 10)
	}
	return append(text, '}')
}

// Send writes the whole answer.
func (b *Body) Send(w http.ResponseWriter, retryAfter time.Duration) {
	w.Header()["Content-Type"] = []string{ProblemJSON}
	w.WriteHeader(b.Status)
	_, _ = w.Write(append(b.JSON(retryAfter), '\n')) // the client may have gone
}

// SetRefusalHeaders sets the headers that every refusal has.
func SetRefusalHeaders(h http.Header, retryAfter time.Duration) {
	values := &[2]string{"no-store"}
	h["Cache-Control"] = values[0:1:1]
	if retryAfter > 0 {
		values[1] = strconv.FormatInt(Seconds(retryAfter), 10)
		h["Retry-After"] = values[1:2:2]
	}
	delete(h, "Content-Length")
	expose(h)
}

// Seconds returns d in whole seconds, rounded up.
func Seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
