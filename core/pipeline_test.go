package core

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core/internal/quota"
)

func TestAQuotaNeedsOnlyWhatItsRuleAsksFor(t *testing.T) {
	rate := SlidingWindow(1, time.Minute)
	for name, c := range map[string]struct {
		rule  Rule
		needs quota.Needs
	}{
		"plain":    {Rule{Limit: rate, Key: ByUser(), Routes: []string{"/a"}, Ban: time.Hour}, 0},
		"LimitFor": {Rule{Limit: rate, LimitFor: func(*Request) Limit { return Concurrency(1) }}, 0},
		"a plan":   {Rule{Limit: rate, Plans: map[string]Limit{"a": Concurrency(1)}}, 0},
		"Wait":     {Rule{Limit: rate, Wait: time.Second}, quota.NeedsPlan | quota.NeedsWait},
		"Refund":   {Rule{Limit: rate, Refund: Succeeded}, quota.NeedsBill},
		"WarnAt":   {Rule{Limit: rate, WarnAt: []float64{1}}, quota.NeedsWarning},
		"shadow":   {Rule{Limit: LeakyBucket(1, time.Second), Timeout: time.Second, Shadow: true}, quota.NeedsReport},
	} {
		limiter, _ := New(Config{})
		c.rule.Name = name
		gate, err := limiter.Gate(c.rule)
		if err != nil {
			t.Fatal(err)
		}
		if got := gate.policy.Load().all.rules[0].quotas.Base.Needs; got != c.needs {
			t.Errorf("%s: got %b, want %b", name, got, c.needs)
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
