package redisstore

import (
	"reflect"
	"time"

	"github.com/redis/go-redis/v9"
)

// hooksField is where older versions of go-redis keep a client's hooks.
var hooksField, _ = reflect.TypeFor[redis.Client]().FieldByName("slice")

// withTimeout is client.WithTimeout, whose copy in go-redis 9.19 has none of the
// client's hooks. The user's tracing and metrics would miss the store's calls, and
// no method lists the hooks, so they are read from their private field.
func withTimeout(client *redis.Client, timeout time.Duration) *redis.Client {
	timed := client.WithTimeout(timeout)
	if hooksField.Type == reflect.TypeFor[[]redis.Hook]() && len(hooksOf(timed)) == 0 {
		for _, hook := range hooksOf(client) {
			timed.AddHook(hook)
		}
	}
	return timed
}

func hooksOf(client *redis.Client) []redis.Hook {
	return *pointerAs[[]redis.Hook](reflect.ValueOf(client).Elem().FieldByIndex(hooksField.Index).Addr())
}
