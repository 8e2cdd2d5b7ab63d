package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// poolSize leaves room for the probes that are stuck on a frozen server. A healthy one gets about five connections.
const poolSize = 64

// A dialer makes the store's own clients, and can have them drop their connections.
type dialer struct {
	timeout     time.Duration // of a round trip
	generations sync.Map      // from an address to an *atomic.Uint64, which a connection must have been opened in
}

// copyOptions returns the exported fields of o. Those say how to reach and log in to the
// server, in any version of go-redis, while the others belong to the client that has o.
func copyOptions[T any](o *T) *T {
	from, to := reflect.ValueOf(o).Elem(), new(T)
	for i := range from.NumField() {
		if field := from.Type().Field(i); field.IsExported() && !isForCallerOnly(field.Name) {
			reflect.ValueOf(to).Elem().Field(i).Set(from.Field(i))
		}
	}
	return to
}

// isForCallerOnly knows the options that the oldest supported go-redis lacks, and the store must not have.
func isForCallerOnly(option string) bool {
	return strings.HasPrefix(option, "ClientSideCache") || strings.HasPrefix(option, "Pipeline") || option == "AutoPipelineOptions"
}

// options returns the options of the store's own client for the server of theirs.
func (d *dialer) options(theirs *redis.Options) *redis.Options {
	o := copyOptions(theirs)
	o.Protocol, o.PushNotificationProcessor = 2, nil
	o.MaintNotificationsConfig = noNotifications()
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = -1, 1, true
	o.PoolSize, o.MaxConcurrentDials, o.PoolFIFO, o.PoolTimeout = poolSize, 0, false, 0
	o.MinIdleConns, o.MaxIdleConns, o.MaxActiveConns = 0, 0, 0
	o.ReadTimeout, o.WriteTimeout = d.timeout, d.timeout
	if theirs.ReadTimeout < 0 || theirs.WriteTimeout < 0 { // their connections take no deadlines
		o.ReadTimeout, o.WriteTimeout = -2, -2
	}
	dial := o.Dialer
	if dial == nil {
		dial = redis.NewDialer(o)
	}
	generation := d.generation(o.Addr)
	o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return newConn(c, generation), nil
	}
	return o
}

// noNotifications names an endpoint type, or else go-redis would look the address up in DNS to choose one.
func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled, EndpointType: maintnotifications.EndpointTypeNone}
}

func (d *dialer) generation(addr string) *atomic.Uint64 {
	generation, _ := d.generations.LoadOrStore(addr, new(atomic.Uint64))
	return generation.(*atomic.Uint64)
}

// retire has the connections to an address closed in place of their next use.
func (d *dialer) retire(addr string) { d.generation(addr).Add(1) }

func (d *dialer) retireAll() {
	for _, generation := range d.generations.Range {
		generation.(*atomic.Uint64).Add(1)
	}
}

// A conn is one of the store's connections. Before go-redis uses an idle connection, it looks
// whether the server has closed it, but only if that is a [syscall.Conn], which a TLS one is not.
type conn struct {
	net.Conn
	generation *atomic.Uint64
	opened     uint64

	raw    syscall.RawConn
	rawErr error
}

func newConn(c net.Conn, generation *atomic.Uint64) *conn {
	made := &conn{Conn: c, generation: generation, opened: generation.Load(), raw: rawConn{}}
	if secured, ok := c.(*tls.Conn); ok {
		c = secured.NetConn()
	}
	if socket, ok := c.(syscall.Conn); ok {
		raw, err := socket.SyscallConn()
		made.raw, made.rawErr = rawConn{raw}, err
	}
	return made
}

var errRetired = errors.New("the connection has been retired")

// SyscallConn implements [syscall.Conn].
func (c *conn) SyscallConn() (syscall.RawConn, error) {
	if c.generation.Load() != c.opened {
		return nil, errRetired
	}
	return c.raw, c.rawErr
}

// A rawConn is the raw side of a connection, for go-redis's check alone. The zero rawConn passes that.
type rawConn struct{ syscall.RawConn }

// Read does not wait for a read that is under way. A client also checks its busy connections
// when it closes, and would wait for ever for a frozen server.
func (c rawConn) Read(f func(fd uintptr) bool) error {
	if c.RawConn == nil {
		return nil
	}
	return c.Control(func(fd uintptr) { f(fd) })
}
