package filestore_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/filestore"
)

func TestWhatSetUsedHasSetOutlivesARestart(t *testing.T) {
	s := start(t, newPath(t), filestore.Config{}, core.Rule{Name: "daily", Key: core.ByUser(), Limit: core.FixedWindow(10, 24*time.Hour)})
	s.send("ann", 9)
	for _, used := range []int64{3, 25, 0} {
		s = s.restart()
		check(t, s.SetUsed(t.Context(), "daily", user("ann"), used))
		s = s.restart()
		s.wantUsed("daily", "ann", used)
	}
}
