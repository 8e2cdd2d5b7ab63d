package clientip

import (
	"encoding/binary"
	"net/netip"
	"strings"
)

// Parse reads an address with or without brackets and a port. The result is
// canonical, or not valid.
func Parse(s string) netip.Addr {
	if addr, ok := parseIPv4WithPort(s); ok {
		return addr
	}
	if rest, ok := strings.CutPrefix(s, "["); ok {
		if s, _, ok = strings.Cut(rest, "]"); !ok {
			return netip.Addr{}
		}
	} else if i := strings.IndexByte(s, ':'); i >= 0 && i == strings.LastIndexByte(s, ':') {
		s = s[:i]
	}
	addr, _ := netip.ParseAddr(s)
	return Canonical(addr)
}

// parseIPv4WithPort reads the usual peer in one pass, as this is a tenth of the
// limiter's work on a request.
func parseIPv4WithPort(s string) (netip.Addr, bool) {
	var ip uint32
	for _, end := range [4]byte{'.', '.', '.', ':'} {
		if len(s) < 4 {
			return netip.Addr{}, false
		}
		switch a, b, c := uint32(s[0]-'0'), uint32(s[1]-'0'), uint32(s[2]-'0'); {
		case s[1] == end && a <= 9:
			ip, s = ip<<8|a, s[2:]
		case a == 0 || a > 9 || b > 9:
			return netip.Addr{}, false
		case s[2] == end:
			ip, s = ip<<8|(a*10+b), s[3:]
		case s[3] == end && c <= 9 && a*100+b*10+c <= 255:
			ip, s = ip<<8|(a*100+b*10+c), s[4:]
		default:
			return netip.Addr{}, false
		}
	}
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], ip)
	return netip.AddrFrom4(octets), true
}

// Canonical returns the one spelling of addr: no zone, and IPv4 as itself.
func Canonical(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return addr
	}
	return addr.Unmap().WithZone("")
}

// ParsePrefix reads a CIDR or a single address, to match canonical addresses.
func ParsePrefix(s string) (netip.Prefix, bool) {
	s = strings.TrimSpace(s)
	if addr, err := netip.ParseAddr(s); err == nil {
		addr = Canonical(addr)
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(s)
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, err == nil
}
