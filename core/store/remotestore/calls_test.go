package remotestore_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/remotestore"
	"github.com/sluice/sluice/core/strategy"
)

// A narrowDriver has one connection, on which a call takes 50 ms. It notes how many keys each had.
type narrowDriver struct{ sizes []int }

func (*narrowDriver) Key(counter string, client store.Digest) string {
	return string(client[:]) + counter
}

func (*narrowDriver) Prepare(context.Context, driver.Shard, string) (driver.Layout, error) {
	return driver.Layout{MaxCalls: 1}, nil
}

func (d *narrowDriver) Exec(_ context.Context, _ driver.Shard, calls []*driver.Call) {
	time.Sleep(50 * time.Millisecond)
	for _, call := range calls {
		d.sizes = append(d.sizes, len(call.Keys))
		call.Apply(time.Now().UnixMicro(), make([]string, len(call.Keys)))
	}
}

func TestRequestsBeyondMaxCallsShareTheNextCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := new(narrowDriver)
		s := remotestore.New(d, remotestore.Config{})
		defer s.Close()
		counter := store.NewCounter("api", "", strategy.Limit{Kind: strategy.FixedWindow, N: 1, Capacity: 1, Window: 1e6})
		var requests sync.WaitGroup
		for i := range byte(10) {
			requests.Go(func() {
				ops := []store.Op{{Op: strategy.Op{Cost: 1}, Counter: counter, Key: store.Digest{i}}}
				if err := s.Apply(t.Context(), ops, make([]strategy.Decision, 1)); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		requests.Wait()
		if want := []int{1, 9}; !slices.Equal(d.sizes, want) {
			t.Errorf("the calls had %v keys, want %v", d.sizes, want)
		}
	})
}
