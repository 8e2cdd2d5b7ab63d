package pgstore

import (
	"cmp"
	"context"
	_ "embed" // for the schema
	"fmt"
	"hash/crc32"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// format is the version of the tables' layout, and of what their rows hold.
const format = 1

//go:embed schema.sql
var schemaSQL string

const (
	maxName   = 63 // PostgreSQL cuts a longer name short, with no error
	maxPrefix = maxName - len("_override_log")

	// lockClass is the first half of the store's advisory lock. It spells "Slui".
	lockClass = 0x536c7569
)

// tables names the tables of one store.
type tables struct{ names *strings.Replacer }

func newTables(config Config) tables {
	prefix := cmp.Or(config.Prefix, "sluice")
	checkName("Prefix", prefix, maxPrefix)
	checkName("Schema", config.Schema, maxName)
	lock := fmt.Sprintf("pg_advisory_xact_lock(%d, %d)", lockClass, crc32.ChecksumIEEE([]byte(prefix))>>1)
	pairs := []string{"{lock}", lock}
	for _, table := range []string{"format", "counters", "overrides", "override_log", "summaries"} {
		name := pgx.Identifier{prefix + "_" + table}
		if config.Schema != "" {
			name = pgx.Identifier{config.Schema, name[0]}
		}
		pairs = append(pairs, "{"+table+"}", name.Sanitize())
	}
	return tables{strings.NewReplacer(pairs...)}
}

func checkName(field, name string, longest int) {
	if len(name) > longest {
		panic(fmt.Sprintf("pgstore: %s %q has %d bytes, and PostgreSQL has room for %d", field, name, len(name), longest))
	}
	if !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		panic(fmt.Sprintf("pgstore: %s %q must be UTF-8 with no NUL, as PostgreSQL's names are", field, name))
	}
}

// expand replaces each {table} in sql with its quoted name, and {lock} with a
// call that takes the store's advisory lock until the transaction ends.
func (t tables) expand(sql string) string { return t.names.Replace(sql) }

// create makes the tables that are missing. Replicas take turns, because
// CREATE TABLE IF NOT EXISTS fails if another transaction is creating the same table.
func (t tables) create(ctx context.Context, conn *pgconn.PgConn) error {
	script := fmt.Sprintf("%s; SET LOCAL lock_timeout = %s; SELECT {lock};\n%sCOMMIT", beginSQL, setting(timeLeft(ctx)/2), schemaSQL)
	if err := conn.Exec(ctx, t.expand(script)).Close(); err != nil {
		return fmt.Errorf(`the tables are missing, and could not be created; if this role may not do that, have another run pgstore.SQL: %w`, err)
	}
	return nil
}

// formatSQL takes an empty table for format 1, as a copy of the schema without its data has no row.
const formatSQL = `SELECT coalesce(max(version), 1) FROM {format}`

func (t tables) formatError(found int64) error {
	return fmt.Errorf("%s says that the tables have format %d, and this release of Sluice knows only format %d; "+
		"upgrade Sluice, or set another Prefix", t.expand("{format}"), found, format)
}
