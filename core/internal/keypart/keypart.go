// Package keypart joins the parts of a key, and makes digests and labels of them.
package keypart

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
	"iter"
	"net/netip"
	"strings"
)

// These are the parts whose values may be shown.
const (
	IP     = "ip"
	User   = "user"
	Route  = "route"
	Event  = "event"
	Callee = "host" // This is the host of an outgoing call.
)

// Append adds a part to a key. The name and the value each have their length
// before them, so different tuples stay apart whatever they hold. This layout
// and [Digest] belong to storage format 1.
func Append[T string | []byte](key []byte, name string, value T) []byte {
	key = append(binary.AppendUvarint(key, uint64(len(name))), name...)
	return append(binary.AppendUvarint(key, uint64(len(value))), value...)
}

// ipv4 is what Append would put before the commonest value.
const ipv4 = "\x02" + IP + "\x04"

// AppendIP adds a canonical address, or for IPv6 its network of the given size.
func AppendIP(key []byte, addr netip.Addr, ipv6Bits int) []byte {
	if addr.Is4() {
		v := addr.As4()
		return append(append(key, ipv4...), v[:]...)
	}
	var value [17]byte
	*(*[16]byte)(value[:]), value[16] = netip.PrefixFrom(addr, ipv6Bits).Masked().Addr().As16(), byte(ipv6Bits)
	return Append(key, IP, value[:])
}

// appendNetwork adds the network of a canonical address.
func appendNetwork(key []byte, addr netip.Addr, ipv4Bits, ipv6Bits int) []byte {
	if !addr.Is4() || ipv4Bits == addr.BitLen() {
		return AppendIP(key, addr, ipv6Bits)
	}
	v := netip.PrefixFrom(addr, ipv4Bits).Masked().Addr().As4()
	return Append(key, IP, []byte{v[0], v[1], v[2], v[3], byte(ipv4Bits)})
}

// Digest returns the digest that every process makes of key.
func Digest(key []byte) [16]byte {
	sum := sha256.Sum256(key)
	return [16]byte(sum[:])
}

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// LocalDigest is a quicker digest that holds only within this process. Its
// seeds are secret, so nobody can choose keys that collide.
func LocalDigest(d *[16]byte, key []byte) {
	first := maphash.Bytes(seeds[0], key)
	binary.LittleEndian.PutUint64(d[:], first)
	if len(key) == len(ipv4)+4 && string(key[:len(ipv4)]) == ipv4 {
		// The address is no secret, and tells two keys apart as a second hash would.
		binary.LittleEndian.PutUint64(d[8:], first+uint64(binary.BigEndian.Uint32(key[len(ipv4):])))
		return
	}
	binary.LittleEndian.PutUint64(d[8:], maphash.Bytes(seeds[1], key))
}

// Has reports whether key has a part of that name.
func Has(key []byte, part string) bool {
	for name := range split(key) {
		if name == part {
			return true
		}
	}
	return false
}

// HasOther reports whether key has a part of any other name.
func HasOther(key []byte, part string) bool {
	for name := range split(key) {
		if name != part {
			return true
		}
	}
	return false
}

// Label describes a key for people, as "ip=192.0.2.1 json:email=#1f3c…". Only
// an address, a host, a user, a route and an event are shown; the rest are digests.
func Label(key []byte) string { return label(key, nil) }

// label is like Label, and also shows each part in shown, under the name that shown gives it.
func label(key []byte, shown map[string]string) string {
	var parts []string
	for name, value := range split(key) {
		if as, ok := shown[name]; ok {
			parts = append(parts, as+"="+clip(value))
		} else {
			parts = append(parts, name+"="+show(name, value))
		}
	}
	if len(parts) == 0 {
		return "everyone"
	}
	return strings.Join(parts, " ")
}

// split yields the name and the value of each part of a key.
func split(key []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for rest := key; len(rest) > 0; {
			var name, value []byte
			name, rest = cut(rest)
			value, rest = cut(rest)
			if !yield(string(name), value) {
				return
			}
		}
	}
}

func cut(b []byte) (field, rest []byte) {
	size, n := binary.Uvarint(b)
	return b[n:][:size], b[n:][size:]
}

// isPublic reports whether the named part is shown without a ShownAs.
func isPublic(name string) bool {
	return name == IP || name == User || name == Route || name == Event || name == Callee
}

func show(name string, value []byte) string {
	switch {
	case name == IP && len(value) == 4:
		return netip.AddrFrom4([4]byte(value)).String()
	case name == IP: // A network's address is followed by its length.
		addr, _ := netip.AddrFromSlice(value[:len(value)-1])
		return netip.PrefixFrom(addr, int(value[len(value)-1])).String()
	case !isPublic(name):
		digest := Digest(value)
		return "#" + hex.EncodeToString(digest[:8])
	case len(value) == 0:
		return "(other)"
	}
	return clip(value)
}

func clip(value []byte) string {
	const maxShown = 128
	if len(value) > maxShown {
		return strings.ToValidUTF8(string(value[:maxShown]), "") + "…"
	}
	return string(value)
}
