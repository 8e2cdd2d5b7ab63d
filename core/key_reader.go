package core

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/core/internal/keypart"
)

// A keyReader is a Key made ready for one rule.
type keyReader struct {
	kind keyKind
	name string
	read partReader
	fold bool
	keys []keyReader
}

type keyCompiler struct {
	parts []string
	funcs int
	err   error
}

func (c *keyCompiler) compile(k Key, fold bool) keyReader {
	kr := keyReader{kind: k.kind, name: k.name, read: k.read, fold: fold}
	switch k.kind {
	case ignoreCaseKey:
		return c.compile(k.keys[0], true)
	case joinKey, firstOfKey:
		if len(k.keys) == 0 {
			c.err = errors.New("Join and FirstOf need at least one key")
		}
		for _, key := range k.keys {
			kr.keys = append(kr.keys, c.compile(key, fold))
		}
		return kr
	case globalKey:
		return kr
	case ipKey:
		kr.name = keypart.IP
	case partKey:
		if k.read == nil {
			c.err = errors.New("the key's function is nil")
		} else if kind, name, named := strings.Cut(k.name, ":"); named && strings.TrimSpace(name) == "" {
			c.err = fmt.Errorf("the %s key needs a name", kind)
		}
		// Two functions may return the same text for different clients.
		if k.name == funcPart {
			if c.funcs++; c.funcs > 1 {
				kr.name = fmt.Sprint(funcPart, ":", c.funcs)
			}
		}
	}
	if !slices.Contains(c.parts, kr.name) {
		c.parts = append(c.parts, kr.name)
	}
	return kr
}

// A keyState says how much of its key a request has.
type keyState uint8

const (
	keyWhole    keyState = iota
	keyFellBack          // the IP stands in for a part
	keyAbsent            // and there is no IP
)

// append adds r's key to b.
func (k *keyReader) append(b []byte, r *Request, ipv6Bits int) ([]byte, keyState) {
	state := keyFellBack
	switch k.kind {
	case ipKey:
		state = keyWhole
	case partKey:
		if value, ok := k.value(r); ok {
			return keypart.Append(b, k.name, value), keyWhole
		}
	case firstOfKey:
		for i := range k.keys {
			if whole, got := k.keys[i].append(b, r, ipv6Bits); got == keyWhole {
				return whole, keyWhole
			}
		}
	default: // a join, of nothing if it is global
		state = keyWhole
		for i := range k.keys {
			var got keyState
			b, got = k.keys[i].append(b, r, ipv6Bits)
			state = max(state, got)
		}
		return b, state
	}
	if !r.IP.IsValid() {
		return b, keyAbsent
	}
	return keypart.AppendIP(b, r.IP, ipv6Bits), state
}

func (k *keyReader) value(r *Request) (string, bool) {
	value, ok := r.Parts[k.name]
	if !ok || k.name == keypart.Route { // that reader knows Parts, and spells routes one way
		value, ok = k.read(r)
	}
	if k.fold && value != "" {
		// Through upper case, so that letters with two lower forms agree.
		value = strings.ToLower(strings.ToUpper(strings.TrimSpace(value)))
		ok = value != ""
	}
	return value, ok
}
