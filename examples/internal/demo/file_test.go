package demo

import (
	"errors"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
)

func TestAFileKeepsCountsBetweenRuns(t *testing.T) {
	path, errStop := filepath.Join(t.TempDir(), "demo.db"), errors.New("stop before listening")
	for _, want := range []bool{true, false} {
		err := run(func(counters store.Store) (http.Handler, error) {
			limiter, err := core.New(core.Config{Store: counters})
			if err != nil {
				return nil, err
			}
			gate, err := limiter.Gate(core.Rule{Name: "once", Key: core.Global(), Limit: core.Cooldown(time.Hour)})
			if err != nil {
				return nil, err
			}
			if pass, err := gate.Enter(t.Context(), &core.Request{}); err != nil || pass.Allowed != want {
				t.Errorf("allowed is %v, %v; want %v", pass.Allowed, err, want)
			}
			return nil, errStop
		}, "", "", path, nil)
		if !errors.Is(err, errStop) {
			t.Fatal(err)
		}
	}
}
