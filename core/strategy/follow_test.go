package strategy

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func clone(s State) State {
	s.Log = slices.Clone(s.Log)
	return s
}

// One process's calls run in one order and are answered in another, while its
// local copy stands in for some requests, of which the other store never hears.
func TestFollowKeepsAProcessWithinItsLimit(t *testing.T) {
	type call struct {
		d                 Decision
		answers, answered int64
		state             State
	}
	const n, now = 20, 1 << 50
	for _, kind := range []Kind{SlidingWindow, FixedWindow, TokenBucket, Concurrency} {
		for seed := range uint64(500) {
			r := rand.New(rand.NewPCG(seed, 9))
			l := &Limit{Kind: kind, N: n, Capacity: n, Window: time.Hour.Microseconds()}
			var remote, local State
			var out []call
			var answers, answered, stoodIn, admitted int64
			op := Op{Cost: 1}
			// On odd seeds the store shows its state, of which the process keeps the latest.
			var latest State
			shown := func() *State {
				if seed%2 == 0 {
					return nil
				}
				return new(clone(latest))
			}
			for step := 0; step < 80 || len(out) > 0; step++ {
				switch choice := r.IntN(10); {
				case choice < 5 && step < 80:
					d := do(&remote, l, op, now)
					out = append(out, call{d, answers, answered, clone(remote)})
				case choice == 5 && do(&local, l, op, now).Spent:
					stoodIn, admitted = stoodIn+1, admitted+1
				case len(out) > 0:
					i := r.IntN(len(out))
					c := out[i]
					out = slices.Delete(out, i, i+1)
					if c.state.Used >= latest.Used {
						latest = c.state
					}
					Follow(&local, l, &op, now, &c.d, shown, Lag{stoodIn, answered - c.answered, int64(len(out)), answers == c.answers})
					if answers++; c.d.Spent {
						answered++
					}
					if c.d.Verdict == Allowed {
						admitted++
					}
				}
			}
			if admitted != n {
				t.Fatalf("%v, seed %d: admitted %d of %d, with %d stood in for", kind, seed, admitted, n, stoodIn)
			}
		}
	}
}
