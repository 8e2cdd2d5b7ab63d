// Package filestore keeps counters in this process's memory, as memstore does, and saves
// them in a file. Counts, bans and overrides then outlive a restart. Use it for a service
// that runs as one process; replicas need a store that they can share.
//
// No request waits for the disk. Changes are saved in the background, so a kill or a
// power cut loses at most the last two seconds, and [Store.Close] loses nothing. Slots are
// not saved, since the requests that hold them end with the process.
package filestore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/overridelog"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// Config configures a Store. The zero Config is ready to use.
type Config struct {
	// MaxBytes caps the memory of the counters, as in memstore.Config. The default
	// is 256 MiB. It may change from one Open to the next.
	MaxBytes int64

	// Secret encrypts the digests that stand for clients in the file. Without one,
	// someone who can read the file can test a guess, such as an address. A Secret
	// also seals the name of an override's client, which a restart otherwise loses.
	// A file opens only with the Secret that it was made with.
	Secret []byte

	// Now is the store's clock, as in memstore.Config. If it reads earlier than the
	// file's last save, the store's time goes on from that save.
	Now func() time.Time
}

// Errors that [Open] wraps, for a caller that can wait for the file or do without it.
var (
	ErrInUse   = errors.New("the file is in use by another process, or by another Store in this one")
	ErrDamaged = errors.New("the file is damaged")
)

// A Store is a [store.Store] in memory that is saved in a file.
type Store struct {
	logHandle
	tableHandle
	table memory.Saved
	saver *saver
	close func() error
}

type (
	logHandle   = overridelog.Handle
	tableHandle = memory.Handle
)

// Open loads the store in the file at path, which it creates if it is missing or empty.
// Only the file's owner may read it, and only one Store may have it open.
//
// If the file is in use, damaged, another program's or a later release's, Open
// returns an error and leaves the file as it is.
func Open(path string, config Config) (*Store, error) {
	s, err := open(path, config)
	if err != nil {
		return nil, fmt.Errorf("filestore: open %s: %w", path, err)
	}
	return s, nil
}

func open(path string, config Config) (*Store, error) {
	f, err := openFile(path, driver.NewSecret(config.Secret))
	if err != nil {
		return nil, err
	}
	clock := newClock(config.Now, time.UnixMicro(f.header.SavedAt))
	table := memory.NewSaved(config.MaxBytes, clock.configured(), clock.now())
	saver := newSaver(f, table, clock)
	if err := saver.load(); err != nil {
		return nil, errors.Join(err, f.close())
	}
	s := &Store{logHandle: overridelog.NewHandle(saver.overrides), table: table, saver: saver, close: sync.OnceValue(saver.close)}
	s.tableHandle = memory.NewHandle(s, memory.Direct{Table: table.Store, Digests: digester(f.header.Seed), UseLog: saver.useLog})
	go saver.run()
	return s, nil
}

// Apply implements [store.Store]. It never fails.
func (s *Store) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	return s.table.Apply(ctx, ops, results)
}

// Stats implements [store.Reporter]. Degraded says that the last save has failed, and
// Errors counts the saves that have.
func (s *Store) Stats() store.Stats {
	stats := s.table.Stats()
	stats.Degraded = s.saver.failing.Load()
	stats.Errors = s.saver.failures.Load()
	return stats
}

// Close saves what has changed, and releases the file. If it returns an error, the file
// has the last save that succeeded.
//
// Call it once the server has shut down. A request that comes later is still decided,
// but is not saved, and a change of an override fails.
func (s *Store) Close() error { return s.close() }
