package redisstore

import (
	"context"
	"net"
	"reflect"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
)

// A topology finds each key's server.
type topology interface {
	// pathTo returns the way to key's server, and that server's shard. It may block.
	pathTo(ctx context.Context, key string) (*path, driver.Shard, error)
	driver.Reconnecter
	close()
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

// single is one address, or the primary that Sentinel names.
type single struct {
	path
	own *redis.Client
}

const (
	// sentinelAddr is what go-redis gives as the address of a client that asks Sentinel.
	sentinelAddr = "FailoverClient"
	// Sentinel tells only the caller's client of a failover. The store learns of one when it
	// dials, so its connections are this short-lived.
	sentinelConnLife = 2 * time.Second
)

func newSingle(theirs *redis.Client, d *dialer) *single {
	s, options := new(single), copyOptions(theirs.Options())
	if dial := options.Dialer; options.Addr == sentinelAddr {
		options.ConnMaxLifetime, options.ConnMaxLifetimeJitter = sentinelConnLife, sentinelConnLife/2
		options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			c, err := dial(ctx, network, addr)
			if err == nil {
				primary := c.RemoteAddr().String()
				if last := s.primary.Swap(&primary); last != nil && *last != primary {
					d.retireAll()
				}
			}
			return c, err
		}
	}
	s.own = redis.NewClient(d.options(options))
	s.clients, s.dialer = []client{hooksOf(theirs), s.own}, d
	return s
}

func (s *single) pathTo(context.Context, string) (*path, driver.Shard, error) {
	return &s.path, "", nil
}

// Reconnect implements [driver.Reconnecter]. It drops the connections only once, or a slow
// network would leave no probe the time for its call.
func (s *single) Reconnect(_ driver.Shard, attempt int) {
	if attempt == 0 {
		s.dialer.retireAll()
	}
}

func (s *single) close() { _ = s.own.Close() }

// borrowed is a client of an unknown type, whose own connections the store must use.
type borrowed struct{ client client }

func (b borrowed) pathTo(context.Context, string) (*path, driver.Shard, error) {
	return &path{clients: []client{b.client}}, "", nil
}

// Reconnect implements [driver.Reconnecter].
func (borrowed) Reconnect(driver.Shard, int) {}

func (borrowed) close() {}
