package clientip

import "net/netip"

// carriers are the IPv6 ranges in which the network embeds an IPv4 client's address. An ISATAP suffix
// is not among them, since any host may choose its own suffix.
var carriers = []struct {
	prefix netip.Prefix
	at     int  // The address starts at this byte.
	flip   byte // These bits of each byte are inverted.
}{
	{netip.MustParsePrefix("64:ff9b::/96"), 12, 0},    // NAT64, RFC 6052
	{netip.MustParsePrefix("2002::/16"), 2, 0},        // 6to4, RFC 3056
	{netip.MustParsePrefix("2001::/32"), 12, 0xff},    // Teredo, RFC 4380
	{netip.MustParsePrefix("::ffff:0:0:0/96"), 12, 0}, // translated, RFC 2765
	{netip.MustParsePrefix("::/96"), 12, 0},           // compatible, RFC 4291
}

// localNAT64 is RFC 8215's range, from which a network takes a prefix of its own.
var localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")

// Origin returns the IPv4 address that is embedded in a canonical address, or else the address itself.
// A client is counted and denied by its origin. An origin must earn no trust and no exemption, because
// such an IPv6 address is easier to forge than the IPv4 address inside it.
func Origin(addr netip.Addr) netip.Addr {
	if !addr.Is6() {
		return addr
	}
	return carried(addr)
}

func carried(addr netip.Addr) netip.Addr {
	b := addr.As16()
	for _, c := range carriers {
		if !c.prefix.Contains(addr) {
			continue
		}
		if v := b[c.at:]; v[0] != c.flip { // No client is in 0.0.0.0/8, and ::1 embeds no address.
			return netip.AddrFrom4([4]byte{v[0] ^ c.flip, v[1] ^ c.flip, v[2] ^ c.flip, v[3] ^ c.flip})
		}
	}
	if localNAT64.Contains(addr) && [4]byte(b[8:]) == [4]byte{} && b[12] != 0 { // The prefix is a /96.
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return addr
}
