package driver

import (
	"bytes"
	"encoding/hex"
	"testing"
)

func TestSealedTextOpensOnlyAsItWasSealed(t *testing.T) {
	secret, text := NewSecret([]byte("secret")), []byte("user=ada")
	sealed := secret.Seal(text, "label")
	if got, err := secret.Open(sealed, "label"); err != nil || !bytes.Equal(got, text) {
		t.Fatalf("Open = %q, %v", got, err)
	}
	if bytes.Contains(sealed, text) || bytes.Equal(sealed, secret.Seal(text, "label")) {
		t.Errorf("%x shows the text, or that it is sealed twice", sealed)
	}
	refuses := func(what string, s Secret, sealed []byte, label string) {
		if got, err := s.Open(sealed, label); err == nil {
			t.Errorf("%s: opened as %q", what, got)
		}
	}
	refuses("another label", secret, sealed, "other")
	refuses("another secret", NewSecret([]byte("other")), sealed, "label")
	refuses("no secret", Secret{}, sealed, "label")
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		refuses("a changed byte", secret, changed, "label")
		refuses("a part", secret, sealed[:i], "label")
	}
}

// Overrides with no end keep their sealed names through every upgrade.
func TestStoredTextStillOpens(t *testing.T) {
	sealed, _ := hex.DecodeString("ae058893f1007f1df68a780557df3bc0631af3831f9cff61eed810f25e37179ab922ae16ca7653e4a9c6559dab87f840e9967889")
	if got, err := NewSecret([]byte("secret")).Open(sealed, "label"); err != nil || string(got) != "user=ada" {
		t.Errorf("Open = %q, %v", got, err)
	}
}
