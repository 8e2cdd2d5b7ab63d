package browsertest

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
)

func TestOperatorCarriesOnWhileAStrangerAtTheSameAddressGuesses(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perUser)
	page, err := admin.New(r.Limiter, admin.Config{Authorize: admin.BasicAuth("kim", "secret")})
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/admin/", page)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p := open(t, server.URL+"/") // A challenge would open a dialog that a test cannot answer.
	p.MustSetExtraHeaders("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("kim:secret")))
	p.MustNavigate(server.URL + "/admin/").MustWaitLoad()
	p.sees("#live", "Updated")

	statuses := map[int]int{}
	for range 15 {
		guess, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/admin/", nil)
		guess.SetBasicAuth("kim", "guess")
		answer, err := server.Client().Do(guess)
		p.check(err)
		p.check(answer.Body.Close())
		statuses[answer.StatusCode]++
	}
	equal(t, "guesses refused unchecked", statuses[http.StatusTooManyRequests], 5)

	p.lookUp("user", "ada")
	p.click("#ban")
	p.sees("#outcome", "Banned user=ada")
	equal(t, "ada's requests", r.send("api", user("ada"), 1), 0)
}
