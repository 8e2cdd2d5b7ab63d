package header

import (
	"encoding/binary"
	"net/http"
	"strconv"
	"strings"
	"unsafe"
)

// Values hands out the memory for header values from chunks that serve many
// requests, so that most requests allocate nothing. What it has handed out is
// never reused. The zero value is ready, and belongs to one goroutine.
type Values struct {
	text  []string
	bytes []byte

	reset     int64 // the last time that was written, which many requests share
	resetText string
}

const (
	textChunk  = 31 * 4 // with the allocator's header, just under 2 KiB
	bytesChunk = 1024
)

// room makes sure that n more bytes can be appended.
func (v *Values) room(n int) {
	if cap(v.bytes) < n {
		v.bytes = make([]byte, 0, max(bytesChunk, n))
	}
}

// cut hands out b, which has been appended to v.bytes.
func (v *Values) cut(b []byte) string {
	v.bytes = b[len(b):]
	return unsafe.String(unsafe.SliceData(b), len(b)) // nothing writes to these bytes again
}

func (v *Values) format(n int64) string {
	if n < 100 {
		return strconv.FormatInt(n, 10) // a constant
	}
	v.room(20)
	return v.cut(strconv.AppendInt(v.bytes, n, 10))
}

// Fields is the values of one family's headers in one response.
type Fields struct{ text *[4]string }

// Add puts the family's headers in h, in place of any that it has. The caller
// must fill them.
func (n *Names) Add(h http.Header, v *Values) Fields {
	if len(v.text) == 0 {
		v.text = make([]string, textChunk)
	}
	text := (*[4]string)(v.text)
	v.text = v.text[4:]
	h[n.remaining], h[n.reset], h[n.limit] = text[0:1:1], text[1:2:2], text[2:3:4]
	return Fields{text}
}

// Fill sets the values. reset is in seconds since the Unix epoch.
func (f Fields) Fill(v *Values, p *Policy, remaining, reset int64) {
	if reset != v.reset || v.resetText == "" {
		v.reset, v.resetText = reset, v.format(reset)
	}
	f.text[0], f.text[1], f.text[2] = v.format(remaining), v.resetText, p.capacity
}

// Note returns the note that lies with the values. It is empty at first.
func (f Fields) Note() Note { return Note{&f.text[3]} }

// A Note holds numbers for later middleware on the same response. It lies in
// the spare capacity of the Limit header's values, where nothing sends or copies
// it. A context could carry it too, but only with a copy of the request, which
// costs more than all the rest of a decision.
type Note struct{ text *string }

const noteTag = "\x00note:\x00\x00"

// Valid reports whether n came from [Fields.Note].
func (n Note) Valid() bool { return n.text != nil }

// Write puts numbers in the note.
func (n Note) Write(v *Values, numbers []uint64) {
	v.room(len(noteTag) + 8*len(numbers))
	b := v.bytes
	b = append(b, noteTag...)
	for _, number := range numbers {
		b = binary.LittleEndian.AppendUint64(b, number)
	}
	*n.text = v.cut(b)
}

// Erase empties the note, in case the headers serve another request.
func (n Note) Erase() {
	if strings.HasPrefix(*n.text, noteTag) { // or else Header.Add has taken its place
		*n.text = ""
	}
}

// ReadNote appends the numbers of the note in h, if there is one.
func (n *Names) ReadNote(numbers []uint64, h http.Header) []uint64 {
	values := h[n.limit]
	if len(values) != 1 || cap(values) != 2 {
		return numbers
	}
	text, ok := strings.CutPrefix(values[:2][1], noteTag)
	for ; ok && len(text) >= 8; text = text[8:] {
		numbers = append(numbers, binary.LittleEndian.Uint64([]byte(text[:8])))
	}
	return numbers
}
