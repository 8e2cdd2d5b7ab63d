package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/pgstore"
	"github.com/sluice/sluice/examples/internal/demo"
)

// postgres is the store that the -postgres flag names.
type postgres struct {
	url      string
	timeout  time.Duration // or 0 for the store's default
	pool     *pgxpool.Pool
	counters *pgstore.Store
}

// open returns the store in PostgreSQL if there is a URL, and otherwise the one that the other flags have chosen.
func (p *postgres) open(chosen store.Store) (_ store.Store, err error) {
	if p.url == "" {
		return chosen, nil
	}
	if chosen != nil {
		return nil, errors.New("-postgres, -redis and -file each name a store; give only one")
	}
	if p.pool, err = pgxpool.New(context.Background(), p.url); err != nil {
		return nil, fmt.Errorf("-postgres: %w", err)
	}
	p.counters = pgstore.New(p.pool, pgstore.Config{Secret: demo.Secret(), Timeout: p.timeout})
	return p.counters, nil
}

// close writes back what PostgreSQL has missed. The server must have shut down.
func (p *postgres) close() error {
	if p.pool == nil {
		return nil
	}
	defer p.pool.Close()
	return p.counters.Close()
}
