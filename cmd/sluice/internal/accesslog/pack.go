package accesslog

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/http"
	"net/netip"
)

// While it waits for its turn, a request is a few bytes that hold no pointer,
// so the garbage collector has nothing to scan.

// appendPacked appends all of the request but its time, and what is omitted.
func (r *request) appendPacked(b []byte, omit Omit) []byte {
	status := uint64(r.status) << 1
	if r.noMethod {
		status |= 1
	}
	b = binary.AppendUvarint(b, status)
	b, _ = r.peer.WithZone("").AppendBinary(append(b, byte(r.peer.BitLen()/8))) // it never fails
	b = appendText(b, r.list)
	b = appendText(b, r.method)
	b = appendText(b, r.neededTarget(omit))
	if omit.User {
		r.user = nil
	}
	b = appendText(b, r.user)
	extras := r.extras
	for len(extras) > 0 && len(extras[len(extras)-1]) == 0 {
		extras = extras[:len(extras)-1]
	}
	for _, value := range extras {
		b = appendText(b, value)
	}
	return b
}

func (r *request) neededTarget(omit Omit) []byte {
	if !omit.Query {
		return r.target
	}
	path, query, _ := bytes.Cut(r.target, []byte("?"))
	// A POST's query can ask for another method, and so for other routes.
	if bytes.EqualFold(r.method, []byte(http.MethodPost)) && (bytes.Contains(query, []byte("_method")) || bytes.IndexByte(query, '%') >= 0) {
		return r.target
	}
	return path
}

func appendText(b, text []byte) []byte {
	if len(text) > maxWord {
		text = abridge(text)
	}
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// maxWord is the longest path segment, parameter or other word that is kept whole.
const maxWord = 4 << 10

// abridge replaces the middle of each longer word with a digest. The word
// still differs from all others, and still matches by its start and end.
func abridge(text []byte) (short []byte) {
	const kept = 128
	for len(text) > 0 {
		end := bytes.IndexAny(text, "/?&=;, ") + 1
		if end == 0 {
			end = len(text)
		}
		word := text[:end]
		text = text[end:]
		if len(word) <= maxWord {
			short = append(short, word...)
			continue
		}
		// Each cut is moved out of any percent escape.
		cut := func(at int) int { return at - 2 + (bytes.IndexByte(word[at-2:at], '%')+3)%3 }
		from, to := cut(kept), cut(len(word)-kept)
		digest := sha256.Sum256(word[from:to])
		short = append(hex.AppendEncode(append(short, word[:from]...), digest[:16]), word[to:]...)
	}
	return short
}

// packed is what is left to read of packed requests.
type packed string

func (p *packed) number() (n int) {
	for shift := 0; ; shift += 7 {
		c := (*p)[0]
		*p = (*p)[1:]
		if n |= int(c&0x7f) << shift; c < 0x80 {
			return n
		}
	}
}

func (p *packed) text() string {
	n := p.number()
	text := (*p)[:n]
	*p = (*p)[n:]
	return string(text)
}

// unpack sets all of e but its time, from the whole of one request.
func (p packed) unpack(e *Entry) {
	status := p.number()
	e.Status, e.NoMethod = status>>1, status&1 == 1
	e.Peer, _ = netip.AddrFromSlice([]byte(p.text())) // none is a Unix socket's
	e.Forwarded, e.Method, e.Target, e.User = p.text(), p.text(), p.text(), p.text()
	e.extras = string(p)
}
