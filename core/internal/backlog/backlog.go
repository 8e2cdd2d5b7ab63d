// Package backlog keeps what this process has decided and a shared store has yet to
// learn: charges, refunds, slots, bans and resets. It calls no store itself.
package backlog

import (
	"math"
	"slices"
	"sync"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// MaxEntries bounds a backlog, at about 30 MB.
const MaxEntries = 100_000

// A Backlog is the open entries of all keys. Its methods need its lock: for reading where
// they say so, and otherwise for writing. The caller takes it, so that its own count changes in the same step.
type Backlog struct {
	sync.RWMutex
	now      func() int64
	accounts map[remote.ID]*account

	size             int64
	dropped, doubted uint64

	// lost bounds, for each stripe of keys, the cost that was given up and has not lapsed.
	lost *[Stripes]loss
}

func (e *Entry) id() remote.ID { return remote.ID{Counter: e.counter.Hash(), Key: e.key} }

// Stripes is the number of values that [Stripe] has.
const Stripes = 4096

// Stripe returns a hash of op's key and counter.
func Stripe(op *store.Op) int { return int(remote.IDOf(op).Hash() % Stripes) }

// An account is the open entries of one key, oldest first.
type account struct {
	entries []*Entry
	carrier chan struct{} // closed when the load that has some of them is back; or nil
}

// unknown returns how much the store may be short of because of the account.
func (a *account) unknown() (cost int64) {
	for _, e := range a.entries {
		cost = min(cost+e.unknown(), strategy.MaxCount)
	}
	return cost
}

type loss struct{ cost, ends int64 }

// New returns an empty backlog on a clock that gives microseconds.
func New(now func() int64) *Backlog { return &Backlog{now: now, accounts: map[remote.ID]*account{}} }

// Stats fills in the backlog's figures. It only reads.
func (b *Backlog) Stats(stats *store.Stats) {
	stats.Backlog, stats.Dropped, stats.InDoubt = b.size, b.dropped, b.doubted
}

// Unwritten sums up the open entries. It only reads.
func (b *Backlog) Unwritten() remote.Unwritten {
	sum, now := remote.Unwritten{InDoubt: b.doubted}, b.now()
	for _, a := range b.accounts {
		before := sum
		for _, e := range a.entries {
			switch {
			case e.lost || e.want == e.have || e.ends <= now:
			case e.kind == ban:
				sum.Bans++
			case e.kind == charge && e.want > e.have:
				sum.Cost = min(sum.Cost+e.want-e.have, strategy.MaxCount)
			default:
				sum.Others++
			}
		}
		if sum != before {
			sum.Keys++
		}
	}
	return sum
}

// IsEmpty reports whether there is nothing to send or to hear. It only reads.
func (b *Backlog) IsEmpty() bool { return b.size == 0 }

// Has reports whether op's key has an entry. It only reads.
func (b *Backlog) Has(op *store.Op) bool { return b.accounts[remote.IDOf(op)] != nil }

// Unknown returns at least the cost that this process has charged to op's key and
// the store may lack. It only reads.
func (b *Backlog) Unknown(op *store.Op) (cost int64) {
	if b.lost != nil {
		if l := b.lost[Stripe(op)]; l.cost > 0 && l.ends > b.now() {
			cost = l.cost
		}
	}
	if a := b.accounts[remote.IDOf(op)]; a != nil {
		cost = min(cost+a.unknown(), strategy.MaxCount)
	}
	return cost
}

// A Miss is an operation that the shared store has not answered.
type Miss struct {
	store.Op // as it was sent
	Delivery remote.Delivery
	// Here is the result in this process, on the backlog's clock. It has the
	// verdict Unknown if nothing has stood in.
	Here strategy.Decision
	// Uncounted says that the request has been allowed with no count here.
	Uncounted bool
}

// Add records a miss, and returns the entry that later refunds amend, or nil. If the
// miss is awaited and there is an entry, the caller must [Backlog.Resolve] it.
func (b *Backlog) Add(m *Miss) *Entry {
	now, here, limit := b.now(), &m.Here, &m.Counter.Limit
	if m.Verb == strategy.Spend && here.Verdict == strategy.Banned && here.Receipt != 0 {
		strike := m.Op
		strike.Verb = strategy.Strike
		b.Add(&Miss{Op: strike, Delivery: remote.NotRun, Here: *here})
	}
	e := newEntry(&m.Op)
	e.ends = now + limit.Window + m.Span
	switch {
	case m.Verb == strategy.Check || m.Verb == strategy.Unban || m.Verb == strategy.Shorten:
		return nil
	case e.kind == ban:
		e.want, e.ends = 1, now+here.Ban
	case e.kind == reset:
		b.Clear(&m.Op)
		e.want = 1
	case e.kind == slot:
		if m.Verb != strategy.Spend {
			e.have = unsure
		}
		if here.Spent {
			e.want = 1
		}
	case m.Verb == strategy.Cancel && here.Verdict != strategy.Allowed:
		return nil // the turn stays reserved here, so it must in the store too
	case m.Verb.Returns():
		e.have, e.ends = m.Cost, max(e.ends, m.Receipt)
	case here.Spent:
		e.want, e.ends = m.Cost, here.Receipt
	case m.Uncounted && m.Delivery == remote.Awaited:
		e.want, e.optional = m.Cost, true
	}
	if joined := b.join(e, m.Delivery); joined != nil {
		return joined
	}
	op := m.Op.Op
	e.out = &op
	if m.Delivery == remote.Awaited {
		b.list(e)
	} else {
		b.Resolve(e, &strategy.Decision{}, m.Delivery)
	}
	return e
}

// join adds a new charge to its key's last entry, if it can, and returns that.
func (b *Backlog) join(e *Entry, delivery remote.Delivery) *Entry {
	a := b.accounts[e.id()]
	if a == nil || delivery != remote.NotRun || e.kind != charge || e.want == 0 {
		return nil
	}
	last := a.entries[len(a.entries)-1]
	if last.kind != charge || last.out != nil || last.have != 0 || last.lost || last.ends <= b.now() ||
		last.want+e.want > strategy.MaxCount || !e.counter.Limit.Joins(last.ends, e.ends) {
		return nil
	}
	last.want, last.ends, last.counter = last.want+e.want, max(last.ends, e.ends), e.counter
	return last
}

// Resolve takes in what has become of the operation that is out for e: its
// result, or else the verdict Unknown and its delivery.
func (b *Backlog) Resolve(e *Entry, d *strategy.Decision, delivery remote.Delivery) {
	op := e.out
	e.out = nil
	switch {
	case d.Verdict != strategy.Unknown:
		e.answered(op, d)
	case delivery == remote.InDoubt && e.doubted():
		if e.want != e.have {
			b.doubted++
		}
		b.giveUp(e)
	}
	if e.optional {
		e.want, e.optional = min(e.want, e.have), false
	}
	b.file(e)
}

// Holds reports whether e, a slot's entry, is still open. It only reads.
func (b *Backlog) Holds(e *Entry) bool { return e.listed }

// Amend records that this process has applied op, with the result d, to what e
// stands for: a refund of a charge, or a slot's renewal or release.
func (b *Backlog) Amend(e *Entry, op *strategy.Op, d *strategy.Decision) {
	switch {
	case !op.Verb.Returns():
	case e.kind == slot:
		e.want = 0
	case d.Verdict == strategy.Allowed || !e.counter.Limit.Kind.IsBucket(): // or else it has drained
		e.want, e.verb = max(e.want-op.Cost, 0), op.Verb
		if e.counter.Limit.Kind.IsBucket() && e.have == 0 && e.out == nil {
			e.ends = min(e.ends, b.now()+d.Reset) // what is left drains sooner
		}
	}
	b.file(e)
}

// Clear gives up the charges that a Reset has made void, or the bans that an Unban has.
func (b *Backlog) Clear(op *store.Op) {
	a := b.accounts[remote.IDOf(op)]
	if a == nil {
		return
	}
	for _, e := range slices.Clone(a.entries) {
		if (e.kind == ban) == (op.Verb == strategy.Unban) && e.kind != slot {
			e.lost = true
			b.file(e)
		}
	}
}

// giveUp stops sending for e, and remembers what the store may lack for that.
func (b *Backlog) giveUp(e *Entry) {
	if cost := e.unknown(); cost > 0 && e.kind != slot { // a slot's renewal puts it back
		if b.lost == nil {
			b.lost = new([Stripes]loss)
		}
		l := &b.lost[e.id().Hash()%Stripes]
		if l.ends <= b.now() {
			l.cost = 0
		}
		l.cost, l.ends = min(l.cost+cost, strategy.MaxCount), max(l.ends, e.ends)
	}
	e.lost = true
}

// file puts e in its key's account if it is open, and otherwise takes it out.
func (b *Backlog) file(e *Entry) {
	switch open := e.isOpen(b.now()); {
	case open && !e.listed:
		b.list(e)
	case !open && e.listed:
		a := b.accounts[e.id()]
		a.entries = slices.DeleteFunc(a.entries, func(other *Entry) bool { return other == e })
		if len(a.entries) == 0 {
			delete(b.accounts, e.id())
		}
		e.listed = false
		if b.size--; b.size == 0 {
			b.accounts = map[remote.ID]*account{} // a map never shrinks
		}
	}
}

func (b *Backlog) list(e *Entry) {
	a := b.accounts[e.id()]
	if a == nil {
		a = new(account)
		b.accounts[e.id()] = a
	}
	a.entries, e.listed = append(a.entries, e), true
	if b.size++; b.size > MaxEntries {
		b.evict()
	}
}

// evictionSample is how many keys are compared to find one to drop.
const evictionSample = 8

// evict drops an entry that is a small share of its limit, so that a flood of
// new keys pushes out its own, and not a busy client's or a ban.
func (b *Backlog) evict() {
	var victim *Entry
	least, seen := math.Inf(1), 0
	for _, a := range b.accounts {
		i := slices.IndexFunc(a.entries, func(e *Entry) bool { return e.out == nil })
		if i < 0 {
			continue // the store bounds the calls that are out
		}
		if share := float64(a.unknown()) / float64(max(a.entries[i].counter.Limit.Capacity, 1)); share < least {
			victim, least = a.entries[i], share
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	if victim != nil {
		b.dropped++
		b.giveUp(victim)
		b.file(victim)
	}
}
