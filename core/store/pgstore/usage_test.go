package pgstore_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/pgstore"
)

func TestSetUsedFromManyReplicasDoesNotAddUp(t *testing.T) {
	t.Parallel()
	db, daily := fresh(t), perUser("daily", core.FixedWindow(100, 24*time.Hour))
	daily.WarnAt = []float64{0.5}
	all := []*replica{db.replica(pgstore.Config{}, api, daily), db.replica(pgstore.Config{}, api, daily)}
	want(t, "admitted before", all[0].admitted("u", 2), 2)
	together(8, func(i int) { must(t, all[i%2].SetUsed(t.Context(), "daily", user("u"), 97)) })
	want(t, "admitted afterwards", all[1].admitted("u", 5), 3)

	usages, err := all[0].gate.Usage(t.Context(), user("u"))
	if err != nil || len(usages) != 2 || usages[0].Used != 5 || usages[1].Used != 100 {
		t.Errorf("got %+v and %v, want 5 and 100 used", usages, err)
	}
}
