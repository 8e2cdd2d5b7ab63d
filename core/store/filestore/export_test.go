package filestore

// StallDisk keeps the store from writing to its file until resume is called.
func (s *Store) StallDisk() (resume func() error, err error) {
	tx, err := s.saver.file.db.Begin(true)
	return tx.Rollback, err
}

// Written returns the bytes of all the pages that the store has written.
func (s *Store) Written() int64 { return int64(s.saver.file.db.Stats().TxStats.PageAlloc) }

// StopSaver ends the store's goroutine, and returns a function that makes one of its saves.
func (s *Store) StopSaver() (save func() error) {
	close(s.saver.stop)
	<-s.saver.stopped
	s.saver.stop = make(chan struct{})
	return func() error { return s.saver.save(false) }
}

// SetCompactionStep lets a few keys take several saves to compact. The saver must have been stopped.
func (s *Store) SetCompactionStep(bytes int64) { s.saver.keys.step = bytes }

// IsCompacting reports whether the last save has left a compaction unfinished.
func (s *Store) IsCompacting() bool { return s.saver.keys.compacting }
