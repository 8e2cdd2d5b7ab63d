package redisstore

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

var (
	errShardDown  = errors.New("the ring's shard for the key is down")
	errRingLayout = errors.New("this version of go-redis hides its Ring's shards; use the version that Sluice requires, or a cluster")
)

// A ring keeps each key on its own shard. The client hands the keys of a shard
// that is down to the others, where they would have a fresh quota and no ban.
// Here that is an outage, as it is in any other topology.
//
// A key's own shard follows from the names of all shards. After SetAddrs the client
// tells those to nobody, so they are read from its private fields, under its own lock.
type ring struct {
	client *redis.Ring
	mu     *sync.RWMutex // the client's; nil if its layout is not as expected
	shards reflect.Value // a pointer, which SetAddrs replaces
	known  atomic.Pointer[members]
}

// members are a ring's shards, up or down.
type members struct {
	of     reflect.Value // what ring.shards pointed at
	hash   redis.ConsistentHash
	byName map[string]*redis.Client
}

func newRing(client *redis.Ring) (r *ring) {
	r = &ring{client: client}
	defer func() {
		if recover() != nil { // reflect has met another layout
			r.mu = nil
		}
	}()
	sharding := reflect.ValueOf(client).Elem().FieldByName("sharding").Elem()
	r.mu, r.shards = pointerAs[sync.RWMutex](sharding.FieldByName("mu").Addr()), sharding.FieldByName("shards")
	r.members()
	return r
}

// pointerAs returns v, which may come from a private field. It panics unless v is a *T.
func pointerAs[T any](v reflect.Value) *T {
	return reflect.NewAt(v.Type().Elem(), v.UnsafePointer()).Interface().(*T)
}

func (r *ring) members() *members {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if m := r.known.Load(); m != nil && m.of.Addr().UnsafePointer() == r.shards.UnsafePointer() {
		return m
	}
	if r.shards.IsNil() {
		return nil // the client is closed
	}
	m := &members{of: r.shards.Elem(), byName: map[string]*redis.Client{}}
	for name, shard := range m.of.FieldByName("m").Seq2() {
		m.byName[name.String()] = pointerAs[redis.Client](shard.Elem().FieldByName("Client"))
	}
	m.hash = r.client.Options().NewConsistentHash(slices.Collect(maps.Keys(m.byName)))
	r.known.Store(m)
	return m
}

// shard returns key's own shard, and an error unless the client would now use it.
// A shard that has been added, or one that has been removed, does move keys.
func (r *ring) shard(key string) (own *redis.Client, err error) {
	if r.mu == nil {
		return nil, errRingLayout
	}
	for {
		m := r.members()
		current, err := r.client.GetShardClientForKey(key)
		if m == nil {
			return nil, err
		}
		own = m.byName[m.hash.Get(key[strings.IndexByte(key, '{')+1:strings.IndexByte(key, '}')])]
		switch {
		case own == current:
			return own, err
		case m == r.members(): // or else SetAddrs has just run
			return own, errShardDown
		}
	}
}
