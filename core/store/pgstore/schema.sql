-- The tables of Sluice, in PostgreSQL format 1. Times are microseconds since the Unix epoch.

CREATE TABLE IF NOT EXISTS {format} (
    version integer PRIMARY KEY
);
INSERT INTO {format} SELECT 1 WHERE NOT EXISTS (SELECT FROM {format});

-- A row for each rule and client. Only the key has an index, and pages keep
-- room to spare, so that an update touches no index and needs no vacuum.
CREATE TABLE IF NOT EXISTS {counters} (
    key     text COLLATE "C" PRIMARY KEY,
    state   bytea NOT NULL,
    expires bigint NOT NULL
) WITH (fillfactor = 70);

-- The limits and denials that operators have set. A life of 0 has no end.
CREATE TABLE IF NOT EXISTS {overrides} (
    id      bytea PRIMARY KEY,
    topic   bytea NOT NULL,
    client  bytea NOT NULL,
    body    bytea NOT NULL,
    created bigint NOT NULL,
    life    bigint NOT NULL
);

-- The latest changes to the overrides, which replicas poll.
CREATE TABLE IF NOT EXISTS {override_log} (
    seq     bigint PRIMARY KEY,
    nonce   text NOT NULL,
    topic   bytea NOT NULL,
    client  bytea NOT NULL,
    body    bytea NOT NULL,
    created bigint NOT NULL,
    life    bigint NOT NULL,
    removal boolean NOT NULL
);

-- What each replica last showed of itself, for the admin page. A row is replaced every few
-- seconds and is of no use after a crash, so it is not written to the write-ahead log.
CREATE UNLOGGED TABLE IF NOT EXISTS {summaries} (
    replica text COLLATE "C" PRIMARY KEY,
    body    bytea NOT NULL,
    created bigint NOT NULL,
    expires bigint NOT NULL
);
