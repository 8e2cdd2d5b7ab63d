package core

import (
	"math/bits"
	"testing"
	"time"
)

func TestGateTakesOnlyTheStepsThatItNeeds(t *testing.T) {
	const always = 5 // identify, match, key, limit and spend
	rate := SlidingWindow(1, time.Minute)
	for name, c := range map[string]struct {
		rule  Rule
		steps int
	}{
		"plain":       {Rule{Limit: rate, Key: ByUser(), Routes: []string{"/a"}, Ban: time.Hour}, always},
		"Wait":        {Rule{Limit: rate, Wait: time.Second}, always + 3},
		"Refund":      {Rule{Limit: rate, Refund: Succeeded}, always + 1},
		"WarnAt":      {Rule{Limit: rate, WarnAt: []float64{1}}, always + 3},
		"a plan":      {Rule{Limit: rate, Plans: map[string]Limit{"a": Concurrency(1)}}, always + 3},
		"shadow":      {Rule{Limit: LeakyBucket(1, time.Second), Timeout: time.Second, Shadow: true}, always},
		"every limit": {Rule{Limit: rate, Key: ByBody(), Timeout: time.Second, WarnAt: []float64{1}, LimitFor: func(*Request) Limit { return rate }}, len(pipeline) - 1}, // all but planCall
	} {
		limiter, _ := New(Config{Observe: func(Decision) {}})
		c.rule.Name = name
		gate, err := limiter.Gate(c.rule)
		if err != nil {
			t.Fatal(err)
		}
		if got := bits.OnesCount32(uint32(gate.policy.Load().steps)); got != c.steps {
			t.Errorf("%s: %d steps, want %d", name, got, c.steps)
		}
	}
}

func TestObserverThatHasStoppedCostsNothing(t *testing.T) {
	limiter, _ := New(Config{})
	first, second := limiter.Observe(func(Decision) {}), limiter.Observe(func(Decision) {})
	if first(); limiter.observers.Load() == nil {
		t.Error("the second observer has gone with the first")
	}
	if second(); limiter.observers.Load() != nil {
		t.Error("decisions are still made for nobody")
	}
}
