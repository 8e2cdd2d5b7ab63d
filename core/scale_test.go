package core_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
)

// manyRules returns a gate of n rules that all apply, with whatever gives a request work for each.
func manyRules(tb testing.TB, n int) *core.Gate {
	var rules []core.Rule
	for i := range n {
		rule := core.Rule{Name: fmt.Sprint("r", i%(n*3/4)), Limit: plain.Limit, Refund: core.Succeeded}
		if i%2 == 1 {
			rule.Header = fmt.Sprint("X-", i)
		}
		rules = append(rules, rule)
	}
	limiter, err := core.New(core.Config{Headers: core.HeadersBoth})
	if err != nil {
		tb.Fatal(err)
	}
	gate, err := limiter.Gate(rules...)
	if err != nil {
		tb.Fatal(err)
	}
	return gate
}

func TestManyRulesTakeLinearMemory(t *testing.T) {
	bytesPerRule := func(n int) uint64 {
		d := door{manyRules(t, n), t}
		var before, after runtime.MemStats
		runtime.GC() // twice, to empty the pools
		runtime.GC()
		runtime.ReadMemStats(&before)
		w := d.answer(httptest.NewRequest(http.MethodGet, "/", nil), 2)
		runtime.ReadMemStats(&after)
		names := n * 3 / 4
		equal(t, "rules in the field", strings.Count(w.Header().Get("RateLimit"), ";r="), names/2)
		equal(t, "a rule's own, charged once", w.Header().Get(fmt.Sprint("X-", names-1, "-Remaining")), "999999999999")
		return (after.TotalAlloc - before.TotalAlloc) / uint64(n)
	}
	if few, many := bytesPerRule(1000), bytesPerRule(10_000); many > 2*few {
		t.Errorf("a rule takes %d bytes among 1,000, and %d among 10,000", few, many)
	}
}

func BenchmarkManyRules(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			d, r := door{Gate: manyRules(b, n)}, httptest.NewRequest(http.MethodGet, "/", nil)
			for b.Loop() {
				d.answer(r, 2)
			}
		})
	}
}
