package memstore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/store"
)

// A board keeps only the recent notes. Its reader is in this process, and has the rest.
type board struct {
	now func() time.Time // or nil

	mu     sync.Mutex
	reader store.Reader
	recent []store.Note
}

// Subscribe implements [store.Board]. A limiter calls it and the next five; a service need not.
func (s *Store) Subscribe(r store.Reader) store.Reader {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	if s.board.reader == nil {
		s.board.reader = r
	}
	return s.board.reader
}

// Post implements [store.Board].
func (s *Store) Post(_ context.Context, n store.Note) error {
	b := &s.board
	n.At = s.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent = append(b.recent[max(len(b.recent)+1-store.RecentNotes, 0):], n)
	if b.reader != nil {
		b.reader.Read([]store.Note{n}, false)
	}
	return nil
}

// Sync implements [store.Board].
func (s *Store) Sync(context.Context) error { return nil }

// Freshen implements [store.Board].
func (s *Store) Freshen(context.Context) time.Duration { return 0 }

// Recent implements [store.Board].
func (s *Store) Recent(context.Context) ([]store.Note, error) {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	return slices.Clone(s.board.recent), nil
}

// Now implements [store.Board].
func (s *Store) Now() time.Time {
	if s.board.now != nil {
		return s.board.now()
	}
	return time.Now()
}
