package overridelog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/store/driver"
)

// Memory is the log of a store in this process. It keeps only the recent records,
// because its subscriber has the rest. The zero Memory is ready to use.
type Memory struct {
	Clock func() time.Time // or nil for the real one

	// OnAppend, if it is set, is called with each record, in order.
	OnAppend func(driver.Record)

	mu         sync.Mutex
	loaded     []driver.Record // until there is a subscriber
	subscriber Subscriber
	recent     []driver.Record
}

// Load gives a new log the records that are in force, and the recent ones, oldest first.
func (m *Memory) Load(inForce, recent []driver.Record) { m.loaded, m.recent = inForce, recent }

// Subscribe implements [Log].
func (m *Memory) Subscribe(s Subscriber) Subscriber {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.subscriber == nil {
		m.subscriber = s
		s.Read(m.loaded, true)
		m.loaded = nil
	}
	return m.subscriber
}

// Append implements [Log].
func (m *Memory) Append(_ context.Context, r driver.Record) error {
	r.At = m.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent = append(m.recent[max(len(m.recent)+1-RecentRecords, 0):], r)
	if m.OnAppend != nil {
		m.OnAppend(r)
	}
	if m.subscriber != nil {
		m.subscriber.Read([]driver.Record{r}, false)
	}
	return nil
}

// Sync implements [Log].
func (*Memory) Sync(context.Context) error { return nil }

// Refresh implements [Log].
func (*Memory) Refresh(context.Context) time.Duration { return 0 }

// Recent implements [Log].
func (m *Memory) Recent(context.Context) ([]driver.Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.recent), nil
}

// Now implements [Log].
func (m *Memory) Now() time.Time {
	if m.Clock != nil {
		return m.Clock()
	}
	return time.Now()
}
