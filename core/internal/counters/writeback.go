package counters

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/backlog"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	// The background sends one load at a time, of half what a call to Redis takes.
	backgroundOps = 128
	// A request takes all that its keys are likely to have.
	catchUpOps = 1024
	// Once catching up has left a request no time for its own call, requests leave the
	// backlog to the background for this long. Each that failed would add to it.
	slowFor = 2 * time.Second
)

func (sh *shared) reaches(op *store.Op) bool { return sh.network == nil || sh.network.Reaches(op) }

func (sh *shared) wake() {
	sh.backlog.RLock()
	empty := sh.backlog.IsEmpty()
	sh.backlog.RUnlock()
	if sh.network != nil && !empty {
		sh.network.Wake()
	}
}

// catchUp writes back what the store has missed of the keys of ops, so that its
// decision on them reflects that. It returns a context that has the rest of the request's time.
func (sh *shared) catchUp(ctx context.Context, ops []store.Op) (_ context.Context, waited bool) {
	var keys []store.Op
	sh.backlog.RLock()
	for i := 0; i < len(ops) && !sh.backlog.IsEmpty(); i++ {
		if sh.backlog.Has(&ops[i]) && sh.reaches(&ops[i]) {
			keys = append(keys, ops[i])
		}
	}
	sh.backlog.RUnlock()
	if keys == nil || sh.localCopy.Now() < sh.slowUntil.Load() && slices.ContainsFunc(ops, func(op store.Op) bool { return op.Decides() }) {
		return ctx, false
	}
	start := remote.Since(ctx)
	busy, _ := sh.carry(start, keys, catchUpOps)
	// Other loads began earlier, so all this takes one round trip. What has come
	// since must wait, or a slow store would leave no request time for its own call.
	for _, back := range busy {
		select {
		case <-back:
		case <-ctx.Done():
			return ctx, true
		}
	}
	return remote.WithSince(ctx, start), true
}

// WriteBack implements [remote.Watcher].
func (sh *shared) WriteBack(ctx context.Context) (left bool) {
	sh.backlog.RLock()
	all := sh.backlog.Keys()
	sh.backlog.RUnlock()
	// One client's counters go together, so that they agree and share a call.
	slices.SortFunc(all, func(a, b store.Op) int { return bytes.Compare(a.Key[:], b.Key[:]) })
	for keys := range slices.Chunk(all, backgroundOps) {
		sh.backlog.Lock()
		for i := range keys {
			sh.backlog.Expire(&keys[i])
		}
		sh.backlog.Unlock()
		keys = slices.DeleteFunc(keys, func(key store.Op) bool { return !sh.reaches(&key) })
		for more := true; more && ctx.Err() == nil; {
			_, more = sh.carry(time.Now(), keys, backgroundOps)
		}
	}
	sh.backlog.RLock()
	defer sh.backlog.RUnlock()
	return !sh.backlog.IsEmpty()
}

// Unwritten implements [remote.Watcher].
func (sh *shared) Unwritten() remote.Unwritten {
	sh.backlog.RLock()
	defer sh.backlog.RUnlock()
	return sh.backlog.Unwritten()
}

// carry sends up to room entries of the keys, in one batch. It returns the channels
// of other loads that have some of the keys, and whether a full load has got through.
func (sh *shared) carry(start time.Time, keys []store.Op, room int) (busy []<-chan struct{}, more bool) {
	var load backlog.Load
	sh.backlog.Lock()
	for i := range keys {
		if back := sh.backlog.Take(&load, &keys[i], room); back != nil {
			busy = append(busy, back)
		}
	}
	sh.backlog.Unlock()
	if len(load.Ops) == 0 {
		return busy, false
	}

	// No context may end this call, or its answer would be lost.
	ctx := remote.WithSince(context.Background(), start)
	if len(load.Ops) > 1 || load.Ops[0].Cost > 1 { // A single unit is no more than any request's call risks.
		ctx = remote.WithReceipt(ctx)
	}
	results := make([]strategy.Decision, len(load.Ops))
	err := sh.store.Apply(ctx, load.Ops, results)
	sh.refusals.forgetAmended(load.Ops)
	unanswered, _ := errors.AsType[*remote.Unanswered](err)
	sh.backlog.Lock()
	for i, e := range load.Entries {
		if results[i].Verdict != strategy.Unknown {
			sh.backlog.Resolve(e, &results[i], remote.Awaited)
		} else if delivery := deliveryOf(unanswered, i); delivery != remote.Awaited {
			sh.backlog.Resolve(e, &results[i], delivery)
		}
	}
	sh.backlog.Return(&load)
	sh.backlog.Unlock()
	sh.await(unanswered, load.Entries)
	return busy, err == nil && len(load.Ops) == room
}

// Undone implements [remote.Watcher].
func (sh *shared) Undone(refunds []store.Op, results []strategy.Decision, err error) {
	sh.refusals.forgetAmended(refunds)
	if err == nil {
		return
	}
	unanswered, _ := errors.AsType[*remote.Unanswered](err)
	sh.record(unanswered, len(refunds), func(add func(int, *backlog.Miss) *backlog.Entry) {
		for i := range refunds {
			if results[i].Verdict == strategy.Unknown {
				add(i, &backlog.Miss{Op: refunds[i]})
			}
		}
	})
}
