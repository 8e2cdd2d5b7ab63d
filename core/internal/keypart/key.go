package keypart

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A Key says how to read a key from a request of type R: it is one part, or
// combines other keys. The zero Key is the IP.
type Key[R any] struct {
	Kind Kind
	// Name is a part's name, or the name that a ShownAs gives to a part.
	Name string
	// Read returns a part's value, and whether the request has the part.
	Read func(R) (string, bool)
	// Keys are the keys that this key combines.
	Keys []Key[R]
	// IPv4Bits and IPv6Bits are a Network's prefix lengths.
	IPv4Bits, IPv6Bits int

	// Spell, if set, gives a part's value its canonical spelling.
	Spell func(string) string
	// ReadsBody says that the part is in the request's body. Peeks says that the part is elsewhere,
	// but that a small body may be read to check it.
	ReadsBody, Peeks bool
	// Format names the kind of body that the part insists on. Yields reports whether a request is
	// meant for a part of the other format, and is called only if a FirstOf has both formats.
	Format string
	Yields func(R) bool

	// Compile sets the fields below.
	countedAs string // This is the part's name in the key.
	shownAs   string // This is the part's name for people, if its value may be shown.
	fold      bool   // The part is within an IgnoreCase.
	yields    bool   // The part shares a FirstOf with another format.
}

// A Kind is what a Key is made of.
type Kind uint8

// These are the kinds.
const (
	ByIP Kind = iota
	Network
	Part
	Global
	Join
	FirstOf
	IgnoreCase
	ShownAs
)

// Func is the name of a part that the user's own function reads.
const Func = "func"

var kindNames = map[Kind]string{ByIP: IP, Global: "global", Join: "join", FirstOf: "first_of", IgnoreCase: "ignore_case"}

// String describes the key, as in "join(ip, ignore_case(json:email))".
func (k Key[R]) String() string {
	switch k.Kind {
	case Part:
		return k.Name
	case ByIP, Global:
		return kindNames[k.Kind]
	case Network:
		return fmt.Sprintf("network(%d, %d)", k.IPv4Bits, k.IPv6Bits)
	case ShownAs:
		return "shown_as(" + k.Name + ", " + k.Keys[0].String() + ")"
	}
	inner := make([]string, len(k.Keys))
	for i, key := range k.Keys {
		inner[i] = key.String()
	}
	return kindNames[k.Kind] + "(" + strings.Join(inner, ", ") + ")"
}

// A Reader is a key that has been checked and made ready.
type Reader[R any] struct {
	Parts []string // Parts has each part's name once.
	Funcs int      // Funcs is how many parts the user's functions read.
	// ReadsBody and Peeks say that one of the other parts reads the body, or peeks at it.
	ReadsBody, Peeks bool

	key Key[R]
	// shown maps a part's name in the key to the name that ShownAs gives it.
	shown map[string]string
	text  string
	err   error
}

// Compile returns k's reader, and what is wrong with k.
func Compile[R any](k Key[R]) (*Reader[R], error) {
	r := &Reader[R]{text: k.String()}
	r.key = r.compile(k, false)
	r.checkShown()
	return r, r.err
}

func (r *Reader[R]) compile(k Key[R], fold bool) Key[R] {
	switch k.Kind {
	case IgnoreCase:
		return r.compile(k.Keys[0], true)
	case ShownAs:
		inner := r.compile(k.Keys[0], fold)
		r.show(&inner, k.Name)
		return inner
	case Join, FirstOf:
		if len(k.Keys) == 0 {
			r.err = errors.New("Join and FirstOf need at least one key")
		}
		k.Keys = slices.Clone(k.Keys)
		for i, key := range k.Keys {
			k.Keys[i] = r.compile(key, fold)
		}
		if k.Kind == FirstOf {
			k.shareFormats()
		}
		return k
	case Global:
		return k
	case ByIP:
		k.Name = IP
	case Network:
		k.Name = IP
		if err := CheckNetwork(k.IPv4Bits, k.IPv6Bits); err != nil {
			r.err = err
		}
	case Part:
		if k.Read == nil {
			r.err = errors.New("the key's function is nil")
		} else if kind, name, named := strings.Cut(k.Name, ":"); named && strings.TrimSpace(name) == "" {
			r.err = fmt.Errorf("the %s key needs a name", kind)
		}
		r.ReadsBody, r.Peeks = r.ReadsBody || k.ReadsBody, r.Peeks || k.Peeks
		if k.Name == Func {
			r.Funcs++
		}
		// Two functions may return the same text for different clients.
		if k.Name == Func && r.Funcs > 1 {
			k.Name = fmt.Sprint(Func, ":", r.Funcs)
		}
	}
	if !slices.Contains(r.Parts, k.Name) {
		r.Parts = append(r.Parts, k.Name)
	}
	k.fold, k.countedAs = fold, k.Name
	return k
}

