// Package overrides keeps a copy of what operators have put in a store's log:
// limits in place of a rule's own, denials, and a record of their bans.
package overrides

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaissmai/bart"

	"github.com/sluice/sluice/core/internal/access"
	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/overridelog"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// Max is how many overrides there may be.
const Max = 1_000_000

var errNoLog = errors.New("the store cannot keep overrides, as it is not built on a driver with a driver.Log")

// A Table holds the overrides of one store. It is safe for concurrent use.
type Table struct {
	records overridelog.Log // or nil
	secret  driver.Secret
	log     diag.Log
	warned  diag.Once

	hasLimits, hasDenials, hasUsers atomic.Bool

	mu sync.RWMutex
	// changes has the changes in force. Expired changes stay until the next sweep.
	changes    map[id]*Change
	networks   *bart.Table[*Change]
	untilSweep int // records
}

type id struct {
	action, subject string
	key             store.Digest
}

func (c *Change) id() id {
	if undone, ok := undoes[c.Action]; ok {
		return id{undone, c.Subject, c.Key}
	}
	return id{c.Action, c.Subject, c.Key}
}

// Of returns the table of s, which all its limiters share.
func Of(s store.Store, log diag.Log) *Table {
	t := &Table{log: log, changes: map[id]*Change{}, networks: new(bart.Table[*Change])}
	if shared := remote.Of(s); shared != nil {
		t.secret = shared.Secret()
	} else if sealer, ok := overridelog.Of(s).(driver.Sealer); ok {
		t.secret = sealer.Secret()
	}
	if t.records = overridelog.Of(s); t.records != nil {
		if first, ok := t.records.Subscribe(t).(*Table); ok {
			return first
		}
	}
	return t
}

// Refresh is [overridelog.Log.Refresh].
func (t *Table) Refresh(ctx context.Context) time.Duration {
	if t.records == nil {
		return 0
	}
	return t.records.Refresh(ctx)
}

// HasLimits reports whether [Table.Limit] may find an override.
func (t *Table) HasLimits() bool { return t.hasLimits.Load() }

// HasUsers reports whether [Table.Denies] needs to know the user.
func (t *Table) HasUsers() bool { return t.hasUsers.Load() }

func (t *Table) inForce(c *Change) bool {
	return c != nil && (c.Until.IsZero() || t.records.Now().Before(c.Until))
}

// Limit returns the override of the rule for every client, or else for the key, or nil.
func (t *Table) Limit(rule string, key store.Digest) *Change {
	t.mu.RLock()
	all := t.changes[id{Limit, rule, store.Digest{}}]
	own := t.changes[id{Limit, rule, key}]
	t.mu.RUnlock()
	switch {
	case t.inForce(all):
		return all
	case t.inForce(own):
		return own
	}
	return nil
}

// BanLimit returns the limit that is recorded with an operator's ban of the key. The result has no
// strategy if there is no such limit.
func (t *Table) BanLimit(rule string, key store.Digest) limits.Terms {
	if c, _ := t.find(id{Ban, rule, key}); t.inForce(c) {
		return c.Terms
	}
	return limits.Terms{}
}

// Denies reports whether the user, the canonical address, or an IPv4 address embedded in it is denied.
func (t *Table) Denies(addr netip.Addr, user string) bool {
	return t.hasDenials.Load() && t.denies(addr, user)
}

func (t *Table) denies(addr netip.Addr, user string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if user != "" && t.HasUsers() && t.inForce(t.changes[id{action: Deny, subject: "user:" + user}]) {
		return true
	}
	return t.deniesAddress(addr) || addr.Is6() && t.deniesAddress(clientip.Origin(addr))
}

func (t *Table) deniesAddress(addr netip.Addr) bool {
	if !t.networks.Contains(addr) {
		return false
	}
	for _, c := range t.networks.Supernets(netip.PrefixFrom(addr, addr.BitLen())) {
		if t.inForce(c) {
			return true
		}
	}
	return false
}

