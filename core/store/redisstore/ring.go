package redisstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

type ringClient interface {
	Options() *redis.RingOptions
	GetShardClients() []*redis.Client
	GetShardClientForKey(key string) (*redis.Client, error)
}

var errShardDown = errors.New("the ring's shard for the key is down")

// A ring keeps each key on its own shard. The client hands the keys of a shard
// that is down to the others, where they would have a fresh quota and no ban.
// Here that is an outage, as it is in any other topology.
type ring struct {
	client  ringClient
	hash    redis.ConsistentHash     // over the shards that the client was made with
	byName  map[string]*redis.Client // those of them that were up at New
	known   map[*redis.Client]bool
	removed sync.Map // of *redis.Client, by Ring.SetAddrs
}

func newRing(client ringClient) *ring {
	options := client.Options()
	r := &ring{
		client: client,
		hash:   options.NewConsistentHash(slices.Collect(maps.Keys(options.Addrs))),
		byName: map[string]*redis.Client{},
		known:  map[*redis.Client]bool{},
	}
	for _, shard := range client.GetShardClients() {
		for name, addr := range options.Addrs {
			if addr == shard.Options().Addr {
				r.byName[name], r.known[shard] = shard, true
			}
		}
	}
	return r
}

// shard returns key's own shard, and whether the client would now use another.
// A shard that has been added, or one that has been removed, does move keys.
func (r *ring) shard(key string) (own *redis.Client, displaced bool) {
	current, _ := r.client.GetShardClientForKey(key) // after an error, the call itself reports it
	own = r.byName[r.hash.Get(key[strings.IndexByte(key, '{')+1:strings.IndexByte(key, '}')])]
	if own == current || own == nil || !r.known[current] {
		return current, false
	}
	if _, gone := r.removed.Load(own); gone {
		return current, false
	}
	return own, true
}

// check returns an error if a call for key would go to a stand-in. It may block.
func (r *ring) check(ctx context.Context, key string) error {
	own, displaced := r.shard(key)
	if !displaced {
		return nil
	}
	if errors.Is(own.Ping(ctx).Err(), redis.ErrClosed) { // the only sign of a removal
		r.removed.Store(own, true)
		return nil
	}
	return errShardDown
}
