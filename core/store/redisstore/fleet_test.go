package redisstore_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/redistest"
)

type fleetView struct {
	Problem  string
	Replicas []struct{ Replica string }
}

// page gives the replica an admin page, and returns a function that reads its fleet.
func (r *replica) page() func() fleetView {
	page, err := admin.New(r.limiter, admin.Config{Authorize: func(*http.Request, http.Header) (string, bool) { return "kim", true }})
	want(r.t, "admin.New", err, nil)
	return func() (view fleetView) {
		w := httptest.NewRecorder()
		page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/api/fleet", nil))
		want(r.t, "reading "+w.Body.String(), json.Unmarshal(w.Body.Bytes(), &view), nil)
		return view
	}
}

func TestOnlyAReplicaWithAPageSendsASummaryAndItsKeysExpire(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		fleetKeys := func() []string { return w.Keys(t.Context(), "sluice:1:{fleet}:*").Val() }
		r := newReplica(t, w.Client, redisstore.Config{}, tenAnHour(core.FailLocal))
		r.enter("u")
		time.Sleep(time.Minute)
		want(t, "keys without a page", len(fleetKeys()), 0)
		r.page()
		r.enter("u")
		time.Sleep(time.Minute)
		want(t, "keys with one", len(fleetKeys()), 2)
		for _, key := range fleetKeys() {
			want(t, key+" expires", w.PTTL(t.Context(), key).Val() > 0, true)
		}
		want(t, "Close", r.store.Close(), nil)
		want(t, "keys after Close", len(fleetKeys()), 0)
	})
}

func TestFleetACL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	grant([]*redistest.Server{server}, acl)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		start := func() *replica {
			client := dial(t, &redis.Options{Addr: server.Addr, Username: "sluice", Password: "password"})
			client.AddHook(redistest.Clock(time.Now))
			return newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailClosed))
		}
		r := start()
		read := r.page()
		for i := range 90 {
			want(t, "allowed", r.enter(fmt.Sprint(i)).Allowed, true)
			time.Sleep(time.Second)
		}
		const fix = "+zadd +zrem +zrange +zrangebyscore"
		want(t, "log lines with the fix", strings.Count(r.log.String(), fix), 1)
		want(t, "the page has the fix", strings.Contains(read().Problem, fix), true)
		want(t, "replicas", len(read().Replicas), 1)
		want(t, "errors", r.store.Stats().Errors, 0)
		r.wantLog(0, 0)

		var command []any
		for arg := range strings.FieldsSeq(boardACL) {
			command = append(command, arg)
		}
		want(t, boardACL, server.Client(t).Do(t.Context(), command...).Err(), nil)
		time.Sleep(time.Minute)
		r.enter("u")
		time.Sleep(5 * time.Second)
		view := start().page()()
		want(t, "the problem, under the manual's ACL", view.Problem, "")
		want(t, "replicas by then", len(view.Replicas), 2)
	})
}

func TestFleetBehindAShardingProxy(t *testing.T) {
	t.Parallel()
	addr := redistest.StartShardingProxy(t, false)
	var read func() fleetView
	for range 4 {
		r := newReplica(t, dial(t, &redis.Options{Addr: addr}), redisstore.Config{}, tenAnHour(core.FailLocal))
		read = r.page()
		r.enter("u")
	}
	redistest.Eventually(t, "the page has every replica", func() bool { return len(read().Replicas) == 4 })
}

func TestSealedNamesAreRestored(t *testing.T) {
	t.Parallel()
	server, config := redistest.Start(t), redisstore.Config{Secret: []byte("secret")}
	start := func() *replica { return newReplica(t, server.Client(t), config, tenAnHour(core.FailLocal)) }
	setter, witness := start(), start()
	setter.setLimit("globex", 100, 0)
	witness.awaitCapacity("globex", 100)
	want(t, "Close", setter.store.Close(), nil)
	server.Restart()
	late := start()
	redistest.Eventually(t, "a new replica can name the override", func() bool {
		witness.enter("poller")
		all, _ := late.limiter.Overrides(t.Context())
		return len(all) == 1 && all[0].Client == "user=globex"
	})
}
