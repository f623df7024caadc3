-- The steps that a run has finished.
ALTER TABLE runs ADD COLUMN trail TEXT;

-- The id of the job that an event is a run of, whatever set it off.
ALTER TABLE events ADD COLUMN cron_job TEXT;
CREATE INDEX events_by_job ON events (profile, cron_job) WHERE cron_job IS NOT NULL;

-- Questions whose next tool needs a person's approval.
CREATE TABLE waiting (
    session TEXT PRIMARY KEY,
    since   INTEGER NOT NULL,
    trail   TEXT NOT NULL
) STRICT;

-- A day is a date in its profile's zone.
CREATE TABLE usage (
    profile TEXT NOT NULL,
    day     TEXT NOT NULL,
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    calls   INTEGER NOT NULL,
    input   INTEGER NOT NULL,
    output  INTEGER NOT NULL,
    PRIMARY KEY (profile, day, kind, name)
) STRICT, WITHOUT ROWID;

-- The last day on which something was said that is said once a day.
CREATE TABLE said (
    profile TEXT NOT NULL,
    key     TEXT NOT NULL,
    day     TEXT NOT NULL,
    PRIMARY KEY (profile, key)
) STRICT, WITHOUT ROWID;

-- The last event of each route with expect_every.
CREATE TABLE heard (
    route    TEXT PRIMARY KEY,
    at       INTEGER NOT NULL,
    is_quiet INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
