package redisstore

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A router gives each server that the client knows a lane, so that one that fails
// holds up no other. Calls still go through the client, which follows redirections.
// What lies behind each address is for the lane's [survey] to find.
type router struct {
	store    *Store
	ring     *ring
	cluster  *redis.ClusterClient
	tls      bool
	mapped   atomic.Bool // the cluster client has its slots, so asking it does not block
	first    *lane       // the only server's, or for keys with no known server
	unmapped *lane       // where requests wait for a cluster client to load its slots
	lanes    sync.Map    // *redis.Client to *lane
}

func (r *router) init(s *Store) {
	switch client := unwrap(s.client).(type) {
	case *redis.Client:
		r.tls = client.Options().TLSConfig != nil
	case *redis.Ring:
		r.ring, r.tls = newRing(client), client.Options().TLSConfig != nil
	case *redis.ClusterClient:
		r.cluster, r.tls = client, client.Options().TLSConfig != nil
	}
	r.store = s
	r.first, r.unmapped = newLane(s, nil), newLane(s, nil)
}

// unwrap returns the client that a wrapper embeds, at any depth, or else client itself.
func unwrap(client redis.UniversalClient) redis.UniversalClient {
	switch client.(type) {
	case *redis.Client, *redis.Ring, *redis.ClusterClient:
		return client
	}
	if v := reflect.Indirect(reflect.ValueOf(client)); v.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(v.Type()) {
			if inner, err := v.FieldByIndexErr(field.Index); err == nil && field.Anonymous && inner.CanInterface() && !inner.IsZero() {
				if embedded, ok := reflect.TypeAssert[redis.UniversalClient](inner); ok {
					return unwrap(embedded)
				}
			}
		}
	}
	return client
}

// ready reports whether each key's server is known.
func (r *router) ready() bool { return r.cluster == nil || r.mapped.Load() }

// lane returns key's lane. It does not block.
func (r *router) lane(key string) *lane {
	var server *redis.Client
	switch { // after an error here, the call itself reports it
	case !r.ready():
		return r.unmapped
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
		l, _ = r.lanes.LoadOrStore(server, newLane(r.store, server))
	}
	return l.(*lane)
}

// prepare makes sure that a call for key will go to the right server, for which
// a cluster client must load its slots. It may block.
func (r *router) prepare(ctx context.Context, key string) error {
	if r.ring != nil {
		_, err := r.ring.shard(key)
		return err
	}
	if r.ready() {
		return nil
	}
	_, err := r.cluster.MasterForKey(ctx, key)
	if err != nil && !isNodeOffline(err) { // that concerns one node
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
