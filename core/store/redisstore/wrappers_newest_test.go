//go:build newest

package redisstore_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

func TestAutoPipelinerWorksAndGetsOneWarning(t *testing.T) {
	t.Parallel()
	pipeliner, err := redistest.Start(t).Client(t).AutoPipeline()
	if err != nil {
		t.Fatal(err)
	}
	r := newReplica(t, pipeliner, redisstore.Config{}, tenAnHour(core.FailClosed))
	want(t, "admitted", r.flood("u"), 10)
	want(t, "warnings", strings.Count(r.log.String(), "a *redis.AutoPipeliner hides its servers"), 1)
}
