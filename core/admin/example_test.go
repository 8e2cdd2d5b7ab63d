package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
)

func Example() {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	mux, password := http.NewServeMux(), "from a secret store"

	page, err := admin.New(limiter, admin.Config{Authorize: admin.BasicAuth("admin", password)})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/admin/", page)

	gate, err := limiter.Gate(core.Rule{Name: "mail", Limit: core.FixedWindow(1, time.Hour), Key: core.ByUser()})
	if err != nil {
		log.Fatal(err)
	}
	send := func() {
		err := gate.Do(context.Background(), &core.Request{User: "ada"}, func(context.Context) error { return nil })
		fmt.Println("sent:", err == nil)
	}
	send()
	send()
	reset := httptest.NewRequest(http.MethodPost, "/admin/api/reset", strings.NewReader(`{"rule": "mail", "key": {"user": "ada"}}`))
	reset.SetBasicAuth("admin", password)
	mux.ServeHTTP(httptest.NewRecorder(), reset)
	send()
	// Output:
	// sent: true
	// sent: false
	// sent: true
}

// Staff may look, and only those on call may change a key.
func ExampleAuthorizer() {
	// This stands in for the service's own sessions.
	staffMember := func(*http.Request) (name string, onCall bool) { return "kim", false }

	authorize := func(r *http.Request, _ http.Header) (operator string, ok bool) {
		name, onCall := staffMember(r)
		looks := r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "api/lookup")
		return name, name != "" && (looks || onCall)
	}

	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	page, err := admin.New(limiter, admin.Config{Authorize: authorize})
	if err != nil {
		log.Fatal(err)
	}
	for _, call := range [][2]string{{http.MethodGet, "/api/state"}, {http.MethodPost, "/api/ban"}} {
		w := httptest.NewRecorder()
		page.ServeHTTP(w, httptest.NewRequest(call[0], call[1], nil))
		fmt.Println(call[1], w.Code)
	}
	// Output:
	// /api/state 200
	// /api/ban 403
}