// CheckNetwork returns an error unless the numbers are prefix lengths of IPv4 and of IPv6.
func CheckNetwork(ipv4Bits, ipv6Bits int) error {
	if ipv4Bits < 1 || ipv4Bits > 32 || ipv6Bits < 1 || ipv6Bits > 128 {
		return fmt.Errorf("a network's lengths are 1 to 32 bits for IPv4, and then 1 to 128 for IPv6, such as 24 and 48; these are %d and %d", ipv4Bits, ipv6Bits)
	}
	return nil
}

// shareFormats lets the alternatives of a FirstOf read different kinds of body. A part then counts as
// missing from a body that another part reads, where alone it would refuse the body. One field has one
// counter in both formats, or a change of format would double its limit.
func (k *Key[R]) shareFormats() {
	var parts []*Key[R]
	for _, part := range k.leaves() {
		if part.Format != "" {
			parts = append(parts, part)
		}
	}
	for i, part := range parts {
		for _, other := range parts[:i] {
			if other.Format == part.Format {
				continue
			}
			part.yields, other.yields = true, true
			if strings.TrimPrefix(part.Name, part.Format) == strings.TrimPrefix(other.Name, other.Format) {
				part.countedAs, part.Spell, other.Spell = other.countedAs, Identifier, Identifier
			}
		}
	}
}

// leaves returns the keys within k that combine no others.
func (k *Key[R]) leaves() (leaves []*Key[R]) {
	if len(k.Keys) == 0 {
		return []*Key[R]{k}
	}
	for i := range k.Keys {
		leaves = append(leaves, k.Keys[i].leaves()...)
	}
	return leaves
}

// A Client is what a key is read from, beside the request.
type Client struct {
	IP       netip.Addr
	IPv6Bits int
	Host     string            // An outgoing call's host stands in for the IP.
	Given    map[string]string // These parts are given directly, by name.
}

// A State says how much of its key a request has.
type State uint8

// These are the states, from best to worst.
const (
	Whole    State = iota
	FellBack       // The IP stands in for a missing part.
	Absent         // A part is missing, and there is no IP.
)

// A Value is one request's key.
type Value struct {
	Bytes  []byte
	Digest [16]byte // Digest is zero until the key has been read.
	State  State
}

// Append adds the request's key to b.
func (r *Reader[R]) Append(b []byte, request R, c *Client) ([]byte, State) {
	return r.key.append(b, request, c)
}

func (k *Key[R]) append(b []byte, request R, c *Client) ([]byte, State) {
	state := FellBack
	switch k.Kind {
	case ByIP:
		state = Whole
	case Network:
		if c.IP.IsValid() {
			return appendNetwork(b, c.IP, k.IPv4Bits, k.IPv6Bits), Whole
		}
		state = Whole
	case Part:
		if value, ok := k.value(request, c); ok {
			return Append(b, k.countedAs, value), Whole
		}
	case FirstOf:
		for i := range k.Keys {
			if whole, got := k.Keys[i].append(b, request, c); got == Whole {
				return whole, Whole
			}
		}
	default: // This is a join. A global key joins nothing.
		state = Whole
		for i := range k.Keys {
			var got State
			b, got = k.Keys[i].append(b, request, c)
			state = max(state, got)
		}
		return b, state
	}
	switch {
	case c.IP.IsValid():
		return AppendIP(b, c.IP, c.IPv6Bits), state
	case c.Host != "":
		return Append(b, Callee, c.Host), state
	}
	return b, Absent
}

func (k *Key[R]) value(request R, c *Client) (string, bool) {
	value, ok := c.Given[k.Name]
	if !ok && k.shownAs != "" {
		value, ok = c.Given[k.shownAs]
	}
	if !ok && k.yields && k.Yields(request) {
		return "", false
	}
	if !ok || k.Name == Route { // The route's reader knows the given parts, and spells routes one way.
		value, ok = k.Read(request)
	}
	if k.fold && value != "" {
		value = foldCase(value)
		ok = value != ""
	}
	if k.Spell != nil {
		value = k.Spell(value)
	}
	return value, ok
}