// Read implements [overridelog.Subscriber].
func (t *Table) Read(records []driver.Record, whole bool) {
	changes, p := make([]*Change, len(records)), parser{}
	for i := range records {
		changes[i] = p.change(&records[i], &t.secret)
	}
	if whole {
		t.replace(changes)
		return
	}
	t.mu.Lock()
	for _, c := range changes {
		t.put(c)
	}
	t.untilSweep -= len(changes)
	sweep := t.untilSweep < 0
	t.mu.Unlock()
	if sweep {
		t.replace(t.list())
	}
}

// replace replaces the table's contents with those of the changes that are in force. It builds the new
// table outside the lock, so that requests do not wait.
func (t *Table) replace(changes []*Change) {
	next := &Table{changes: make(map[id]*Change, len(changes)), networks: new(bart.Table[*Change])}
	for _, c := range changes {
		if t.inForce(c) {
			next.put(c)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes = next.changes
	t.networks = next.networks
	t.untilSweep = len(next.changes)
	t.hasLimits.Store(next.hasLimits.Load())
	t.hasDenials.Store(next.hasDenials.Load())
	t.hasUsers.Store(next.hasUsers.Load())
}

func (t *Table) put(c *Change) {
	var entry access.Entry
	if c.id().action == Deny {
		entry, _ = access.Parse(c.Subject) // An entry that cannot be read denies nobody.
	}
	switch c.Action {
	case Limit:
		t.hasLimits.Store(true)
	case Deny:
		t.hasDenials.Store(true)
		if entry.User != "" {
			t.hasUsers.Store(true)
		}
		t.networks.Insert(entry.Prefix, c)
	case Ban:
	default:
		t.networks.Delete(entry.Prefix)
		delete(t.changes, c.id())
		return
	}
	t.changes[c.id()] = c
}

// Forbidden implements [overridelog.Subscriber].
func (t *Table) Forbidden(err error) {
	if t.warned.First() {
		t.log.Logger().Error("sluice: there are overrides, and this replica may not read them", "error", err)
	}
}

// Post records c for every replica, for life or with no end. client describes its key.
func (t *Table) Post(ctx context.Context, c *Change, life time.Duration, client string) error {
	if t.records == nil {
		return errNoLog
	}
	known, size := t.find(c.id())
	if client == "" {
		client, _ = ctx.Value(clientKey{}).(string)
	}
	if client == "" && known != nil {
		client = known.Client()
	}
	c.seal(client, t.secret)
	record, err := c.record(life)
	if err != nil {
		return err
	}
	if known == nil && size >= Max && !record.Remove {
		return fmt.Errorf("there are %d overrides, which is the most; clear some, or use LimitFor", size)
	}
	if err := t.records.Append(ctx, record); err != nil {
		return err
	}
	if posted, _ := t.find(c.id()); posted != nil && client != "" {
		posted.Meet(func() string { return client })
	}
	return nil
}

// Has reports whether the table has a change that c would replace or end.
func (t *Table) Has(c *Change) bool {
	known, _ := t.find(c.id())
	return known != nil
}

func (t *Table) find(i id) (_ *Change, size int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.changes[i], len(t.changes)
}

func (t *Table) list() []*Change {
	t.mu.RLock()
	all := slices.Collect(maps.Values(t.changes))
	t.mu.RUnlock()
	return slices.DeleteFunc(all, func(c *Change) bool { return !t.inForce(c) })
}

// InForce returns what the store has now, newest first. If the store fails, it returns the table's copy
// with the error.
func (t *Table) InForce(ctx context.Context) ([]*Change, error) {
	if t.records == nil {
		return nil, nil
	}
	err := t.records.Sync(ctx)
	all := t.list()
	slices.SortFunc(all, func(a, b *Change) int {
		return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.Subject, b.Subject), bytes.Compare(a.Key[:], b.Key[:]))
	})
	return all, err
}

// Recent returns the last changes, newest first.
func (t *Table) Recent(ctx context.Context) (changes []*Change, _ error) {
	if t.records == nil {
		return nil, nil
	}
	records, err := t.records.Recent(ctx)
	p := parser{}
	for _, record := range slices.Backward(records) {
		c := p.change(&record, &t.secret)
		if known, _ := t.find(c.id()); known != nil && known.Client() != "" {
			c.Meet(known.Client)
		}
		changes = append(changes, c)
	}
	return changes, err
}
