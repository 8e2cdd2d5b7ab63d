package pgstore_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core/admin"
	"github.com/sluice/sluice/core/store/pgstore"
)

// page gives the replica an admin page, and returns a function that reads its fleet.
func (r *replica) page() func() string {
	page, err := admin.New(r.Limiter, admin.Config{Authorize: func(*http.Request, http.Header) (string, bool) { return "kim", true }})
	must(r.t, err)
	return func() string {
		w := httptest.NewRecorder()
		page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/api/fleet", nil))
		return w.Body.String()
	}
}

func TestAPageShowsAnotherReplicasClients(t *testing.T) {
	t.Parallel()
	db, config := fresh(t), pgstore.Config{Secret: []byte("secret")}
	serving := db.replica(config, api)
	serving.page()
	read := db.replica(config, api).page()
	want(t, "admitted", serving.admitted("lovelace", 12), 10)
	eventually(t, "the other page has the client", func() bool { return strings.Contains(read(), `"client":"user=lovelace","refusals":2`) })
	want(t, "names in the table", value[int](db, "SELECT count(*) FROM sluice_summaries WHERE position('lovelace' IN body) > 0"), 0)
	must(t, serving.store.Close())
	want(t, "rows after Close", value[int](db, "SELECT count(*) FROM sluice_summaries"), 0)
}

func TestExpiredSummariesAreDeleted(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	db.exec(pgstore.SQL(pgstore.Config{}))
	db.exec("INSERT INTO sluice_summaries VALUES ('dead', '', 0, 1)")
	d := pgstore.NewDriver(db.Pool, pgstore.Config{})
	defer func() { must(t, d.Close()) }()
	must(t, d.PutSummary(patiently(t), "live", []byte("text"), time.Minute))
	want(t, "rows", value[string](db, "SELECT string_agg(replica, ' ') FROM sluice_summaries"), "live")
}

// The store has one connection for requests here, which a summary must not keep from them.
func TestLockedSummariesAreNoOutage(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	r := db.replica(pgstore.Config{}, api)
	want(t, "admitted", r.admitted("u", 1), 1)
	db.hold("LOCK TABLE sluice_summaries")
	read := r.page()
	wantText(t, read(), "lock timeout", `"degraded":false`)
	want(t, "admitted under the lock", r.admitted("u", 10), 9)
	want(t, "errors", r.store.Stats().Errors, 0)
}

func TestARoleThatMayNotShareSummariesIsTold(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	db.exec(pgstore.SQL(pgstore.Config{}))
	limited, role := db.as()
	db.exec("GRANT SELECT, INSERT, UPDATE, DELETE ON sluice_format, sluice_counters, sluice_overrides, sluice_override_log TO " + role)
	r := limited.replica(pgstore.Config{}, api)
	read := r.page()
	want(t, "admitted", r.admitted("u", 11), 10)
	eventually(t, "the log has the cause", func() bool { return strings.Contains(r.log.String(), "may not share its summary") })
	wantText(t, read(), "sluice_summaries", "the role needs", `"refusals":1`)
	want(t, "errors", r.store.Stats().Errors, 0)
}
