package main

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/internal/pgtest"
)

func TestAQuotaInPostgresOutlivesADeploy(t *testing.T) {
	server, err := pgtest.Start(t.Context())
	if errors.Is(err, pgtest.ErrNotInstalled) && os.Getenv("SLUICE_REQUIRE_POSTGRES") == "" {
		t.Skip(err)
	}
	c := &client{t: t, ip: "192.0.2.1", password: "secret"}
	c.must(err)
	defer func() { c.must(server.Stop()) }()

	deploy := func() (stop func()) {
		pg := postgres{url: server.URL, timeout: time.Minute} // A busy machine must not look like an outage.
		counters, err := pg.open(nil)
		c.must(err)
		s, err := open(filepath.Join(t.TempDir(), "saas.db"))
		c.must(err)
		handler, err := s.handler(counters, c.password)
		c.must(err)
		c.replicas = []http.Handler{handler, handler}
		return func() { c.must(errors.Join(s.close(), pg.close())) }
	}
	stop := deploy()
	c.send(60, "GET /issues", 200)
	stop()

	defer deploy()()
	c.send(1, "GET /issues", 429)
}

func TestPostgresFlagErrors(t *testing.T) {
	if _, err := (&postgres{url: "postgres://[bad"}).open(nil); err == nil || !strings.HasPrefix(err.Error(), "-postgres: ") {
		t.Errorf("a bad URL gave %v", err)
	}
	if _, err := (&postgres{url: "postgres://"}).open(memstore.New(memstore.Config{})); err == nil || !strings.Contains(err.Error(), "give only one") {
		t.Errorf("two stores gave %v", err)
	}
}
