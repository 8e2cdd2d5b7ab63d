package redisstore_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
)

func TestReplicasShareSlots(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		const n = 5
		var replicas []*replica
		for range 3 {
			replicas = append(replicas, newReplica(t, w.Client, impatient, perUser("slots", core.Concurrency(n))))
		}
		var mu sync.Mutex
		running, most, ran := 0, 0, map[*replica]bool{}
		count := func(r *replica, change int) {
			mu.Lock()
			defer mu.Unlock()
			running += change
			most, ran[r] = max(most, running), true
		}
		together(30, func(i int) {
			r := replicas[i%3]
			for round := range 20 {
				_ = r.gate.Do(t.Context(), user("u"), func(context.Context) error { // most are refused
					count(r, 1)
					defer count(r, -1)
					time.Sleep(time.Duration(1+(i+round)%5*10) * time.Second) // up to nearly three leases
					return nil
				})
				time.Sleep(time.Duration(5+i%7) * time.Second)
			}
		})
		want(t, "the most handlers at once", most, n)
		want(t, "replicas that ran one", len(ran), 3)
		want(t, "keys left", len(w.keys()), 0)
	})
}

func TestLease(t *testing.T) {
	for configured, lease := range map[time.Duration]time.Duration{0: 15 * time.Second, 3 * time.Second: 3 * time.Second} {
		t.Run(lease.String(), func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				config, rule := redisstore.Config{Lease: configured}, perUser("slots", core.Concurrency(1))
				holder, r := newReplica(t, w.Client, config, rule), newReplica(t, w.Client, config, rule)
				held := holder.enter("u")
				defer held.Done(200)
				for range 20 {
					time.Sleep(lease / 2)
					want(t, "while the handler runs", r.enter("u").Reason, core.ReasonBusy)
				}

				// To Redis, a closed store is a killed replica. It has just renewed.
				time.Sleep(time.Millisecond)
				want(t, "Close", holder.store.Close(), nil)
				time.Sleep(lease - 2*time.Millisecond)
				want(t, "just before the lease ends", r.enter("u").Reason, core.ReasonBusy)
				time.Sleep(time.Millisecond)
				pass := r.enter("u")
				want(t, "allowed after the lease", pass.Allowed, true)
				pass.Done(200)
			})
		})
	}
}

func TestRenewalRestoresALostSlot(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, perUser("slots", core.Concurrency(1)))
		defer r.enter("u").Done(200)
		want(t, "FLUSHALL", w.FlushAll(t.Context()).Err(), nil)
		time.Sleep(6 * time.Second)
		want(t, "slots held", r.used("slots", "u"), 1)
	})
}
