package main

import (
	"testing"

	"github.com/sluice/sluice/examples/internal/demotest"
)

func TestLimits(t *testing.T) { demotest.Basics(t, app) }
