package clientip

import (
	"net/netip"
	"strconv"
	"strings"
)

// Parse reads an address with or without brackets and a port. The result is
// canonical, or not valid.
func Parse(s string) netip.Addr {
	if rest, ok := strings.CutPrefix(s, "["); ok {
		if s, _, ok = strings.Cut(rest, "]"); !ok {
			return netip.Addr{}
		}
	} else if i := strings.IndexByte(s, ':'); i >= 0 && i == strings.LastIndexByte(s, ':') {
		s = s[:i]
	}
	addr, err := netip.ParseAddr(s)
	if err != nil && strings.Count(s, ":") > 2 { // Some proxies put a port after an IPv6 address with no brackets.
		addr, _ = netip.ParseAddr(withoutPort(s))
	}
	return Canonical(addr)
}

// withoutPort returns s up to its last colon, if a port follows the colon.
func withoutPort(s string) string {
	i := strings.LastIndexByte(s, ':')
	if _, err := strconv.ParseUint(s[i+1:], 10, 16); i < 0 || err != nil {
		return s
	}
	return s[:i]
}

// Canonical returns the canonical form of addr, which has no zone and is not IPv4 mapped into IPv6.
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
