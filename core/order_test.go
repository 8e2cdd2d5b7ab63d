package core_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestEqualRefusalsIgnoreTheOrderOfRules(t *testing.T) {
	a := core.Rule{Name: "a", Limit: core.SlidingWindow(1, time.Hour)}
	b := core.Rule{Name: "b", Limit: core.FixedWindow(1, time.Hour)}
	bans := core.Rule{Name: "bans", Limit: core.SlidingWindow(1, time.Hour), Ban: time.Minute}
	for _, test := range []struct {
		rules  []core.Rule
		rule   string
		reason core.Reason
	}{
		{[]core.Rule{a, b}, "a", core.ReasonLimit},
		{[]core.Rule{b, a}, "a", core.ReasonLimit},
		{[]core.Rule{a, bans}, "bans", core.ReasonBanned},
		{[]core.Rule{bans, a}, "bans", core.ReasonBanned},
	} {
		t.Run(test.rules[0].Name+" before "+test.rules[1].Name, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, d door) {
				d.allows(client, 0)
				equal(t, "the rule", d.refuses(client, test.reason, time.Hour).Rule, test.rule)
			}, test.rules...)
		})
	}
}

func TestRepeatedRefusalKeepsTheGuessForASlot(t *testing.T) {
	onEachStore(t, func(_ *testing.T, d door) {
		defer d.allows(client, 0).Done(200)
		d.refuses(client, core.ReasonBusy, time.Second)
		time.Sleep(10 * time.Millisecond)
		d.refuses(client, core.ReasonBusy, time.Second)
	}, core.Rule{Name: "rate", Limit: core.SlidingWindow(1, 500*time.Millisecond)}, core.Rule{Name: "slots", Limit: core.Concurrency(1)})
}
