package strategy

import (
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/internal/bulk"
)

var firstMergeSeed = flag.Uint64("merge.seed", 0, "the first seed of the tests that combine two states")

// eachSeed calls f with limits of every kind that can be combined.
func eachSeed(t *testing.T, f func(r *rand.Rand, l *Limit, fail func(string, ...any))) {
	for _, kind := range []Kind{TokenBucket, LeakyBucket, WarmUp, SlidingWindow, FixedWindow, Calendar} {
		for i := range bulk.Size[uint64](1000, 100) {
			seed := *firstMergeSeed + i
			r := rand.New(rand.NewPCG(seed, 11))
			l := randomLimit(r, kind)
			f(r, l, func(format string, args ...any) {
				t.Helper()
				t.Fatalf("%v of %d in %d, seed %d: "+format, append([]any{kind, l.N, l.Window, seed}, args...)...)
			})
		}
	}
}

// chargeSome makes a few charges to each of the states, and returns the time after them.
func chargeSome(r *rand.Rand, l *Limit, now int64, states ...*State) int64 {
	for range r.IntN(6) {
		op := Op{Verb: Charge, Cost: 1 + r.Int64N(l.N/3+1)}
		for _, s := range states {
			do(s, l, op, now)
		}
		now += r.Int64N(l.Window / 8)
	}
	return now
}

func usedAt(s *State, l *Limit, now int64) int64 { return do(s.clone(), l, Op{Verb: Check}, now).Used }

// rounding is how far two ways to the same usage may differ.
func rounding(l *Limit) int64 {
	if l.Kind.IsBucket() {
		return 1
	}
	return 0
}

func differ(l *Limit, a, b int64) bool { return max(a-b, b-a) > rounding(l) }

func TestAddingToAFreshKeyIsExact(t *testing.T) {
	eachSeed(t, func(r *rand.Rand, l *Limit, fail func(string, ...any)) {
		var known, added, raised State
		now := chargeSome(r, l, epoch, &known)
		do(&known, l, Op{Verb: pick(r, Check, Reset)}, now)
		now = chargeSome(r, l, now, &known)
		charge := do(&known, l, Op{Verb: Charge, Cost: 1}, now)
		added.Add(l, now, &known)
		raised.Raise(l, now, &known)
		for _, op := range []Op{{Verb: Refund, Cost: 1, Receipt: charge.Receipt}, {Cost: 1}, {Cost: l.N}, {Cost: 1}} {
			want := do(&known, l, op, now)
			if a, b := do(&added, l, op, now), do(&raised, l, op, now); a != want || b != want {
				fail("%+v gives %+v after Add and %+v after Raise, want %+v", op, a, b, want)
			}
			now += r.Int64N(l.Window / 2)
		}
	})
}

// One replica knows an older state of a lost key, and another a later one.
func TestALaterStateTakesThePlaceOfAnOlderOne(t *testing.T) {
	eachSeed(t, func(r *rand.Rand, l *Limit, fail func(string, ...any)) {
		var older, later, current State
		now := chargeSome(r, l, epoch, &older, &later)
		now = chargeSome(r, l, now, &later)
		now = chargeSome(r, l, now, &current)
		since := usedAt(&current, l, now)
		current.Add(l, now, &older)
		if got, want := usedAt(&current, l, now), since+usedAt(&older, l, now); differ(l, got, want) {
			fail("%d used with the older state, want %d", got, want)
		}
		current.Add(l, now, &later)
		current.Subtract(l, now, &older)
		if got, want := usedAt(&current, l, now), since+usedAt(&later, l, now); differ(l, got, want) {
			fail("%d used with the later state, want %d", got, want)
		}
		if (l.Kind == FixedWindow || l.Kind == Calendar) && len(current.Log) > 1 {
			fail("the windows %v are open at once", current.Log)
		}
	})
}

func TestRaiseGivesTheGreaterUsageFromThenOn(t *testing.T) {
	eachSeed(t, func(r *rand.Rand, l *Limit, fail func(string, ...any)) {
		var a, b State
		do(&a, l, Op{Verb: Charge, Cost: 1}, epoch) // Both have one fixed window.
		do(&b, l, Op{Verb: Charge, Cost: 1}, epoch)
		now := max(chargeSome(r, l, epoch, &a), chargeSome(r, l, epoch, &b))
		raised := a.clone()
		raised.Raise(l, now, &b)
		raised.Raise(l, now, &b)
		var late int64
		if l.Kind == SlidingWindow && l.N > slicesPerWindow {
			late = l.Window/slicesPerWindow + 1
		}
		for at := now; at < now+2*l.Window; at += l.Window / 16 {
			least, most := max(usedAt(&a, l, at), usedAt(&b, l, at)), max(usedAt(&a, l, at-late), usedAt(&b, l, at-late))
			if got := usedAt(raised, l, at); got < least-rounding(l) || got > most+rounding(l) {
				fail("%d used after %d, want %d to %d", got, at-now, least, most)
			}
		}
	})
}

func TestRaisingABan(t *testing.T) {
	const now = 100
	for _, test := range []struct {
		name             string
		own, other, want BanState
	}{
		{"to a fresh key", BanState{}, BanState{90, 300, 2, false}, BanState{90, 300, 2, false}},
		{"by a longer one", BanState{150, 400, 3, false}, BanState{200, 300, 1, false}, BanState{200, 400, 3, false}},
		{"by a longer pause", BanState{150, 150, 1, false}, BanState{200, 200, 0, true}, BanState{200, 200, 1, false}},
		{"that is over by a pause", BanState{90, 300, 1, false}, BanState{200, 200, 0, true}, BanState{200, 300, 1, true}},
		{"by forgotten strikes", BanState{150, 400, 1, false}, BanState{50, 100, 5, false}, BanState{150, 400, 1, false}},
	} {
		one, other := test.own, test.other
		one.Raise(now, test.other)
		other.Raise(now, test.own)
		if one != test.want || other != test.want {
			t.Errorf("%s: got %+v, and the other way round %+v, want %+v", test.name, one, other, test.want)
		}
	}
}

// The store's clock is ahead, and other processes charge the key too. The copy holds
// no more than the store, and with no call out it lapses just as that does.
func TestFollowTakesOnTheStoredState(t *testing.T) {
	eachSeed(t, func(r *rand.Rand, l *Limit, fail func(string, ...any)) {
		var remote, local State
		now, ahead := int64(epoch), l.Window*r.Int64N(3)
		for range 6 {
			now = chargeSome(r, l, now+ahead, &remote) - ahead
			op, lag := Op{Cost: 1}, Lag{Out: r.Int64N(2), Latest: true}
			d := do(&remote, l, op, now+ahead)
			Follow(&local, l, &op, now, &d, remote.clone, lag)
			if got := usedAt(&local, l, now); got < d.Used-lag.Out-rounding(l) || got > d.Used+rounding(l) {
				fail("the copy has %d, and the store %d with %d out", got, d.Used, lag.Out)
			}
			for at := now; lag.Out == 0 && at < now+2*l.Window; at += l.Window / 16 {
				if got, want := usedAt(&local, l, at), usedAt(&remote, l, at+ahead); differ(l, got, want) {
					fail("after %d the copy has %d, and the store %d", at-now, got, want)
				}
			}
		}
	})
}
