package overload

import (
	"math"
	"math/rand/v2"
)

// A seed has a random stream for each purpose, so that one more draw for one purpose
// leaves the others as they are.
const (
	serviceStream = iota + 1
	arrivalStream
	extensionStream
	clientStream
)

// dice are one random stream.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

// between returns a number from low to high whose logarithm is uniform.
func (d dice) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

// chance returns true with the probability p.
func (d dice) chance(p float64) bool { return d.Float64() < p }
