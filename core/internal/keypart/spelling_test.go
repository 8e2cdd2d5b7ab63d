package keypart

import "testing"

// A digest is stored data, and is made of these.
func TestUsualSpellingsStay(t *testing.T) {
	for _, value := range []string{
		"0", "7", "-7", "1.50", "18446744073709551615", "ada@example.com", "a b", "+", "0x1f", "zoë", "straße", "οδοσ", "山田",
		"f47ac10b-58cc-4372-a567-0e02b2c3d479", "d41d8cd98f00b204e9800998ecf8427e", "0123456789012345678901234567",
	} {
		if a, b, c := Identifier(value), UUID(value), foldCase(value); a != value || b != value || c != value {
			t.Errorf("%q becomes %q, %q and %q", value, a, b, c)
		}
	}
	for _, value := range []string{"Ada", " ada ", "sk_Live_07", "D41D8CD98F00B204E9800998ECF8427E"} {
		if got := Identifier(value); got != value {
			t.Errorf("%q becomes %q", value, got)
		}
	}
	if value := "c2Vzc2lvbg+/_-.=="; Cookie(value) != value {
		t.Errorf("%q becomes %q", value, Cookie(value))
	}
	for _, host := range []string{"api.example.com", "192.0.2.1", "[2001:db8::1]"} {
		if got := Host(host); got != host {
			t.Errorf("%q becomes %q", host, got)
		}
	}
}
