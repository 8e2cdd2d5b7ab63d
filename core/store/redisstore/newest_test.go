//go:build newest

package redisstore

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestKnowsTheWordsForANodeThatIsOffline(t *testing.T) {
	if !isNodeOffline(redis.ErrClusterTopologyUnhealthy) || isNodeOffline(redis.ErrClosed) {
		t.Errorf("go-redis now says %q", redis.ErrClusterTopologyUnhealthy)
	}
}
