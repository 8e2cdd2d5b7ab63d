// Package logtest keeps a log for a test to read.
package logtest

import (
	"bytes"
	"sync"
)

// A Buffer is a writer that may be read while other goroutines write to it.
// The zero value is ready.
type Buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// String returns all that has been written.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
