package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

const (
	poolSize   = 8
	cachedPath = "/cached"

	// The table has one row, so a query sleeps once, and waits while the table is locked.
	createTable = "CREATE TABLE item AS SELECT 1 AS id"
	selectItem  = "SELECT id FROM item, pg_sleep($1)"
)

// queryPath returns the path of a request whose query takes so long.
func queryPath(query time.Duration) string { return "/query?takes=" + query.String() }

// serve runs a server with a route that queries the database and a route that does not.
// If it is limited, one adaptive rule covers both.
func serve(addr, database string, limited bool) error {
	config, err := pgxpool.ParseConfig(database)
	if err != nil {
		return err
	}
	config.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return err
	}
	defer pool.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+cachedPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, 1) })
	mux.HandleFunc("GET /query", func(w http.ResponseWriter, r *http.Request) {
		takes, err := time.ParseDuration(r.FormValue("takes"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var id int
		if err := pool.QueryRow(r.Context(), selectItem, takes.Seconds()).Scan(&id); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, id)
	})
	if !limited {
		return http.ListenAndServe(addr, mux)
	}
	limiter, err := core.New(core.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return http.ListenAndServe(addr, chilimit.New(limiter, core.Rule{Name: "overload", Limit: core.Adaptive()})(mux))
}
