package counters

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	refusalLife   = 100 * time.Millisecond
	refusalPlaces = 1024
)

// refusals repeats a refusal for the same batch without asking the store,
// so that a flood from one client barely reaches it. It can only refuse, and
// never once the quota is due back. Quota that this replica gives back counts
// at once; what another gives back counts within refusalLife. If nil, it
// remembers nothing.
type refusals struct {
	start   time.Time
	places  [refusalPlaces]atomic.Pointer[refusal]
	changes [refusalPlaces]atomic.Uint64 // by key
}

func newRefusals() *refusals { return &refusals{start: time.Now()} }

type refusal struct {
	ops             []store.Op
	results         []strategy.Decision
	answered, until time.Duration
	changes         uint64
}

// A question is what the memory knew of a batch before it was sent.
type question struct {
	at      time.Duration // since start
	place   *atomic.Pointer[refusal]
	changes uint64
}

func (m *refusals) changesTo(op *store.Op) *atomic.Uint64 {
	return &m.changes[binary.LittleEndian.Uint64(op.Key[:])%refusalPlaces]
}

// forgetAmended drops the refusals that ops may have put an end to. Those for want
// of a slot are not remembered anyway.
func (m *refusals) forgetAmended(ops []store.Op) {
	for i := 0; m != nil && i < len(ops); i++ {
		if op := &ops[i]; op.Verb.Amends() && (!isSlot(op) || op.Verb != strategy.Refund) {
			m.changesTo(op).Add(1)
		}
	}
}

// recall fills in results if the batch was refused a moment ago.
func (m *refusals) recall(ops []store.Op, results []strategy.Decision) (q question, known bool) {
	if m == nil {
		return q, false
	}
	var hash uint64
	for i := range ops {
		hash += binary.LittleEndian.Uint64(ops[i].Key[:]) ^ ops[i].Counter.Hash()
		q.changes += m.changesTo(&ops[i]).Load()
	}
	q.at, q.place = time.Since(m.start), &m.places[hash%refusalPlaces]
	r := q.place.Load()
	if r == nil || q.at >= r.until || q.changes != r.changes || !slices.EqualFunc(ops, r.ops, sameRequest) {
		return q, false
	}
	age := max(q.at-r.answered, 0).Microseconds()
	for i, d := range r.results {
		d.Now, d.Receipt = d.Now+age, 0 // only the first refusal started a ban
		d.Wait, d.Reset, d.Ban = max(d.Wait-age, 0), max(d.Reset-age, 0), max(d.Ban-age, 0)
		if isSlot(&ops[i]) && d.Verdict == strategy.Refused {
			d.Wait = r.results[i].Wait // It is a guess, which does not run down.
		}
		results[i] = d
	}
	return q, true
}

func sameRequest(a, b store.Op) bool {
	a.Receipt, b.Receipt = 0, 0 // each request has its own name for a slot
	return a == b
}

// learn takes in the results of a batch that was sent.
func (m *refusals) learn(q question, ops []store.Op, results []strategy.Decision) {
	if m == nil {
		return
	}
	m.forgetAmended(ops)
	life, refused, whole := refusalLife, false, true
	for i := range ops {
		op, d := &ops[i], &results[i]
		slot := isSlot(op)
		whole = whole && op.Verb.Asks() && d.Verdict != strategy.Unknown
		switch {
		case !op.Refuses(d), slot && d.Verdict == strategy.Refused: // a slot can come free at any time
		case d.Verdict == strategy.Never:
			refused = true
		case d.Verdict == strategy.Refused && d.Wait <= op.Span: // a queue is full
			refused, life = true, min(life, time.Duration(d.Wait)*time.Microsecond)
		default:
			// It stands until the ban ends, or the turn comes within Span.
			refused, life = true, min(life, time.Duration(max(d.Ban, d.Wait-op.Span))*time.Microsecond)
		}
	}
	if refused && whole && life > 0 {
		q.place.Store(&refusal{slices.Clone(ops), slices.Clone(results), time.Since(m.start), q.at + life, q.changes})
	}
}
