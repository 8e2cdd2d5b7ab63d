//go:build (amd64 || arm64) && !purego

package memory

// prefetch starts to load n lines of 64 bytes, n > 0, into the processor's cache.
// Any address is safe, as nothing is read.
func prefetch(address uintptr, n int)
