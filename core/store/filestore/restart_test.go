package filestore_test

import (
	"context"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/core/strategy"
)

func TestEveryStrategyOutlivesClose(t *testing.T) {
	for _, limit := range []core.Limit{
		core.SlidingWindow(500, time.Hour), core.FixedWindow(500, time.Hour), core.Calendar(500, core.Month, time.UTC),
		core.TokenBucket(500, time.Hour), core.TokenBucket(500, time.Hour).WarmUp(time.Hour), core.Cooldown(time.Hour),
	} {
		for _, local := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				s := start(t, newPath(t), filestore.Config{}, core.Rule{Name: "r", Key: core.ByUser(), Limit: limit, Local: local})
				// These counts take each of the forms that the table keeps a window in.
				for _, n := range []int{20, 3, 1} {
					for range n {
						s.send(strconv.Itoa(n), 1)
						time.Sleep(time.Second)
					}
					before := s.peek("r", strconv.Itoa(n))
					s = s.restart()
					if after := s.peek("r", strconv.Itoa(n)); after != before || after.Used == 0 {
						t.Errorf("%v, local %v: %+v has become %+v", limit, local, before, after)
					}
				}
			})
		}
	}
}

func TestBansAndTheirRecordOutliveClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, newPath(t), filestore.Config{},
			core.Rule{Name: "r", Key: core.ByUser(), Limit: core.FixedWindow(1, time.Minute), Ban: time.Hour, BanMax: 8 * time.Hour})
		for _, ban := range []time.Duration{time.Hour, 2 * time.Hour} {
			s.send("ada", 2)
			s = s.restart()
			if got := time.Until(s.peek("r", "ada").BannedUntil); got != ban {
				t.Errorf("the ban has %v to go, want %v", got, ban)
			}
			time.Sleep(ban)
		}
	})
}

func TestWhatIsUndoneStaysUndone(t *testing.T) {
	s := start(t, newPath(t), filestore.Config{}, daily)
	s.send("ada", 3)
	check(t, s.Ban(t.Context(), "daily", user("bob"), time.Hour))
	s.crowd(0, 100) // With these, the log is not compacted.
	s = s.restart()
	check(t, s.Reset(t.Context(), "daily", user("ada")))
	check(t, s.Unban(t.Context(), "daily", user("bob")))
	s = s.restart()
	s.wantUsed("daily", "ada", 0)
	if s.send("bob", 1) != 1 {
		t.Error("the ban is back")
	}
}

func TestOverridesOutliveClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s := start(t, newPath(t), filestore.Config{Secret: []byte("secret")}, daily)
		for i := range 120 { // more than Changes keeps
			check(t, s.SetLimit(ctx, "daily", user(strconv.Itoa(i)), core.FixedWindow(2, 24*time.Hour), 0))
			time.Sleep(100 * time.Millisecond)
		}
		check(t, s.ClearLimit(ctx, "daily", user("1")))
		check(t, s.Deny(ctx, "192.0.2.0/24", time.Hour))
		list := func() (all []core.Override) {
			for _, f := range []func(context.Context) ([]core.Override, error){s.Overrides, s.Changes} {
				some, err := f(ctx)
				check(t, err)
				all = append(all, some...)
			}
			return all
		}
		before := list()
		s = s.restart()
		if after := list(); !reflect.DeepEqual(before, after) || len(after) != 120+100 {
			t.Errorf("the overrides and changes were\n%+v\nand are\n%+v", before, after)
		}
		if kept, cleared := s.send("0", 5), s.send("1", 5); kept != 2 || cleared != 5 {
			t.Errorf("%d allowed under an override and %d after a cleared one, want 2 and 5", kept, cleared)
		}
		for _, want := range []bool{true, false} {
			usage, err := s.Peek(ctx, "daily", &core.Request{IP: netip.MustParseAddr("192.0.2.7")})
			if err != nil || usage.Denied != want {
				t.Errorf("denied is %v, %v; want %v", usage.Denied, err, want)
			}
			time.Sleep(time.Hour)
			s = s.restart()
		}
	})
}

func TestSlotsAreNotKeptButTheirBansAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, newPath(t), filestore.Config{}, core.Rule{Name: "slots", Key: core.ByUser(), Limit: core.Concurrency(1)})
		for _, name := range []string{"ada", "bob"} {
			pass, err := s.gate.Enter(t.Context(), user(name))
			check(t, err)
			defer pass.Done(200)
		}
		check(t, s.Ban(t.Context(), "slots", user("bob"), time.Hour))
		s = s.restart().restart()
		s.wantUsed("slots", "bob", 0)
		if ada, bob := s.send("ada", 1), s.send("bob", 1); ada != 1 || bob != 0 {
			t.Errorf("allowed %d of ada's and %d of bob's, want 1 and 0", ada, bob)
		}
		check(t, s.Unban(t.Context(), "slots", user("bob")))
		if s.restart().send("bob", 1) != 1 {
			t.Error("the ban is back")
		}
	})
}

