package replay

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
)

// A trial is a rule alone in a real gate, with another count.
type trial struct {
	gate *core.Gate
	// refusedUntil has, for each client that needs more than the count, when
	// its last refusal ends. It is 0 if there has been none.
	refusedUntil      []int64
	clients, requests int64 // that it has refused
}

// try replays the history under each count. It leaves out the clients for
// which a count is enough, and they are most.
func (d *demand) try(counts []int64, p population, counterBytes int64) ([]trial, error) {
	var now int64
	limiter, err := core.New(core.Config{
		Store:  memstore.New(memstore.Config{MaxBytes: counterBytes, Now: func() time.Time { return time.UnixMicro(now) }}),
		Logger: slog.New(slog.DiscardHandler),
		Sleep:  func(context.Context, time.Duration) {},
	})
	if err != nil {
		return nil, err
	}
	r := d.rule
	trials, places := make([]trial, len(counts)), map[uint64]int{}
	for i, count := range counts {
		trials[i].gate, err = limiter.Gate(core.Rule{
			Name: fmt.Sprint(i), Limit: d.scale.limit(count),
			Wait: r.Wait, Timeout: r.Timeout, Refund: r.Refund, ResetOn: r.ResetOn, Ban: r.Ban, BanMax: r.BanMax,
		})
		if err != nil {
			return nil, err
		}
		over := p.over(count)
		trials[i].refusedUntil = make([]int64, len(over))
		for place := len(places); place < len(over); place++ {
			places[over[place].client] = place
		}
	}
	if len(places) == 0 {
		return trials, nil
	}
	// A flood is refused without asking, until its refusal ends. That does not hold
	// for one that could wait, or that could start a new ban before then.
	holds := r.Wait == 0 && r.Limit.Strategy() != "leaky-bucket" && (r.Ban == 0 || r.Ban.Microseconds() >= d.scale.memory)
	request := new(core.Request)
	return trials, d.history.each(func(u *use) {
		place, ok := places[u.client]
		if !ok {
			return
		}
		now = u.now
		for i := range trials {
			t := &trials[i]
			if place >= len(t.refusedUntil) {
				continue
			}
			if !holds || now >= t.refusedUntil[place] {
				*request = core.Request{IP: standIn(place)}
				pass, _ := t.gate.Enter(context.Background(), request) // that context never ends
				if pass.Done(u.status); pass.Allowed {
					continue
				}
				if t.refusedUntil[place] == 0 {
					t.clients += p[place].weight
				}
				t.refusedUntil[place] = now + pass.RetryAfter.Microseconds()
			}
			t.requests += p[place].weight
		}
	})
}

// standIn returns an address for the nth client, whatever its key was.
func standIn(n int) netip.Addr {
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], 10<<24+uint32(n))
	return netip.AddrFrom4(b)
}
