package redisstore

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// Prepare implements [driver.Preparer]. It opens a connection for each call that may be out at once.
func (d *redisDriver) Prepare(ctx context.Context, shard driver.Shard, key string) (driver.Layout, error) {
	path, owner, err := d.pathTo(ctx, key)
	switch {
	case err != nil:
		return driver.Layout{}, err
	case owner != shard:
		return driver.Layout{}, driver.ScopeError{}
	}
	var pings sync.WaitGroup
	defer pings.Wait()
	for range remote.MaxWorkers {
		// The store's ACL has no PING.
		pings.Go(func() { _ = path.send(ctx, newCommand(redis.NewIntCmd(ctx, "pttl", key), 1)) })
	}
	if path.redirects {
		return driver.Layout{Scope: driver.ScopeClient}, nil
	}
	scope, err := d.detectSharding(ctx, path)
	return driver.Layout{Scope: scope, Proxied: scope > driver.ScopeShard, Isolated: shard != ""}, err
}

// testKeys of each kind land on the right one of two shards, by chance, once in 2^31.
const testKeys = 32

// detectSharding finds out whether one address has several servers behind it. A proxy runs a
// script on its first key's server with no error, whatever the other keys. So this writes
// keys in one call, and then looks for each where it belongs.
func (d *redisDriver) detectSharding(ctx context.Context, path *path) (driver.Scope, error) {
	// The first half of the keys share a digest, and the others have their own.
	call := &driver.Call{Limits: []strategy.Limit{{Kind: strategy.Cooldown, N: 1, Capacity: 1, Window: time.Minute.Microseconds()}}}
	var digest store.Digest
	for i := range 2 * testKeys {
		if i == 0 || i >= testKeys {
			_, _ = rand.Read(digest[:]) // it never fails
		}
		call.Keys = append(call.Keys, d.Key(strconv.Itoa(i)+":sharding", digest))
		call.Steps = append(call.Steps, driver.Step{Op: strategy.Op{Verb: strategy.Charge, Cost: 1}, Key: i, Batch: 1, Times: 1})
	}
	write := &scriptCall{Call: call}
	if err := path.send(ctx, write.command(ctx, path, d.scripts.get(scriptID{}), true)); err != nil && crossesSlots(err) {
		return driver.ScopeClient, nil
	} else if err != nil {
		return 0, err
	}

	deleted, commands := make([]*redis.IntCmd, len(call.Keys)), make([]*command, len(call.Keys))
	for i, key := range call.Keys {
		deleted[i] = redis.NewIntCmd(ctx, "del", key)
		commands[i] = newCommand(deleted[i], 1)
	}
	if err := path.send(ctx, commands...); err != nil {
		return 0, err
	}
	switch missing := slices.IndexFunc(deleted, func(cmd *redis.IntCmd) bool { return cmd.Val() == 0 }); {
	case missing < 0:
		return driver.ScopeShard, nil
	case missing < testKeys:
		return driver.ScopeKey, nil
	}
	return driver.ScopeClient, nil
}
