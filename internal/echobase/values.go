package echobase

import (
	"maps"
	"reflect"
	"slices"
	"sync"
)

// Value returns what has been Set in c under key, which Echo allows only to be a string.
func Value(c Context, key any) any {
	if name, ok := key.(string); ok {
		return c.Get(name)
	}
	return nil
}

// ValueNames lists what has been Set in c, which is Echo's own context struct.
//
// Echo has no method that copies a context or lists its values, and a socket's
// rules may ask for any of them after the context has been recycled. So this reads
// the private map, of type M, under the private lock that Set takes.
func ValueNames[M ~map[string]any](c reflect.Value) []string {
	lock := private[sync.RWMutex](c, "lock")
	lock.RLock()
	defer lock.RUnlock()
	return slices.Collect(maps.Keys(*private[M](c, "store")))
}

func private[T any](c reflect.Value, name string) *T {
	field := c.FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		panic("sluice: this version of Echo keeps its values elsewhere; update Sluice")
	}
	return (*T)(field.Addr().UnsafePointer())
}
