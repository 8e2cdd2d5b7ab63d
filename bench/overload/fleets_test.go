package overload

import (
	"fmt"
	"testing"
)

// TestFleets holds replicas with one pool in overload for 15 minutes. That is longer
// than the laws do, and a baseline that ratchets up shows only then.
func TestFleets(t *testing.T) {
	if !*full {
		t.Skip("it is long, and needs -full")
	}
	for i := range 48 {
		s := surge(2, 15*minute, 100, 200*ms)
		s.seed = *seed + 99 + uint64(i)
		s.leaves = true
		s.replicas = 2 << (i % 4)
		s.work = lognormal([]float64{0.3, 0.6, 1}[i/4%3])
		s.sharing = i/12%2 == 1
		t.Run(fmt.Sprintf("%02d replicas=%d %s sharing=%t", i, s.replicas, s.work.name, s.sharing), func(t *testing.T) {
			t.Parallel()
			fleetTarget.check(t, s.simulate(t, sluice, minute))
		})
	}
}
