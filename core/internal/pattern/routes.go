package pattern

import (
	"maps"
	"strings"
	"sync/atomic"
)

// These bound a routeCache, because a caller may make routes up.
const (
	maxCachedRoutes = 1024
	maxCachedLength = 256
)

// A routeCache holds the entries of one tree that match each of a router's patterns.
// The zero value is ready, and safe for concurrent use.
type routeCache struct {
	entries atomic.Pointer[map[string][]*entry] // The map is replaced, and never changed.
}

// find returns the entries of t that match the route, whatever their methods. The caller must not change them.
func (c *routeCache) find(t *tree, route string) []*entry {
	var known map[string][]*entry
	old := c.entries.Load()
	if old != nil {
		known = *old
	}
	entries, ok := known[route]
	if ok {
		return entries
	}
	entries = t.find(nil, route, ofRoute)
	if len(known) < maxCachedRoutes && len(route) <= maxCachedLength {
		more := make(map[string][]*entry, len(known)+1)
		maps.Copy(more, known)
		more[strings.Clone(route)] = entries
		c.entries.CompareAndSwap(old, &more) // If this loses a race, a later request adds the route.
	}
	return entries
}
