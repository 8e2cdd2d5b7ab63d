package core_test

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func at(ip string) *core.Request { return &core.Request{IP: netip.MustParseAddr(ip)} }

func TestANetworkHasOneCounterInEverySpelling(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		for i, ip := range []string{"192.0.2.1", "192.0.2.255", "::ffff:192.0.2.7", "64:ff9b::192.0.2.8", "2002:c000:209::1"} {
			d.allows(at(ip), int64(4-i))
		}
		d.refuses(at("192.0.2.77"), core.ReasonLimit, time.Hour)
		d.allows(at("192.0.3.1"), 4)
		d.allows(at("2001:db8:1:1::1"), 4)
		d.allows(at("2001:db8:1:ffff::1"), 3)
		d.allows(at("2001:db8:2::1"), 4)
		equal(t, "an IPv4 client", d.peek("net", at("192.0.2.9")).Client, "ip=192.0.2.0/24")
		equal(t, "an IPv6 client", d.peek("net", at("2001:db8:1:2::3")).Client, "ip=2001:db8:1::/48")
		d.refuses(&core.Request{}, core.ReasonNoClient, 0)
	}, core.Rule{Name: "net", Key: core.ByNetwork(24, 48), Limit: core.SlidingWindow(5, time.Hour)})
}

// Two addresses share a counter if, and only if, one network of the key's length holds both.
func TestAddressesShareACounterExactlyWithinANetwork(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		ipv4Bits, ipv6Bits := 1+random.IntN(32), 1+random.IntN(128)
		size, bits := 4, ipv4Bits
		if random.IntN(2) == 0 {
			size, bits = 16, ipv6Bits
		}
		raw := make([]byte, size)
		for i := range raw {
			raw[i] = byte(random.Uint32())
		}
		a, _ := netip.AddrFromSlice(raw)
		flipped := min(max(bits-2+random.IntN(4), 0), 8*size-1)
		raw[flipped/8] ^= 0x80 >> (flipped % 8)
		b, _ := netip.AddrFromSlice(raw)

		d := newDoor(t, core.Config{}, core.Rule{Name: "net", Key: core.ByNetwork(ipv4Bits, ipv6Bits), Limit: core.FixedWindow(1, time.Hour)})
		d.allows(&core.Request{IP: a}, 0)
		if shared := !d.enter(&core.Request{IP: b}).Allowed; shared != netip.PrefixFrom(a, bits).Contains(b) {
			t.Errorf("%v and %v share a counter at /%d: %v", a, b, bits, shared)
		}
	}
}

func TestANetworksLengthsAreChecked(t *testing.T) {
	limiter := newDoor(t, core.Config{}).Limiter()
	for _, bits := range [][2]int{{0, 48}, {24, 0}, {48, 24}, {24, 129}, {-1, 48}} {
		_, err := limiter.Gate(core.Rule{Name: "net", Key: core.ByNetwork(bits[0], bits[1]), Limit: core.FixedWindow(1, time.Hour)})
		if err == nil || !strings.Contains(err.Error(), "1 to 32 bits for IPv4") {
			t.Errorf("%v: got %v", bits, err)
		}
	}
}
