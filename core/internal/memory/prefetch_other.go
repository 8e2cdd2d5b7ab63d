//go:build !(amd64 || arm64) || purego

package memory

func prefetch(uintptr, int) {}
