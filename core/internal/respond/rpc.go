package respond

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/wrap"
)

// An RPC finds how a call has ended in a protocol that answers errors with 200: gRPC, gRPC-Web or a
// Connect stream. gRPC-Web and Connect give the status in the body's last frame.
type RPC struct {
	isConnect, isText, inBody bool

	quantum []byte // These base64 characters are not yet decoded.
	head    []byte // This has the current frame's flags and length.
	left    int64  // This many bytes of the current frame are still to come.
	last    []byte // This is the start of the frame that ends the call.
	packed  bool   // The last frame is compressed.
}

const (
	frameHead    = 5
	maxLastFrame = 16 << 10
	compressed   = 0x01 // This bit is among a frame's flags.
)

// NewRPC returns an RPC for r, or nil if r uses none of those protocols.
func NewRPC(r *http.Request) *RPC {
	kinds := r.Header["Content-Type"]
	if len(kinds) == 0 {
		return nil
	}
	kind := strings.ToLower(kinds[0])
	switch {
	case strings.HasPrefix(kind, "application/grpc-web"):
		return &RPC{inBody: true, isText: strings.HasPrefix(kind, "application/grpc-web-text")}
	case strings.HasPrefix(kind, "application/grpc"):
		return new(RPC)
	case strings.HasPrefix(kind, "application/connect+"):
		return &RPC{inBody: true, isConnect: true}
	}
	return nil
}

// Watch returns the writer for the handler.
func (c *RPC) Watch(w http.ResponseWriter) http.ResponseWriter {
	if !c.inBody {
		return w
	}
	return wrap.Around(w, &rpcWatch{rpc: c})
}

type rpcWatch struct {
	wrap.Base
	rpc *RPC
}

func (w *rpcWatch) Write(p []byte) (int, error) {
	w.rpc.decode(p)
	return w.ResponseWriter.Write(p)
}

func (w *rpcWatch) WriteString(s string) (int, error)     { return w.Write([]byte(s)) }
func (w *rpcWatch) ReadFrom(src io.Reader) (int64, error) { return io.Copy(wrap.Only(w), src) }

// decode goes four characters at a time, since each flush may have its own padding.
func (c *RPC) decode(p []byte) {
	if !c.isText {
		c.follow(p)
		return
	}
	for _, char := range p {
		c.quantum = append(c.quantum, char)
		if len(c.quantum) == 4 {
			var plain [3]byte
			n, _ := base64.StdEncoding.Decode(plain[:], c.quantum) // An error leaves the status unknown.
			c.follow(plain[:n])
			c.quantum = c.quantum[:0]
		}
	}
}

// follow skips the messages, and keeps the frame that ends the call.
func (c *RPC) follow(p []byte) {
	for len(p) > 0 {
		if len(c.head) < frameHead {
			c.head, p = append(c.head, p[0]), p[1:]
			if len(c.head) < frameHead {
				continue
			}
			c.left = int64(binary.BigEndian.Uint32(c.head[1:]))
		}
		n := min(c.left, int64(len(p)))
		if flags := c.head[0] &^ compressed; flags == 0x80 && !c.isConnect || flags == 0x02 && c.isConnect {
			c.packed = c.head[0]&compressed != 0
			c.last = append(c.last, p[:min(int(n), maxLastFrame-len(c.last))]...)
		}
		c.left, p = c.left-n, p[n:]
		if c.left == 0 {
			c.head = c.head[:0]
		}
	}
}

// ending returns the text of the frame that ends the call. Connect's servers compress even this frame,
// by default with gzip. The result is nil for any other coding.
func (c *RPC) ending() []byte {
	if !c.packed {
		return c.last
	}
	r, err := gzip.NewReader(bytes.NewReader(c.last))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(r, maxLastFrame)) // The start of the frame may be enough.
	return text
}

// Status returns the HTTP status that stands for the call's status, or 0 if the call's status is not
// known. h is the response's header, with its trailers.
func (c *RPC) Status(h http.Header) int {
	if c.isConnect {
		var end struct{ Error *struct{ Code string } }
		if json.Unmarshal(c.ending(), &end) != nil {
			return 0
		} else if end.Error == nil {
			return http.StatusOK
		}
		return statusOf(func(_ int, name string) bool { return name == end.Error.Code })
	}
	text := cmp.Or(h.Get(http.TrailerPrefix+"Grpc-Status"), h.Get(http.TrailerPrefix+"grpc-status"), h.Get("Grpc-Status"))
	for line := range bytes.Lines(c.ending()) {
		if name, value, _ := strings.Cut(string(line), ":"); strings.EqualFold(name, "grpc-status") {
			text = value
		}
	}
	return statusOf(func(code int, _ string) bool { return strconv.Itoa(code) == strings.TrimSpace(text) })
}

// rpcCodes are gRPC's codes in order, by Connect's names, with the statuses of google.rpc.Code.
var rpcCodes = []struct {
	name   string
	status int
}{
	{"ok", 200}, {"canceled", 499}, {"unknown", 500}, {"invalid_argument", 400}, {"deadline_exceeded", 504},
	{"not_found", 404}, {"already_exists", 409}, {"permission_denied", 403}, {"resource_exhausted", 429},
	{"failed_precondition", 400}, {"aborted", 409}, {"out_of_range", 400}, {"unimplemented", 501},
	{"internal", 500}, {"unavailable", 503}, {"data_loss", 500}, {"unauthenticated", 401},
}

// StatusOfCode returns the HTTP status that stands for a gRPC code. A code that gRPC does not define
// counts as UNKNOWN.
func StatusOfCode(code uint32) int {
	if code >= uint32(len(rpcCodes)) {
		return http.StatusInternalServerError
	}
	return rpcCodes[code].status
}

func statusOf(is func(code int, name string) bool) int {
	for code, c := range rpcCodes {
		if is(code, c.name) {
			return c.status
		}
	}
	return 0
}
