package clientip

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

const proxy = "192.0.2.1:80"

func find(t *testing.T, header, peer string, lines ...string) netip.Addr {
	f, err := New([]string{"192.0.2.1", " ::ffff:10.0.0.0/104", "UNIX"}, header, 0)
	if err != nil {
		t.Fatal(err)
	}
	addr, _ := f.Find(&http.Request{RemoteAddr: peer, Header: http.Header{f.header: lines}})
	return addr
}

func TestFind(t *testing.T) {
	for _, c := range []struct {
		header, peer string
		lines        []string
		want         string
	}{
		{"", "198.51.100.1:1", []string{"203.0.113.7"}, "198.51.100.1"},
		{"", "[fe80::1%eth0]:1", nil, "fe80::1"},
		{"", "2001:DB8::1", nil, "2001:db8::1"},
		{"", "[::ffff:192.0.2.1]:1", []string{"203.0.113.7"}, "203.0.113.7"},
		{"", "@", []string{"203.0.113.7"}, "203.0.113.7"},
		{"", "@", nil, "invalid IP"},
		{"", proxy, []string{"6.6.6.6, 203.0.113.7 ,10.1.1.1", "10.2.2.2,"}, "203.0.113.7"},
		{"", proxy, []string{"6.6.6.6, junk, 10.1.1.1"}, "10.1.1.1"},
		{"", proxy, []string{"10.3.3.3, 10.1.1.1"}, "10.3.3.3"},
		{"", proxy, []string{""}, "192.0.2.1"},
		{"x-real-ip", proxy, []string{"6.6.6.6", "10.1.1.1"}, "10.1.1.1"},
		{"forwarded", proxy, []string{`for=6.6.6.6, proto=https;For="[2001:db8::1]:_p", for=10.1.1.1`}, "2001:db8::1"},
		{"forwarded", proxy, []string{`for="6.6.6.6, for=203.0.113.7`}, "203.0.113.7"},
		{"forwarded", proxy, []string{`for=203.0.113.7;host="a\",for=6.6.6.6;b=\\"`}, "203.0.113.7"},
		{"forwarded", proxy, []string{`for=6.6.6.6, for=unknown`}, "192.0.2.1"},
		{"forwarded", proxy, []string{`for=6.6.6.6, proto=http`}, "192.0.2.1"},
		{"forwarded", proxy, []string{`for=203.0.113.7;for=6.6.6.6`}, "192.0.2.1"},
	} {
		if got := find(t, c.header, c.peer, c.lines...).String(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// Nothing that a client sends changes what its proxy appends, or what it is without one.
func FuzzFind(f *testing.F) {
	for _, seed := range []string{"", "6.6.6.6", `for="`, `\`, "[::1", "::ffff:1.2.3.4%z", ",,;=", "10.0.0.1"} {
		f.Add(seed)
	}
	want := netip.MustParseAddr("203.0.113.7")
	f.Fuzz(func(t *testing.T, sent string) {
		for header, hop := range map[string]string{"": "203.0.113.7", "X-Real-IP": "203.0.113.7", "Forwarded": `for="203.0.113.7:1";proto=http`} {
			for _, got := range []netip.Addr{
				find(t, header, proxy, sent+", "+hop),
				find(t, header, proxy, sent, hop),
				find(t, header, "203.0.113.7:1", sent),
			} {
				if got != want {
					t.Fatalf("%q: got %v", header, got)
				}
			}
			if got := find(t, header, proxy, sent); !got.IsValid() || got != Canonical(got) {
				t.Fatalf("%q alone: got %v", header, got)
			}
		}
	})
}

// Parse agrees with net/netip on whatever that can read.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1.2.3.4", "1.2.3.4:5", "01.2.3.4", "256.1.1.1", "1.2.3", "1..2.3", "1.2.3.4.5", "[::1]:80", "::1%a"} {
		f.Add(seed + ":50000")
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Parse(text)
		if addr, err := netip.ParseAddrPort(text); err == nil && got != Canonical(addr.Addr()) {
			t.Fatalf("got %v, want %v", got, addr)
		}
		if addr, err := netip.ParseAddr(text); err == nil && got != Canonical(addr) {
			t.Fatalf("got %v, want %v", got, addr)
		}
	})
}

func TestEverySpellingOfAnOctet(t *testing.T) {
	const symbols = "01256 9.:/a"
	octets := []string{""}
	for i := 0; len(octets[i]) < 4; i++ {
		for _, symbol := range symbols {
			octets = append(octets, octets[i]+string(symbol))
		}
	}
	for _, octet := range octets {
		for _, host := range []string{octet + ".1.22.255", "1.22.255." + octet} {
			want, err := netip.ParseAddr(host)
			if got := Parse(host + ":50000"); !strings.Contains(octet, ":") && (got.IsValid() != (err == nil) || got != want) {
				t.Errorf("%q: got %v, want %v", host, got, want)
			}
		}
	}
}
