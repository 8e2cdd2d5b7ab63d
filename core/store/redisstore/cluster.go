package redisstore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
)

// A cluster sends every command through a cluster client of the store's own, which follows
// redirections and never reads from a standby. A shard is a primary's address.
type cluster struct {
	theirs, own *redis.ClusterClient
	hooks       client // those of theirs
	dialer      *dialer

	mapped atomic.Bool // own has its slots, so asking it does not block
	paths  sync.Map    // from a shard to its *path
}

func newCluster(theirs *redis.ClusterClient, d *dialer) *cluster {
	options := copyOptions(theirs.Options())
	options.Addrs = slices.Clone(options.Addrs) // go-redis appends to it
	options.ReadOnly, options.RouteByLatency, options.RouteRandomly = false, false, false
	options.DisableRoutingPolicies, options.ContextTimeoutEnabled = true, true
	options.MaintNotificationsConfig, options.Protocol = noNotifications(), 2
	if options.MaxRedirects == 0 { // go-redis has already read -1 as none, and would now read 0 as its default
		options.MaxRedirects = -1
	}
	newNode := options.NewClient
	options.NewClient = func(o *redis.Options) *redis.Client {
		node := newNode(d.options(o))
		node.AddHook(atNode(o.Addr))
		return node
	}

	// In some versions of go-redis a copy shares the hooks, so divert may also end up in theirs.
	hooks := *theirs
	hooks.AddHook(divert{})
	return &cluster{theirs: theirs, own: redis.NewClusterClient(options), hooks: &hooks, dialer: d}
}

// atNode is a hook on the store's own client for the node at this address. A redirection or a newer map
// may bring a call there that was meant for another node, whose script would hide a failover.
type atNode string

func (addr atNode) claim(cmds ...redis.Cmder) {
	for _, cmd := range cmds {
		if c, ok := cmd.(*command); ok && c.call != nil {
			c.call.redirect(string(addr))
		}
	}
}

func (atNode) DialHook(next redis.DialHook) redis.DialHook { return next }

func (addr atNode) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		addr.claim(cmd)
		return next(ctx, cmd)
	}
}

func (addr atNode) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		addr.claim(cmds...)
		return next(ctx, cmds)
	}
}

// Shard implements [driver.Sharder].
func (c *cluster) Shard(key string) driver.Shard {
	if !c.mapped.Load() {
		return ""
	}
	shard, _ := c.primary(context.Background(), key) // the call reports an error
	return shard
}

func (c *cluster) primary(ctx context.Context, key string) (driver.Shard, error) {
	node, err := c.own.MasterForKey(ctx, key)
	if err != nil {
		return "", err
	}
	return driver.Shard(node.Options().Addr), nil
}

func (c *cluster) pathTo(ctx context.Context, key string) (*path, driver.Shard, error) {
	shard, err := c.primary(ctx, key)
	if err == nil || isNodeOffline(err) { // that concerns one node
		c.mapped.Store(true)
	}
	if err != nil {
		return nil, "", err
	}
	found, ok := c.paths.Load(shard)
	if !ok {
		found = c.newPath(ctx, shard, key)
	}
	return found.(*path), shard, nil
}

// nodeHooksWait is how long a shard's first call waits for the caller's client to find the node.
const nodeHooksWait = 50 * time.Millisecond

// newPath returns the path to a shard. That includes the hooks of the caller's client for
// the node, where tracing libraries put theirs, from when that client has found it.
func (c *cluster) newPath(ctx context.Context, shard driver.Shard, key string) *path {
	through := func(clients ...client) *path {
		p := &path{clients: clients, redirects: true}
		p.primary.Store(new(string(shard)))
		return p
	}
	plain := through(c.hooks, c.own)
	if other, loaded := c.paths.LoadOrStore(shard, plain); loaded {
		return other.(*path)
	}
	found := make(chan *path, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.dialer.timeout)
		defer cancel()
		best := plain
		if node, err := c.theirs.MasterForKey(ctx, key); err == nil {
			best = through(c.hooks, hooksOf(node), c.own)
			c.paths.Store(shard, best)
		}
		found <- best
	}()
	select {
	case best := <-found:
		return best
	case <-time.After(nodeHooksWait):
		return plain
	}
}

// Reconnect implements [driver.Reconnecter]. It has the client look for a promoted standby, in the background.
func (c *cluster) Reconnect(shard driver.Shard, attempt int) {
	if attempt == 0 {
		c.dialer.retire(string(shard))
	}
	c.own.ReloadState(context.Background())
}

func (c *cluster) close() { _ = c.own.Close() }
