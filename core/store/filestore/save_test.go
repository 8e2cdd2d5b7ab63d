package filestore_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/internal/bulk"
)

// bytesIn returns the size of the values in a bucket, as the file has them now.
func bytesIn(t *testing.T, path, bucket string) (n int) {
	t.Helper()
	copied := newPath(t)
	write(t, copied, read(t, path))
	edit(t, copied, nil, func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(bucket)).ForEach(func(_, value []byte) error { n += len(value); return nil })
	})
	return n
}

func TestEachChangeIsSavedWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, newPath(t), filestore.Config{}, daily)
		for n := range int64(3) {
			s.send("ada", 1)
			time.Sleep(time.Second)
			synctest.Wait()
			s.afterKill().wantUsed("daily", "ada", n+1)
		}
		check(t, s.Deny(t.Context(), "user:bob", 0))
		time.Sleep(time.Second)
		synctest.Wait()
		if s.afterKill().send("bob", 1) != 0 {
			t.Error("the denial is lost")
		}
	})
}

func TestSteadyTrafficDoesNotPutOffASave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perSecond = 5
		s := start(t, newPath(t), filestore.Config{}, daily)
		for sent := int64(1); sent <= 4*perSecond; sent++ {
			s.send("ada", 1)
			time.Sleep(time.Second / perSecond)
			synctest.Wait()
			if saved := s.afterKill().peek("daily", "ada").Used; saved < sent-perSecond {
				t.Fatalf("%d of %d requests are saved, which is over a second behind", saved, sent)
			}
		}
	})
}

func TestNoRequestWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	s := start(t, newPath(t), filestore.Config{}, daily)
	save := s.store.StopSaver()
	resume, err := s.store.StallDisk()
	check(t, err)
	saved := make(chan error)
	s.send("ada", 1)
	go func() { saved <- save() }()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { s.crowd(0, 2000) })
	}
	wg.Wait()
	check(t, s.Ban(t.Context(), "daily", user("bob"), time.Hour))
	check(t, s.SetLimit(t.Context(), "daily", user("eve"), core.Unlimited(), 0))
	select {
	case err := <-saved:
		t.Fatalf("the disk has not stalled, and the save has ended with %v", err)
	default:
	}
	check(t, resume())
	check(t, <-saved)
	s = s.restart()
	for i := range 2000 {
		s.wantUsed("daily", strconv.Itoa(i), 4)
	}
}

func TestChangesPastTheJournalsCapAreSaved(t *testing.T) {
	rule := core.Rule{Name: "r", Key: core.ByUser(), Limit: core.FixedWindow(10, time.Hour)}
	s := start(t, newPath(t), filestore.Config{MaxBytes: 64 << 10}, rule)
	s.send("ada", 9)
	s.crowd(0, 100)
	s = s.restart()
	save := s.store.StopSaver()
	check(t, s.Reset(t.Context(), "r", user("ada")))
	s.crowd(0, 10_000)
	s.send("bob", 9)
	check(t, save())
	s.send("bob", 1)
	s = s.restart()
	s.wantUsed("r", "ada", 0)
	s.wantUsed("r", "bob", 10)
}

func TestSavingIsInProportionToChange(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := start(t, newPath(t), filestore.Config{}, daily)
		s.crowd(0, bulk.Size(200_000, 20_000))
		time.Sleep(time.Second)
		before := s.store.Written()
		time.Sleep(2 * time.Hour)
		if idle := s.store.Written() - before; idle != 0 {
			t.Errorf("%d bytes written while nothing changed", idle)
		}
		const saves = 20
		for range saves {
			s.crowd(0, 10)
			s.send("ada", 100)
			time.Sleep(time.Second)
		}
		if each := (s.store.Written() - before) / saves; each == 0 || each > 128<<10 {
			t.Errorf("a save of eleven keys writes %d bytes", each)
		}
	})
}

// A kill between any two saves finds every count, also in the midst of a compaction.
func TestCompactionKeepsEveryCount(t *testing.T) {
	t.Parallel()
	keys := bulk.Size(12_000, 1500)
	s := start(t, newPath(t), filestore.Config{}, daily)
	save, random, counts := s.store.StopSaver(), rand.New(rand.NewPCG(3, 4)), make([]int64, keys)
	s.store.SetCompactionStep(1)
	shrank, midway, last := false, false, 0
	for round := range 12 {
		for i := range counts {
			switch {
			case round < 2 || random.IntN(8) == 0:
				counts[i] += int64(s.send(strconv.Itoa(i), 1))
			case random.IntN(200) == 0:
				check(t, s.Reset(t.Context(), "daily", user(strconv.Itoa(i))))
				counts[i] = 0
			}
		}
		check(t, save())
		size := bytesIn(t, s.path, "keys")
		shrank, last = shrank || size < last, size
		midway = midway || s.store.IsCompacting()
		after := s.afterKill()
		for i := round; i < keys; i += 12 {
			after.wantUsed("daily", strconv.Itoa(i), counts[i])
		}
		after.stop()
	}
	if !shrank || !midway {
		t.Errorf("that the log has shrunk is %v, and that a kill has come during a compaction is %v", shrank, midway)
	}
}

func TestExpiredKeysLeaveTheFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := core.Rule{Name: "r", Key: core.ByUser(), Limit: core.SlidingWindow(5, time.Minute)}
		s := start(t, newPath(t), filestore.Config{}, rule)
		settle := func(d time.Duration) int {
			time.Sleep(d)
			synctest.Wait()
			return bytesIn(t, s.path, "keys")
		}
		var first int
		for round := range 6 {
			s.crowd(2000*round, 2000*(round+1))
			if full, idle := settle(time.Second), settle(3*time.Minute); full == 0 || idle != 0 {
				t.Fatalf("the file had %d bytes of keys, and has %d once they have expired", full, idle)
			}
			if size := len(read(t, s.path)); round == 0 {
				first = size
			} else if size > 2*first {
				t.Fatalf("the file has grown from %d bytes to %d", first, size)
			}
		}

		// A few among many are not worth a compaction, and go within about an hour.
		for i := range 100 {
			check(t, s.Ban(t.Context(), "r", user(strconv.Itoa(i)), 24*time.Hour))
		}
		lasting, overrides := settle(time.Second), bytesIn(t, s.path, "overrides")
		s.send("ada", 1)
		check(t, s.Deny(t.Context(), "user:bob", time.Minute))
		if got := settle(65 * time.Minute); got != lasting || bytesIn(t, s.path, "overrides") != overrides {
			t.Errorf("the file has %d bytes of keys, want %d; or it still has the denial", got, lasting)
		}

		// What expires while the service is down goes too.
		s.stop()
		time.Sleep(24 * time.Hour)
		s = s.restart()
		if s.stop(); bytesIn(t, s.path, "keys")+bytesIn(t, s.path, "overrides") != 0 {
			t.Error("the file still has expired bans")
		}
	})
}
