package filestore

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/memory"
)

const (
	// saveDelay is how long changes gather before a save. It leaves most of the two
	// seconds that a kill may lose to the disk.
	saveDelay = 500 * time.Millisecond
	// repeatError is the time between log lines while saves fail.
	repeatError = time.Minute
)

// A saver loads a store from its file, and has the goroutine that writes changes back.
type saver struct {
	file      *file
	clock     clock
	keys      keyLog
	overrides *overrides

	log      atomic.Pointer[diag.Log] // the first limiter's
	warnings []func(*slog.Logger)     // from Open, which has no log
	errors   diag.Sampler
	failing  atomic.Bool
	failures atomic.Uint64

	stop, stopped chan struct{}
}

func newSaver(f *file, table memory.Saved, clock clock) *saver {
	return &saver{
		file: f, clock: clock, overrides: newOverrides(f.secret, clock),
		keys: keyLog{table: table, secret: f.secret, step: compactionStep, whole: extent{expires: never}},
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
}

func (s *saver) now() int64 { return max(s.clock.now().UnixMicro(), 0) }

func (s *saver) load() error {
	now := s.now()
	loadOverride, finish := s.overrides.loader()
	err := s.file.read(func(bucket string, key, value []byte) bool {
		if bucket == keysBucket {
			return s.keys.load(key, value, now)
		}
		return loadOverride(bucket, key, value)
	})
	if err != nil {
		return err
	}
	finish()
	if err := s.file.restrict(); err != nil {
		s.warnings = append(s.warnings, func(log *slog.Logger) {
			log.Warn("sluice: other users may read the store's file, and its mode cannot be changed", "error", err)
		})
	}
	if s.clock.ahead > time.Second {
		s.warnings = append(s.warnings, func(log *slog.Logger) {
			log.Warn("sluice: the clock is behind the file's last save, so the store's time goes on from that save", "behind", s.clock.ahead)
		})
	}
	return nil
}

// useLog makes log the store's, unless it has one.
func (s *saver) useLog(log diag.Log) {
	if s.log.CompareAndSwap(nil, &log) {
		for _, warn := range s.warnings {
			warn(s.logger())
		}
	}
}

func (s *saver) logger() *slog.Logger {
	var log diag.Log
	if first := s.log.Load(); first != nil {
		log = *first
	}
	return log.Logger().With("file", s.file.path)
}

// run saves until the store is closed. It sleeps while nothing changes or expires.
func (s *saver) run() {
	defer close(s.stopped)
	for {
		select {
		case <-s.keys.table.Changed():
		case <-s.overrides.changed:
		case <-time.After(s.idleFor()):
		case <-s.stop:
			return
		}
		select {
		case <-time.After(saveDelay):
		case <-s.stop:
			return
		}
		s.report(s.save(false))
	}
}

// idleFor returns how long there is nothing to do, unless something changes.
func (s *saver) idleFor() time.Duration {
	if s.failing.Load() {
		return 0
	}
	now := s.now()
	return time.Duration(min(s.keys.due(now)-now, s.overrides.sweepAt-now, 24*longestStay)) * time.Microsecond
}

func (s *saver) report(err error) {
	wasFailing := s.failing.Swap(err != nil)
	if err == nil {
		if wasFailing {
			s.logger().Info("sluice: the file is being saved again")
		}
		return
	}
	s.failures.Add(1)
	if _, due := s.errors.Take(repeatError, 3); due {
		s.logger().Error("sluice: the file cannot be saved; counting goes on in memory, and a restart would lose what is not saved", "error", err)
	}
}

// save brings the file up to date.
func (s *saver) save(last bool) error {
	s.overrides.collect(last)
	// What a failed save has collected goes first. Until it has gone, further changes
	// stay in the table, where they take a bounded amount of memory.
	if !s.keys.isSaved() {
		if err := s.write(); err != nil {
			return err
		}
	}
	s.keys.collect(s.now(), last)
	if s.keys.isSaved() && s.overrides.isSaved(s.now()) {
		return nil
	}
	return s.write()
}

func (s *saver) write() error {
	now := s.now()
	err := s.file.update(now, func(c *change) {
		s.keys.write(c)
		s.overrides.write(c, now)
	})
	if err == nil {
		s.keys.written()
		s.overrides.written()
	}
	return err
}

func (s *saver) close() error {
	close(s.stop)
	<-s.stopped
	err := s.save(true)
	if err == nil {
		// If the page that names the last transaction is damaged, bbolt silently goes back to
		// the one before. An empty transaction makes the two hold the same.
		err = s.write()
	}
	if err != nil {
		err = fmt.Errorf("filestore: save %s: %w", s.file.path, err)
	}
	return errors.Join(err, s.file.close())
}
