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
		octet, n := uint32(0), 0
		for ; n < 3 && n < len(s) && s[n]-'0' <= 9; n++ {
			octet = octet*10 + uint32(s[n]-'0')
		}
		if n == 0 || n == len(s) || s[n] != end || octet > 255 || n > 1 && s[0] == '0' {
			return netip.Addr{}, false
		}
		ip, s = ip<<8|octet, s[n+1:]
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
