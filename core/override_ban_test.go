package core_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestBanUnderAnOverrideHidesNoCostThatNeverFits(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		d.must(d.Limiter().Ban(t.Context(), "api", client, time.Hour))
		d.must(d.Limiter().SetLimit(t.Context(), "api", client, core.FixedWindow(2, time.Minute), 0))
		d.refuses(client, core.ReasonNeverFits, 0)
	}, core.Rule{Name: "api", Limit: core.SlidingWindow(5, time.Minute), Cost: costOf(3)})
}

func TestPauseUnderAnOverrideLengthensABan(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		d.must(d.Limiter().Ban(t.Context(), "api", client, time.Minute))
		d.must(d.Limiter().SetLimit(t.Context(), "api", client, core.FixedWindow(2, time.Minute), 0))
		d.must(d.Limiter().Pause(t.Context(), "api", client, time.Hour))
		d.refuses(client, core.ReasonBanned, time.Hour)
	}, core.Rule{Name: "api", Limit: core.SlidingWindow(5, time.Minute)})
}

func TestShadowBanUnderAnOverrideCountsNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		d.must(d.Limiter().Ban(t.Context(), "api", client, time.Hour))
		d.must(d.Limiter().SetLimit(t.Context(), "api", client, core.FixedWindow(2, time.Minute), 0))
		equal(t, "allowed", d.admitted(client, 1, 200), 1)
		equal(t, "used", d.peek("api", client).Used, 0)
	}, core.Rule{Name: "api", Limit: core.SlidingWindow(5, time.Minute), Shadow: true})
}
