package redisstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// The kinds of client, told by their methods so that wrappers count too.
type (
	oneServer interface{ Options() *redis.Options }
	cluster   interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
)

// A router gives each server a lane, so that one that fails holds up no other.
// Calls still go through the client, which follows redirections.
type router struct {
	store    *Store
	ring     *ring
	cluster  cluster
	bySlot   bool        // a script may touch the keys of only one digest
	mapped   atomic.Bool // the cluster client has its slots, so asking it does not block
	first    *lane       // the only server's, or for keys with no known server
	unmapped *lane       // where requests wait for a cluster client to load its slots
	lanes    sync.Map    // *redis.Client to *lane
}

func (r *router) init(s *Store) {
	r.store, r.first, r.unmapped = s, newLane(s), newLane(s)
	switch client := s.client.(type) {
	case oneServer:
	case ringClient:
		r.ring = newRing(client)
	case cluster:
		r.cluster, r.bySlot = client, true
	default:
		r.bySlot = true // right for any topology
	}
}

// ready reports whether lane may be called.
func (r *router) ready() bool { return r.cluster == nil || r.mapped.Load() }

func (r *router) lane(key string) *lane {
	var server *redis.Client
	switch { // after an error here, the call itself reports it
	case r.ring != nil:
		server, _ = r.ring.shard(key)
	case r.cluster != nil:
		server, _ = r.cluster.MasterForKey(r.store.ctx, key)
	}
	if server == nil {
		return r.first
	}
	l, ok := r.lanes.Load(server)
	if !ok {
		l, _ = r.lanes.LoadOrStore(server, newLane(r.store))
	}
	return l.(*lane)
}

// prepare makes sure that a call for key will go to the right server, for which
// a cluster client must load its slots. It may block.
func (r *router) prepare(ctx context.Context, key string) error {
	if r.ring != nil {
		return r.ring.check(ctx, key)
	}
	if r.ready() {
		return nil
	}
	_, err := r.cluster.MasterForKey(ctx, key)
	if err != nil && !errors.Is(err, redis.ErrClusterTopologyUnhealthy) { // that concerns one node
		return err
	}
	r.mapped.Store(true)
	return nil
}

// reload has a cluster client look for a promoted replica, in the background.
func (r *router) reload() {
	if r.cluster != nil {
		r.cluster.ReloadState(r.store.ctx)
	}
}

func (r *router) each(f func(*lane)) {
	f(r.first)
	f(r.unmapped)
	for _, l := range r.lanes.Range {
		f(l.(*lane))
	}
}
