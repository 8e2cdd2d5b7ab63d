package pattern

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestRouteCacheIsBounded(t *testing.T) {
	index := NewIndex([]Scope{{Routes: List{mustParse(t, "GET /{a}/x")}}, {Routes: List{mustParse(t, "POST /{a}/x")}}})
	routes := []string{"/" + strings.Repeat("a", maxCachedLength) + "/x"}
	for i := range maxCachedRoutes + 10 {
		routes = append(routes, fmt.Sprintf("/%d/x", i))
	}
	for want, method := range []string{"GET", "POST"} { // The second pass finds what the first has cached.
		r := httptest.NewRequest(method, "/other", nil)
		for _, route := range routes {
			if got := index.Find(nil, r, "", func() string { return route }); !slices.Equal(got, []int{want}) {
				t.Fatalf("%s on the route %s: got %v, want [%d]", method, route, got, want)
			}
		}
	}
	cached := *index.byRoute.entries.Load()
	if _, hasLong := cached[routes[0]]; hasLong || len(cached) != maxCachedRoutes {
		t.Errorf("the cache has %d routes, want %d; it has the long one: %t", len(cached), maxCachedRoutes, hasLong)
	}
}
