//go:build !(amd64 || arm64) || purego

package memstore

func prefetch(uintptr, int) {}
