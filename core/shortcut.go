package core

import (
	"net/http"
	"sync"

	"github.com/sluice/sluice/core/internal/header"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A shortcut is the fast path of [Gate.Serve], for the commonest request: one that
// a single rule without features allows, by IP and in memory. It takes an attempt's
// steps without the bookkeeping, and leaves every other case to an attempt.
type shortcut struct {
	ops     [1]store.Op
	results [1]strategy.Decision
	values  header.Values
}

var shortcuts = sync.Pool{New: func() any { return new(shortcut) }}

// shortcutRule returns the rule of set, if a shortcut can serve it.
func (l *Limiter) shortcutRule(set *ruleSet) *rule {
	if len(set.rules) != 1 || set.listed || l.config.Headers != HeadersX {
		return nil
	}
	r := set.rules[0]
	switch {
	case r.key.kind != ipKey, l.shared != nil && !r.Local, !r.quotas.base.plain:
	case r.scoped, r.When != nil, r.Cost != nil, r.LimitFor != nil, len(r.Plans) > 0:
	case r.Timeout > 0, r.Ban > 0, r.Header != "":
	default:
		return r
	}
	return nil
}

// tryShortcut charges req to r and sets the headers. Unless the note is valid, it
// has charged nothing, and an attempt must decide.
func (l *Limiter) tryShortcut(r *rule, req *http.Request, h http.Header) (note header.Note) {
	if l.observers.Load() != nil || r.gates.Load() > 1 {
		return note
	}
	ip := l.clientIP(req)
	if !ip.IsValid() {
		return note
	}
	q := r.quotas.base
	op := store.Op{Op: strategy.Op{Cost: 1}, Counter: q.counter}
	var key [24]byte
	l.digest(&op.Key, keypart.AppendIP(key[:0], ip, l.config.IPv6Prefix))

	// What needs no verdict is done while the key's state comes from memory.
	l.local.Prefetch(&op)
	ctx := req.Context()
	if ctx.Err() != nil || len(recallMarks(nil, req, h)) > 0 {
		return note
	}
	s := shortcuts.Get().(*shortcut)
	s.ops[0] = op
	fields := header.Default.Add(h, &s.values)
	note = fields.Note()
	note.Write(&s.values, []uint64{r.mark(&op.Key)})

	_ = l.local.Apply(ctx, s.ops[:], s.results[:]) // memory never fails
	d := &s.results[0]
	if fields.Fill(&s.values, &q.policy, d.Remaining, resetEpoch(d)); !d.Spent {
		note.Erase()
		note = header.Note{}
	}
	shortcuts.Put(s)
	return note
}
