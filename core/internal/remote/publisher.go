package remote

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/store/driver"
)

// An idle replica sends nothing, and nor does a dead one. So a replica's last summary before it
// falls idle says so, and is kept for as long as its figures matter. Any other is soon followed
// by the next, or else expires.
const (
	publishEvery = 4 * time.Second
	activeLife   = 30 * time.Second
	idleLife     = 5 * time.Minute

	// retryForbidden is how soon a summary follows one that the server has forbidden.
	retryForbidden = time.Minute
)

// A Summarizer returns a replica's summary, and whether the replica is idle. quiet says that it
// has had no requests lately.
type Summarizer func(quiet bool) (data []byte, idle bool)

// A Publisher puts one replica's summary in the store, every few seconds while the replica has requests.
type Publisher struct {
	fleet     *Fleet
	replica   string
	summarize Summarizer

	active atomic.Bool // There has been a request lately.

	mu      sync.Mutex
	running bool

	closing sync.Once
	closed  chan struct{}

	turn    chan struct{} // full during a call; it guards the rest
	sent    bool          // The server may have a summary.
	retryAt time.Time
	warned  diag.Once
}

// Publish returns the publisher of a replica's summaries. It sends none until it is woken.
func (f *Fleet) Publish(replica string, summarize Summarizer) *Publisher {
	p := &Publisher{fleet: f, replica: replica, summarize: summarize, closed: make(chan struct{}), turn: make(chan struct{}, 1)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.publishers[p] = true
	return p
}

// Wake is for each request, once the summary counts it. It is usually one atomic load.
func (p *Publisher) Wake() {
	if p.active.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active.Store(true)
	if !p.running {
		p.running = p.fleet.store.spawn(p.run)
	}
}

// run publishes until the replica is idle, and the server has been told so.
func (p *Publisher) run() {
	lastActive := time.Now()
	for p.sleep(publishEvery / 2) {
		p.active.Store(false)
		if !p.sleep(publishEvery / 2) {
			return
		}
		idle, retry := p.publish(!p.active.Load())
		if !idle {
			lastActive = time.Now()
		} else if (!retry || time.Since(lastActive) > idleLife) && p.stopIfQuiet() {
			return
		}
	}
}

// sleep reports false if the publisher or the store is closed first.
func (p *Publisher) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-p.closed:
	case <-p.fleet.store.ctx.Done():
	}
	return false
}

func (p *Publisher) stopIfQuiet() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = p.active.Load()
	return !p.running
}

// publish puts one summary. retry says that the server lacks it, and may take it later.
func (p *Publisher) publish(quiet bool) (idle, retry bool) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-p.closed:
		return true, false
	}
	f := p.fleet
	if time.Now().Before(p.retryAt) {
		return quiet, false
	}
	if f.isDown() {
		return quiet, true
	}
	data, idle := p.summarize(quiet)
	if f.Seals() {
		data = f.store.secret.Seal(data, summaryLabel(p.replica))
	}
	life := activeLife
	if idle {
		life = idleLife
	}
	ctx, cancel := f.store.callContext()
	defer cancel()
	err := f.driver.PutSummary(ctx, p.replica, data, life)
	if !errors.Is(err, driver.ErrForbidden) {
		p.sent = true
		return idle, err != nil // Requests report an outage.
	}
	p.retryAt = time.Now().Add(retryForbidden)
	if p.warned.First() {
		f.store.logger().Warn("sluice: this replica may not share its summary, so the admin page shows each replica alone", "error", err)
	}
	return idle, false
}

// Close stops publishing and removes the summary. It waits no longer than a request would,
// since a summary that is left behind expires.
func (p *Publisher) Close() {
	p.closing.Do(func() {
		f := p.fleet
		close(p.closed)
		f.mu.Lock()
		delete(f.publishers, p)
		f.mu.Unlock()

		ctx, cancel := context.WithTimeout(f.store.ctx, f.store.Timeout)
		defer cancel()
		select {
		case p.turn <- struct{}{}: // The turn is never given back, so no summary follows.
			if p.sent && !f.isDown() {
				_ = f.driver.PutSummary(ctx, p.replica, nil, 0)
			}
		case <-ctx.Done():
		}
	})
}
