package backlog

import (
	"slices"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
)

// A Load is entries on their way to the store in one batch.
type Load struct {
	Ops     []store.Op
	Entries []*Entry // for each op

	accounts []*account
	back     chan struct{}
}

// Keys returns an operation for each key that has entries, with no verb. It only reads.
func (b *Backlog) Keys() []store.Op {
	keys := make([]store.Op, 0, len(b.accounts))
	for _, a := range b.accounts {
		keys = append(keys, store.Op{Counter: a.entries[0].counter, Key: a.entries[0].key})
	}
	return keys
}

// Expire forgets the entries of key that have lapsed.
func (b *Backlog) Expire(key *store.Op) {
	a, now := b.accounts[remote.IDOf(key)], b.now()
	if a != nil && slices.ContainsFunc(a.entries, func(e *Entry) bool { return !e.isOpen(now) }) {
		for _, e := range slices.Clone(a.entries) {
			b.file(e)
		}
	}
}

// Take adds key's entries to l, until that has room operations. If another load
// has some of them, it adds none and returns a channel that closes when that is back.
// The caller must Resolve each entry, and then Return the load.
func (b *Backlog) Take(l *Load, key *store.Op, room int) (busy <-chan struct{}) {
	now := b.now()
	b.Expire(key)
	a := b.accounts[remote.IDOf(key)]
	switch {
	case a == nil || a.carrier != nil && a.carrier == l.back:
		return nil
	case a.carrier != nil:
		return a.carrier
	}
	before := len(l.Ops)
	for _, e := range a.entries {
		if len(l.Ops) == room || e.out != nil && e.kind == reset { // later charges must not overtake that
			break
		}
		if e.out == nil && e.isOpen(now) {
			op := e.next(now)
			e.out = new(op.Op)
			l.Ops, l.Entries = append(l.Ops, op), append(l.Entries, e)
		}
	}
	if len(l.Ops) > before {
		if l.back == nil {
			l.back = make(chan struct{})
		}
		a.carrier, l.accounts = l.back, append(l.accounts, a)
	}
	return nil
}

// Return lets the keys of l be taken again.
func (b *Backlog) Return(l *Load) {
	for _, a := range l.accounts {
		a.carrier = nil
	}
	close(l.back)
}
