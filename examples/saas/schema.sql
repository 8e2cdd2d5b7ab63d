CREATE TABLE IF NOT EXISTS tenants (
	org     TEXT PRIMARY KEY,
	plan    TEXT NOT NULL,
	monthly TEXT NOT NULL -- a limit, as core.ParseLimit reads it
);

-- One row for each day of the tenant's own zone, so that any of its months is a sum of rows.
CREATE TABLE IF NOT EXISTS usage (
	org   TEXT NOT NULL,
	day   TEXT NOT NULL,
	units INTEGER NOT NULL,
	PRIMARY KEY (org, day)
);

-- What a mailer would send.
CREATE TABLE IF NOT EXISTS notices (
	org     TEXT NOT NULL,
	message TEXT NOT NULL
);

INSERT OR IGNORE INTO tenants VALUES
	('acme', 'pro', '10000 per month in Europe/Berlin (calendar, start day 17)'),
	('globex', 'enterprise', '1000000 per month in America/New_York (calendar, start day 31)');
