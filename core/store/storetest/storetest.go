// Package storetest is the conformance suite that every store passes. [Run] tests
// a store, and [RunDriver] a driver.
package storetest

import (
	"crypto/sha256"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// Start is the time at which each test begins: a Thursday, far enough ahead
// that a server's own clock expires nothing.
var Start = time.Date(2060, time.January, 1, 0, 0, 0, 0, time.UTC)

// Run runs the suite. Each test runs in a [testing/synctest] bubble, and calls
// open there for an empty store whose clock is time.Now.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	run := func(name string, test func(*testing.T, store.Store)) {
		inBubble(t, name, func(t *testing.T) { test(t, open(t)) })
	}
	for _, line := range timelines() {
		run(line.name, line.run)
	}
	run("a batch is all or nothing", testAllOrNothing)
	run("a soft operation stops nothing", testSoft)
	run("only a spend or a check stops a batch", testOnlySpendsAndChecksDecide)
	run("counters and keys stay apart", testSeparation)
	run("racing callers get the limit and no more", testRace)
	run("equal spends each get their own decision", testEqualSpends)
	run("every decision is the strategy's", testAgreement)
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(Start))
			test(t)
		})
	})
}

func micros(d time.Duration) int64 { return d.Microseconds() }

func digest(key string) store.Digest {
	sum := sha256.Sum256([]byte(key))
	return store.Digest(sum[:])
}

func limit(kind strategy.Kind, n int64, window time.Duration) strategy.Limit {
	return strategy.Limit{Kind: kind, N: n, Capacity: n, Window: micros(window)}
}

func spend(counter *store.Counter, key string) store.Op {
	return store.Op{Op: strategy.Op{Cost: 1}, Counter: counter, Key: digest(key)}
}

func apply(t *testing.T, s store.Store, ops ...store.Op) []strategy.Decision {
	t.Helper()
	results := make([]strategy.Decision, len(ops))
	if err := s.Apply(t.Context(), ops, results); err != nil {
		t.Errorf("Apply: %v", err)
	}
	return results
}
