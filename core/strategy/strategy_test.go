package strategy

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"
)

const epoch = 1_800_000_000_000_000

func pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func randomLimit(r *rand.Rand, kind Kind) *Limit {
	n := pick[int64](r, 1, 3, 7, 100, 128, 129, 1000, 65535, 3_000_000)
	l := &Limit{Kind: kind, N: n, Capacity: n, Window: pick[int64](r, 1000, 1e6, 7e6+1, 3600e6, 86400e6)}
	switch kind {
	case Calendar:
		l.Window, l.Zone = pick[int64](r, 1e6, 3600e6, 86400e6), time.UTC
	case WarmUp, LeakyBucket:
		l.WarmUp, l.Slack = 2*l.Window, r.Int64N(3)
	}
	return l
}

func (s State) clone() *State {
	s.Log = slices.Clone(s.Log)
	return &s
}

func do(s *State, l *Limit, op Op, now int64) (d Decision) {
	Apply(s, l, &op, now, true, &d)
	return d
}

// traffic calls f for requests that arrive at about twice the limit's rate.
func traffic(r *rand.Rand, l *Limit, f func(now, cost int64)) {
	now, typical := int64(epoch), l.N/pick[int64](r, 2, 20, 200)+1
	for range 400 {
		now += pick(r, 0, r.Int64N(typical*l.Window/l.N+1))
		f(now, min(1+r.Int64N(2*typical), l.N))
	}
}

func TestWaitIsNeitherEarlyNorLate(t *testing.T) {
	for _, kind := range []Kind{TokenBucket, LeakyBucket, WarmUp, SlidingWindow, FixedWindow, Calendar, Cooldown} {
		refusals := 0
		for seed := range uint64(60) {
			r := rand.New(rand.NewPCG(seed, 2))
			l, s := randomLimit(r, kind), new(State)
			traffic(r, l, func(now, cost int64) {
				op := Op{Cost: cost}
				if d := do(s, l, op, now); d.Verdict == Refused {
					refusals++
					early, due := do(s.clone(), l, op, now+d.Wait-1), do(s.clone(), l, op, now+d.Wait)
					if early.Verdict != Refused || due.Verdict != Allowed {
						t.Fatalf("%v, seed %d: told %+v; just before, %+v; then, %+v", kind, seed, d, early, due)
					}
				}
			})
		}
		if refusals < 1000 {
			t.Errorf("%v: only %d refusals were checked", kind, refusals)
		}
	}
}

func TestSlidingWindowHoldsInEverySpan(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 3))
		l, s := randomLimit(r, SlidingWindow), new(State)
		span := pick(r, 0, l.Window) // half of the seeds wait
		var starts []Entry
		within := func(from, to int64) (sum int64) {
			for _, e := range starts {
				if from < e.End && e.End <= to {
					sum += e.Count
				}
			}
			return sum
		}
		traffic(r, l, func(now, cost int64) {
			d := do(s, l, Op{Cost: cost, Span: span}, now)
			late := int64(0)
			if l.N > slicesPerWindow {
				late = l.Window / slicesPerWindow
			}
			switch start := now + d.Wait; {
			case d.Spent:
				starts = append(starts, Entry{start, cost})
				if sum := within(start-l.Window, start); sum > l.N {
					t.Fatalf("seed %d: %d admitted in one window of %+v", seed, sum, l)
				}
			case span == 0 && within(now-l.Window-late, now)+cost <= l.N:
				t.Fatalf("seed %d: refused with room in %+v", seed, l)
			}
			if span == 0 && len(s.Log) > slicesPerWindow+1 {
				t.Fatalf("seed %d: %d entries", seed, len(s.Log))
			}
		})
	}
}

func TestTokenBucketMatchesExactArithmetic(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 4))
		n, seconds := 1+r.Int64N(20), 1+r.Int64N(60)
		l, s := &Limit{Kind: TokenBucket, N: n, Capacity: n, Window: seconds * 1e6}, new(State)
		level, now := new(big.Rat), int64(epoch)
		for step := range 500 {
			pause := r.Int64N(seconds/n + 2) // whole seconds, so that ties are common
			now += pause * 1e6
			if level.Sub(level, big.NewRat(pause*n, seconds)).Sign() < 0 {
				level.SetInt64(0)
			}
			fits := level.Cmp(big.NewRat(n-1, 1)) <= 0
			if fits {
				level.Add(level, big.NewRat(1, 1))
			}
			if d := do(s, l, Op{Cost: 1}, now); d.Spent != fits {
				t.Fatalf("seed %d, step %d: %+v at level %v", seed, step, d, level)
			}
		}
	}
}

