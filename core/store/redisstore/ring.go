package redisstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
)

// A ring keeps each key on its own shard, which is a server's address. The caller's client hands
// the keys of a shard that is down to the others, where they would have a fresh quota and
// no ban. Here that is an outage, as it is in any other topology.
//
// A key's own shard follows from the names of all shards. After SetAddrs the client tells
// those to nobody. Keys then go where it sends them, and each replica restores there what it knew.
type ring struct {
	theirs *redis.Ring
	hooks  client // those of theirs
	dialer *dialer
	// addrs are the shards in the client's options, by name, and hash gives each key's among those.
	addrs map[string]string
	hash  redis.ConsistentHash

	mu      sync.Mutex // held to replace members
	members atomic.Pointer[members]
	closed  bool
}

// members are a ring's shards, up or down.
type members struct {
	byClient     map[*redis.Client]*member // the caller's
	byAddr       map[string]*member
	up           int
	isConfigured bool // they are those of the client's options
}

type member struct {
	path
	shard driver.Shard
	own   *redis.Client
}

func newRing(theirs *redis.Ring, d *dialer) *ring {
	// In some versions of go-redis a copy shares the hooks, so divert may also end up in theirs.
	hooks := *theirs
	hooks.AddHook(divert{})
	options := theirs.Options()
	r := &ring{theirs: theirs, hooks: &hooks, dialer: d, addrs: maps.Clone(options.Addrs), hash: options.NewConsistentHash(slices.Collect(maps.Keys(options.Addrs)))}
	r.members.Store(new(members))
	r.refresh()
	return r
}

// refresh finds the shards that have been added or removed.
func (r *ring) refresh() *members {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.members.Load()
	if r.closed {
		return old
	}
	up := r.theirs.GetShardClients()
	m := &members{byClient: map[*redis.Client]*member{}, byAddr: map[string]*member{}, up: len(up)}
	for theirs, known := range old.byClient {
		if slices.Contains(up, theirs) || !isClosed(theirs) {
			m.byClient[theirs] = known
		} else {
			_ = known.own.Close() // its shard has been removed
		}
	}
	for _, theirs := range up {
		if m.byClient[theirs] == nil {
			own := redis.NewClient(r.dialer.options(theirs.Options()))
			m.byClient[theirs] = &member{path{clients: []client{r.hooks, hooksOf(theirs), own}, dialer: r.dialer}, driver.Shard(theirs.Options().Addr), own}
		}
	}
	for _, known := range m.byClient {
		m.byAddr[string(known.shard)] = known
	}
	m.isConfigured = slices.Equal(slices.Sorted(maps.Keys(m.byAddr)), slices.Sorted(maps.Values(r.addrs)))
	r.members.Store(m)
	return m
}

// isClosed reports whether the ring has closed a shard's client. It sends nothing.
func isClosed(c *redis.Client) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return errors.Is(c.Ping(ctx).Err(), redis.ErrClosed)
}

// memberOf returns key's own shard. One that has been added or removed does move keys.
func (r *ring) memberOf(key string) (*member, error) {
	current, err := r.theirs.GetShardClientForKey(key)
	m := r.members.Load()
	if m.up != r.theirs.Len() || err == nil && m.byClient[current] == nil {
		m = r.refresh()
	}
	switch {
	case m.isConfigured && m.up < len(m.byClient):
		return m.byAddr[r.addrs[r.hash.Get(hashTag(key))]], nil
	case m.byClient[current] != nil:
		return m.byClient[current], nil
	}
	return nil, cmp.Or(err, redis.ErrClosed)
}

// Shard implements [driver.Sharder].
func (r *ring) Shard(key string) driver.Shard {
	_, shard, _ := r.pathTo(context.Background(), key) // the call reports an error
	return shard
}

func (r *ring) pathTo(_ context.Context, key string) (*path, driver.Shard, error) {
	own, err := r.memberOf(key)
	if err != nil {
		return nil, "", err
	}
	return &own.path, own.shard, nil
}

// Reconnect implements [driver.Reconnecter]. A shard that is down may have been removed since.
func (r *ring) Reconnect(shard driver.Shard, attempt int) {
	if attempt == 0 {
		r.dialer.retire(string(shard))
	}
	r.refresh()
}

func (r *ring) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, known := range r.members.Load().byClient {
		_ = known.own.Close()
	}
}
