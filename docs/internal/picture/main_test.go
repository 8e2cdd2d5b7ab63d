package main

import (
	"os"
	"testing"
)

func TestPictureIsCurrent(t *testing.T) {
	want, err := draw()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile("../../images/strategies.svg"); string(got) != want {
		t.Errorf("the picture is out of date; run `go run ./docs/internal/picture` (%v)", err)
	}
}
