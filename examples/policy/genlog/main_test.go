package main

import (
	"os"
	"testing"
)

func TestSampleIsCurrent(t *testing.T) {
	sample, err := os.ReadFile("../access.log")
	if err != nil {
		t.Fatal(err)
	}
	if string(sample) != generate() {
		t.Error("access.log is not what genlog writes; run go run ./examples/policy/genlog > examples/policy/access.log")
	}
}
