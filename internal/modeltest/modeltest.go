// Package modeltest checks both sides of a limit on generated traffic: nothing is
// allowed past it, and nothing is refused, delayed or banned within it.
//
// It draws rules and a timeline from a seed, plays them through the public API of
// package core, and compares each answer with a slow model of what the manual says.
// The model shares no code with the strategies. Where the manual leaves room, the model
// has a least and a most that a key can have used, and accepts either verdict between
// them. All such room is in exceptions.go.
//
// The model lacks Rule.Wait, queues for slots, warm-up, Adaptive, Bandwidth and outages.
// It also lacks refunds in a fixed window under Advance, where prefetched quota can keep
// open a window that refunds have emptied.
package modeltest

import (
	"flag"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/storetest"
)

var (
	firstSeed = flag.Uint64("model.seed", 1, "the seed of the first scenario")
	seeds     = flag.Uint64("model.seeds", 30, "how many scenarios to play, on consecutive seeds")
	length    = flag.Int("model.steps", 40, "how many steps a scenario has")
	patience  = flag.Duration("model.shrink", 20*time.Second, "how long to spend on shrinking a scenario that fails")
)

// maxFailures is how many failing scenarios end a run.
const maxFailures = 3

// An Opener sets up empty state, and returns a function that opens one replica's store
// on it. It is called in a [testing/synctest] bubble, and the stores' clock must be time.Now.
type Opener func(*testing.T) func() store.Store

// Run plays the scenarios that the -model flags choose, and reports a shrunken form of
// each that fails.
func Run(t *testing.T, open Opener) { run(t, *seeds, generate, open.servers) }

// RunWithRestarts is Run for a store that outlives its process. Every few steps, if no request
// is in flight, it closes the replicas' stores, which must be [io.Closer]s, and opens them
// again for new limiters. The model is not told, so a restart must change no answer.
func RunWithRestarts(t *testing.T, open Opener) {
	run(t, *seeds, func(seed uint64, steps int) scenario {
		s := generate(seed, steps)
		s.restarts = true
		return s
	}, open.servers)
}

func (open Opener) servers(t *testing.T) Servers { return Servers{Open: open(t)} }

// Servers are those of one scenario, and the faults that they can have.
type Servers struct {
	// Open opens one replica's store.
	Open func() store.Store
	// BackUp saves the data, and Lose goes back to what was last saved, or else to nothing.
	// Both return once the servers answer, and the bubble's clock must not move meanwhile.
	BackUp, Lose func()
}

// RunWithLosses is [Run] with lost data among the steps, on a fifth as many scenarios.
// No answer may change for a loss. start is called as an [Opener] is.
func RunWithLosses(t *testing.T, start func(*testing.T) Servers) {
	run(t, (*seeds+4)/5, generateWithLosses, start)
}

func run(t *testing.T, seeds uint64, generate func(seed uint64, steps int) scenario, open func(*testing.T) Servers) {
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+seeds && failures < maxFailures; seed++ {
		s := generate(seed, *length)
		err := check(t, open, s)
		if err == nil {
			continue
		}
		failures++
		deadline := time.Now().Add(*patience)
		s = shrink(s, func(smaller scenario) bool {
			if time.Now().After(deadline) {
				return false
			}
			failure := check(t, open, smaller)
			if failure != nil {
				err = failure
			}
			return failure != nil
		})
		t.Errorf("-model.seed %d -model.seeds 1 -model.steps %d fails:\n%v\n%v", seed, *length, s, err)
	}
}

// check plays s, and plays it again with its rules shuffled and its extra shadow rule.
// Each must agree with the model, and the two with each other.
func check(t *testing.T, open func(*testing.T) Servers, s scenario) error {
	plain, err := playInBubble(t, open, s, s.rules)
	if err != nil {
		return err
	}
	varied, err := playInBubble(t, open, s, s.variedRules())
	if err != nil {
		return fmt.Errorf("in the second play: %w", err)
	}
	return compare(plain, varied)
}

func compare(plain, varied []result) error {
	for i := range min(len(plain), len(varied)) {
		a, b := plain[i], varied[i]
		switch {
		case a.step == b.step && a.verdict == b.verdict && a.retryAfter == b.retryAfter && a.delay == b.delay:
		case a.repeat || b.repeat:
			return nil // A repeated refusal may be out of date, and the plays go separate ways from there.
		default:
			return fmt.Errorf("the first play has %+v,\nbut the second has %+v", a, b)
		}
	}
	if len(plain) != len(varied) {
		return fmt.Errorf("the first play has %d results, but the second has %d", len(plain), len(varied))
	}
	return nil
}

func playInBubble(t *testing.T, open func(*testing.T) Servers, s scenario, rules []rule) (results []result, err error) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		results, err = play(open(t), s, rules)
	})
	return results, err
}