func TestClockGoingBackGrantsNothing(t *testing.T) {
	for _, kind := range []Kind{TokenBucket, SlidingWindow, FixedWindow} {
		l, s, spent := &Limit{Kind: kind, N: 4, Capacity: 4, Window: 20e6}, new(State), 0
		for i := range int64(20) {
			if do(s, l, Op{Cost: 1}, epoch-i%2*10e6).Spent {
				spent++
			}
		}
		if spent != 4 {
			t.Errorf("%v admitted %d", kind, spent)
		}
	}
}

func TestFollowGoesOnFromTheStoredState(t *testing.T) {
	for _, kind := range []Kind{TokenBucket, SlidingWindow, FixedWindow, Calendar} {
		for seed := range uint64(30) {
			r := rand.New(rand.NewPCG(seed, 5))
			l, remote, local := randomLimit(r, kind), new(State), new(State)
			traffic(r, l, func(now, cost int64) {
				d := do(remote, l, Op{Cost: cost}, now)
				if r.IntN(2) == 0 {
					return // another replica's request
				}
				Follow(local, l, &Op{Cost: cost}, now, &d, func() *State { return new(clone(*remote)) }, Lag{Latest: true})
				if got := do(local, l, Op{Verb: Check}, now); got.Remaining != d.Remaining {
					t.Fatalf("%v, seed %d: followed %+v as %+v", kind, seed, d, got)
				}
			})
		}
	}
}

func TestBoundary(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		zone     string
		period   time.Duration
		at, want string
	}{
		{"UTC", time.Second, "2027-01-01T00:00:00Z", "2027-01-01T00:00:01Z"},
		{"Asia/Kathmandu", time.Hour, "2027-01-01T10:20:00+05:45", "2027-01-01T11:00:00+05:45"},
		{"Europe/Paris", day, "2027-03-28T00:30:00+01:00", "2027-03-29T00:00:00+02:00"},       // 23 hours
		{"Europe/Paris", day, "2027-10-31T00:30:00+02:00", "2027-11-01T00:00:00+01:00"},       // 25 hours
		{"Europe/Paris", time.Hour, "2027-03-28T01:30:00+01:00", "2027-03-28T03:00:00+02:00"}, // no 02:00
		{"Europe/Paris", time.Hour, "2027-10-31T02:30:00+02:00", "2027-10-31T02:00:00+01:00"}, // 02:00 twice
		{"America/Sao_Paulo", day, "2017-10-14T12:00:00-03:00", "2017-10-15T01:00:00-02:00"},  // no midnight
		{"America/Sao_Paulo", day, "2018-02-17T12:00:00-02:00", "2018-02-18T00:00:00-03:00"},  // 23:00 twice
		{"America/Havana", day, "2027-11-07T00:30:00-04:00", "2027-11-08T00:00:00-05:00"},     // midnight twice
		{"Pacific/Apia", day, "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00"},       // no 30th
		{"America/New_York", 7 * day, "2027-03-10T12:00:00-05:00", "2027-03-15T00:00:00-04:00"},
		{"America/New_York", 31 * day, "2028-02-29T23:59:59-05:00", "2028-03-01T00:00:00-05:00"},
		{"America/New_York", 31 * day, "2027-03-01T00:00:00-05:00", "2027-04-01T00:00:00-04:00"},
		{"America/New_York", day, "2040-12-31T12:00:00-05:00", "2041-01-01T00:00:00-05:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		at, err := time.Parse(time.RFC3339, c.at)
		if err != nil {
			t.Fatal(err)
		}
		l := Limit{Window: c.period.Microseconds(), Zone: zone}
		if got := time.UnixMicro(l.Boundary(at.UnixMicro())).In(zone).Format(time.RFC3339); got != c.want {
			t.Errorf("%s, %v, at %s: got %s, want %s", c.zone, c.period, c.at, got, c.want)
		}
	}
}
