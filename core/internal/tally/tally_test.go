package tally

import (
	"fmt"
	"slices"
	"sync"
	"testing"
)

func TestRacingCountsAreAllKept(t *testing.T) {
	names := []string{"a", "b", "c"}
	table := Table[Counter]{InForce: slices.Values(names)}
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			for i := range 300 {
				table.Get(names[i%3]).Inc(byte(i))
				table.Get(fmt.Sprint("gone", g)) // replaces the map under the others
			}
		})
	}
	wg.Wait()
	for _, name := range names {
		if got := table.Get(name).Load(); got != 800 {
			t.Errorf("%s has %d, want 800", name, got)
		}
	}
}

func TestTableDoesNotGrowAsRulesComeAndGo(t *testing.T) {
	names := []string{"stays", ""}
	table := Table[int]{InForce: slices.Values(names)}
	for i := range 100 {
		names[1] = fmt.Sprint("rule", i)
		*table.Get(names[1])++
		*table.Get("stays")++
		*table.Get("")++
	}
	if size, stays, lists := len(table.entries.Load().byName), *table.Get("stays"), *table.Get(""); size != 3 || stays != 100 || lists != 100 {
		t.Errorf("%d entries, with counts of %d and %d; want 3, 100 and 100", size, stays, lists)
	}
}
