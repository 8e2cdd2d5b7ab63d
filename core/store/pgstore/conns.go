package pgstore

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// maxConns, for requests, is enough to hide the wait for the network and the disk. With more,
	// each transaction has fewer requests to share its cost, and the store is no faster.
	maxConns = 2

	// hostTimeout bounds the attempt to reach one host, unless the pool has a connect_timeout.
	hostTimeout = 3 * time.Second
	// connectTimeout bounds the attempts on all hosts, and the pool's hooks.
	connectTimeout = time.Minute
	closeTimeout   = time.Second
)

// conns are the store's own connections. A second pgxpool.Pool would not do: it keeps the place
// of a connection to a silent server for 15 s after its call has failed, which prolongs a failover.
type conns struct {
	config *pgxpool.Config
	free   chan *conn // holds each place that is not in use

	ctx        context.Context // ends at close
	cancel     context.CancelFunc
	connecting sync.WaitGroup
	closing    sync.Once
}

// A conn is a place for one connection.
type conn struct {
	*pgx.Conn    // or nil
	opened, used time.Time
}

// newConns changes config, which must be a copy.
func newConns(config *pgxpool.Config, size int32) *conns {
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, hostTimeout)
	if config.ConnConfig.ValidateConnect == nil {
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	p := &conns{config: config, free: make(chan *conn, size)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	for range p.size() {
		p.free <- new(conn)
	}
	return p
}

func (p *conns) size() int { return cap(p.free) }

// acquire returns a connection, which the caller must release. If fresh is set, that is a new one.
func (p *conns) acquire(ctx context.Context, fresh bool) (*conn, error) {
	var c *conn
	select {
	case c = <-p.free:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if fresh || exceeds(c.opened, p.config.MaxConnLifetime) || exceeds(c.used, p.config.MaxConnIdleTime) {
		p.disconnect(c)
	}
	if c.Conn != nil {
		return c, nil
	}

	// The attempt outlasts its caller, who may have too little time left to get past a silent host.
	done := make(chan error)
	p.connecting.Go(func() {
		select {
		case done <- p.connect(c):
		case <-ctx.Done():
			p.release(c)
		}
	})
	select {
	case err := <-done:
		if err != nil {
			p.release(c)
			return nil, err
		}
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func exceeds(since time.Time, limit time.Duration) bool {
	return limit > 0 && time.Since(since) > limit
}

// release frees c's place. It keeps the connection only if that is open and in no transaction.
func (p *conns) release(c *conn) {
	if c.Conn != nil && (c.IsClosed() || c.PgConn().IsBusy() || c.PgConn().TxStatus() != 'I') {
		p.disconnect(c)
	}
	c.used = time.Now()
	p.free <- c
}

func (p *conns) connect(c *conn) (err error) {
	ctx, cancel := context.WithTimeout(p.ctx, connectTimeout)
	defer cancel()
	config := p.config.ConnConfig.Copy()
	if hook := p.config.BeforeConnect; hook != nil {
		if err := hook(ctx, config); err != nil {
			return err
		}
	}
	if c.Conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return err
	}
	c.opened = time.Now()
	if hook := p.config.AfterConnect; hook != nil {
		if err := hook(ctx, c.Conn); err != nil {
			p.disconnect(c)
			return err
		}
	}
	return nil
}

func (p *conns) disconnect(c *conn) {
	if c.Conn == nil {
		return
	}
	if hook := p.config.BeforeClose; hook != nil {
		hook(c.Conn)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = c.Close(ctx) // the socket is closed either way
	c.Conn = nil
}

// close waits for the connections that are in use, and closes all of them. It frees no place, so none is opened again.
func (p *conns) close() {
	p.closing.Do(func() {
		p.cancel()
		for range p.size() {
			p.disconnect(<-p.free)
		}
		p.connecting.Wait()
	})
}
