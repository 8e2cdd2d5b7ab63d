package main

import (
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"
	_ "time/tzdata" // tenants name their zones

	_ "github.com/mattn/go-sqlite3"

	"github.com/sluice/sluice/core"
)

//go:embed schema.sql
var schema string

// openDatabase opens the SQLite file at path, which several replicas may share.
func openDatabase(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite3", "file:"+url.PathEscape(path)+"?_journal_mode=WAL&_busy_timeout=5000")
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(schema); err != nil {
		return nil, errors.Join(fmt.Errorf("preparing %s: %w", path, err), db.Close())
	}
	return db, nil
}

// A tenant is a paying organisation. The zero tenant is an unknown one.
type tenant struct {
	plan    string
	monthly core.Limit
}

const (
	cacheLife = 10 * time.Second
	cacheSize = 10_000
)

// A directory is the table of tenants behind a cache, since the limiter asks at every request.
type directory struct {
	db *sql.DB

	mu     sync.Mutex
	cached map[string]cachedTenant
}

type cachedTenant struct {
	tenant
	expires time.Time
}

func newDirectory(db *sql.DB) *directory {
	return &directory{db: db, cached: map[string]cachedTenant{}}
}

// find returns the tenant as it was within cacheLife. While its row cannot be read,
// it stays as it was last seen.
func (d *directory) find(org string) tenant {
	if org == "" {
		return tenant{}
	}
	d.mu.Lock()
	last := d.cached[org]
	d.mu.Unlock()
	if time.Now().Before(last.expires) {
		return last.tenant
	}
	t, err := d.read(org)
	if err != nil {
		slog.Error("cannot read a tenant", "org", org, "error", err)
		t = last.tenant
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.cached) >= cacheSize { // made-up names are cached too
		clear(d.cached)
	}
	d.cached[org] = cachedTenant{t, time.Now().Add(cacheLife)}
	return t
}

func (d *directory) read(org string) (t tenant, err error) {
	var monthly string
	err = d.db.QueryRow(`SELECT plan, monthly FROM tenants WHERE org = ?`, org).Scan(&t.plan, &monthly)
	if errors.Is(err, sql.ErrNoRows) {
		return tenant{}, nil
	}
	if err == nil {
		t.monthly, err = core.ParseLimit(monthly)
	}
	return t, err
}
