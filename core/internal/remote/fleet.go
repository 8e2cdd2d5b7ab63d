package remote

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/store/driver"
)

const (
	// MaxReplicas is how many summaries are read at most.
	MaxReplicas = 1000
	// readAtOnce is how many summaries one call reads, so that no call holds up a server.
	readAtOnce = 25
	// readEvery is how long what has been read is used, however many pages are open.
	readEvery = time.Second
	// minReadWait is the least time for which a page waits for the summaries.
	minReadWait = time.Second
)

// A Fleet shares summaries of replicas through a driver. Its calls bypass the queues, so no
// request waits for one, and their failures do not count towards a circuit breaker.
type Fleet struct {
	store  *Store
	driver driver.Fleet

	mu         sync.Mutex
	publishers map[*Publisher]bool
	known      map[string]Summary // by replica; the map is replaced, and never changed
	err        error              // of the last read
	readAt     time.Time          // when that read began
	reading    chan struct{}      // closed when the read that is out ends; or nil
}

// A Summary is what a replica has last published.
type Summary struct {
	Replica string
	// Data is nil if the summary was not sealed with this store's secret.
	Data []byte
	// At is on this process's clock.
	At time.Time

	life    time.Duration
	expires time.Time // on the server's clock; it tells one version from the next
}

func newFleet(s *Store, d driver.Fleet) *Fleet {
	return &Fleet{store: s, driver: d, publishers: map[*Publisher]bool{}}
}

// Fleet returns the store's fleet, or nil if its driver keeps no summaries.
func (s *Store) Fleet() *Fleet { return s.fleet }

// Seals reports whether summaries are sealed. If they are not, they must name no client.
func (f *Fleet) Seals() bool { return !f.store.secret.IsZero() }

func (f *Fleet) isDown() bool { return f.store.queueOf(f.driver.FleetKey()).isDown() }

func summaryLabel(replica string) string { return "summary " + replica }

// Read returns the replicas' summaries. With an error, it returns what it last read and has not yet expired.
func (f *Fleet) Read(ctx context.Context) ([]Summary, error) {
	if f.isDown() {
		return f.unexpired(), f.store.errTimeout
	}
	if done := f.startRead(); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			return f.unexpired(), ctx.Err()
		case <-time.After(max(f.store.Timeout, minReadWait)):
			return f.unexpired(), f.store.errTimeout
		}
	}
	f.mu.Lock()
	err := f.err
	f.mu.Unlock()
	return f.unexpired(), err
}

func (f *Fleet) unexpired() []Summary {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(f.known)), func(s Summary) bool { return time.Since(s.At) >= s.life })
}

// startRead starts a read if one is due, and returns a channel for the end of any that is out.
func (f *Fleet) startRead() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reading != nil || time.Since(f.readAt) < readEvery {
		return f.reading
	}
	known := f.known
	started := f.store.spawn(func() {
		next, err := f.readChanged(known)
		f.mu.Lock()
		defer f.mu.Unlock()
		if err != nil {
			f.err = f.store.named(err)
		} else {
			f.known, f.err = next, nil
		}
		close(f.reading)
		f.reading = nil
	})
	if !started {
		f.err = f.store.errClosed
		return nil
	}
	f.reading, f.readAt = make(chan struct{}), time.Now()
	return f.reading
}

// readChanged returns the summaries that the server has, and fetches only those that known lacks.
func (f *Fleet) readChanged(known map[string]Summary) (map[string]Summary, error) {
	ctx, cancel := f.store.callContext()
	defer cancel()
	listed, serverNow, err := f.driver.ListSummaries(ctx, MaxReplicas)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	next := make(map[string]Summary, len(listed))
	var changed []string
	for replica, expires := range listed {
		if s, ok := known[replica]; ok && s.expires.Equal(expires) {
			next[replica] = s
		} else {
			changed = append(changed, replica)
		}
	}
	for replicas := range slices.Chunk(changed, readAtOnce) {
		summaries, err := f.driver.ReadSummaries(ctx, replicas)
		if err != nil {
			return nil, err
		}
		for _, s := range summaries {
			if f.Seals() {
				s.Data, _ = f.store.secret.Open(s.Data, summaryLabel(s.Replica))
			}
			next[s.Replica] = Summary{s.Replica, s.Data, now.Add(s.At.Sub(serverNow)), s.Expires.Sub(s.At), s.Expires}
		}
	}
	return next, nil
}

// close withdraws the summaries of this process.
func (f *Fleet) close() {
	f.mu.Lock()
	publishers := slices.Collect(maps.Keys(f.publishers))
	f.mu.Unlock()
	for _, p := range publishers {
		p.Close()
	}
}
