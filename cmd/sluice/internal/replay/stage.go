package replay

// A stage works on items in a goroutine of its own, in the order they are put.
// They go in batches, as a channel is too slow for each one.
type stage[T any] struct {
	batch      []T
	bytes      int // that the batch's items point to
	full, free chan []T
	done       chan struct{}
}

func startStage[T any](work func([]T)) *stage[T] {
	const batches, batchSize = 4, 2048
	s := &stage[T]{full: make(chan []T, batches), free: make(chan []T, batches), done: make(chan struct{})}
	for range batches {
		s.free <- make([]T, 0, batchSize)
	}
	s.batch = <-s.free
	go func() {
		defer close(s.done)
		for batch := range s.full {
			work(batch)
			clear(batch)
			s.free <- batch[:0]
		}
	}()
	return s
}

// put copies item, which points to so many bytes.
func (s *stage[T]) put(item *T, bytes int) {
	const batchBytes = 256 << 10
	s.batch, s.bytes = append(s.batch, *item), s.bytes+bytes
	if len(s.batch) == cap(s.batch) || s.bytes > batchBytes {
		s.full <- s.batch
		s.batch, s.bytes = <-s.free, 0
	}
}

// finish returns when every item has been worked on.
func (s *stage[T]) finish() {
	s.full <- s.batch
	close(s.full)
	<-s.done
}