func TestAChargeInFlightCountsAsKeptAndWarnsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, newPath(t), filestore.Config{}, core.Rule{
			Name: "r", Key: core.ByUser(), Limit: core.Calendar(10, core.Month, time.UTC), WarnAt: []float64{0.5},
			Refund: func(status int) bool { return status >= 500 },
		})
		for range 4 {
			pass, err := s.gate.Enter(t.Context(), user("ada"))
			check(t, err)
			defer pass.Done(500)
		}
		for _, want := range []int{1, 0} {
			s = s.restart()
			if s.send("ada", 1); s.warned != want {
				t.Errorf("%d warnings, want %d", s.warned, want)
			}
		}
		s.wantUsed("r", "ada", 6)
	})
}

func TestTimeSpentDownCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := core.Rule{Name: "r", Key: core.ByUser(), Limit: core.TokenBucket(60, time.Hour)}
		s := start(t, newPath(t), filestore.Config{}, rule)
		s.send("ada", 60)
		s.stop()
		time.Sleep(20 * time.Minute)
		start(t, s.path, s.config, rule).wantUsed("r", "ada", 40)
	})
}

func TestAClockThatHasGoneBackLengthensNothing(t *testing.T) {
	for name, now := range map[string]func() time.Time{"default": nil, "configured": time.Now} {
		path, rule := newPath(t), core.Rule{Name: "r", Key: core.ByUser(), Limit: core.SlidingWindow(1, time.Hour)}
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(365 * 24 * time.Hour)
			s := start(t, path, filestore.Config{Now: now}, rule)
			s.send("ada", 1)
			check(t, s.Deny(t.Context(), "user:bob", time.Hour))
			s.stop()
		})
		synctest.Test(t, func(t *testing.T) { // A new bubble starts a year earlier.
			s := start(t, path, filestore.Config{Now: now}, rule)
			for _, want := range []int{0, 2} {
				if got := s.send("ada", 1) + s.send("bob", 1); got != want {
					t.Errorf("%s clock: %d allowed, want %d", name, got, want)
				}
				time.Sleep(time.Hour)
			}
			if !strings.Contains(s.log.String(), "the clock is behind") {
				t.Errorf("%s clock: the log has %q", name, s.log.String())
			}
		})
	}
}

func TestMaxBytesMayChange(t *testing.T) {
	s := start(t, newPath(t), filestore.Config{}, daily)
	s.crowd(0, 500)
	for _, size := range []int64{64 << 10, 4 << 30} {
		s.config.MaxBytes = size
		s = s.restart()
		for i := range 500 {
			s.wantUsed("daily", strconv.Itoa(i), 1)
		}
	}
	s.crowd(500, 5000)
	check(t, s.Ban(t.Context(), "daily", user("bob"), time.Hour))
	s.config.MaxBytes = 64 << 10
	s = s.restart()
	if stats := s.store.Stats(); stats.Bytes > 64<<10 || stats.Evictions == 0 || s.send("bob", 1) != 0 {
		t.Errorf("a file that is too large for the memory gives %+v, or has lost its ban", stats)
	}
}

func TestAfterClose(t *testing.T) {
	s := start(t, newPath(t), filestore.Config{}, daily)
	s.stop()
	s.stop()
	s.send("ada", 1)
	s.wantUsed("daily", "ada", 1)
	if err := s.Deny(t.Context(), "user:bob", 0); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("Deny: %v, want an error", err)
	}
}

type wrapper struct {
	*filestore.Store
	calls int
}

func (w *wrapper) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	w.calls++
	return w.Store.Apply(ctx, ops, results)
}

func TestAWrapperIsCalledAndSaved(t *testing.T) {
	path := newPath(t)
	for _, want := range []bool{true, false} {
		w := &wrapper{Store: open(t, path, filestore.Config{})}
		limiter, err := core.New(core.Config{Store: w})
		check(t, err)
		gate, err := limiter.Gate(core.Rule{Name: "r", Key: core.ByUser(), Limit: core.Cooldown(time.Hour)})
		check(t, err)
		if pass, err := gate.Enter(t.Context(), user("ada")); err != nil || pass.Allowed != want || w.calls != 1 {
			t.Errorf("allowed %v in %d calls, %v; want %v in 1", pass.Allowed, w.calls, err, want)
		}
		check(t, w.Close())
	}
}
