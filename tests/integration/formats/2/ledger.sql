PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE events (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    kind        TEXT NOT NULL,
    profile     TEXT NOT NULL,
    route       TEXT NOT NULL,
    delivery_id TEXT NOT NULL,
    event_type  TEXT NOT NULL,
    platform    TEXT,
    chat        TEXT,
    thread      TEXT,
    state       TEXT NOT NULL,
    -- Some attempt may have reached the chat without leaving a receipt.
    in_doubt    INTEGER NOT NULL DEFAULT 0,
    received_at INTEGER NOT NULL,
    -- NULL while the event is open, and for a dead letter.
    finished_at INTEGER
, cron_job TEXT) STRICT;
INSERT INTO events VALUES(1,'webhook','default','ci','large','unknown','telegram','777',NULL,'delivered',0,1798288538998763,1798288539004526,NULL);
INSERT INTO events VALUES(2,'webhook','default','ci','unsent','unknown','telegram','777',NULL,'sending',0,1798288539065541,NULL,NULL);
CREATE TABLE trimmed (
    id          INTEGER PRIMARY KEY,
    delivery_id TEXT NOT NULL,
    route       TEXT NOT NULL,
    profile     TEXT NOT NULL,
    finished_at INTEGER NOT NULL,
    UNIQUE (delivery_id, route, profile)
) STRICT;
CREATE TABLE payloads (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    json  TEXT NOT NULL
) STRICT;
INSERT INTO payloads VALUES(1,'{"text": "build failed", "log": ["linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking", "linking"]}');
INSERT INTO payloads VALUES(2,'{"text": "unsent alert"}');
CREATE TABLE jobs (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    json  TEXT NOT NULL
) STRICT;
CREATE TABLE runs (
    event     INTEGER PRIMARY KEY REFERENCES events,
    queue     TEXT NOT NULL,
    queued_at INTEGER NOT NULL,
    claimed   INTEGER NOT NULL DEFAULT 0,
    crashes   INTEGER NOT NULL DEFAULT 0
, trail TEXT, thread_key TEXT) STRICT;
CREATE TABLE messages (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    event  INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    class  TEXT NOT NULL,
    mirror TEXT NOT NULL,
    thread TEXT,
    json   TEXT NOT NULL
) STRICT;
INSERT INTO messages VALUES(1,1,'alert','off',NULL,'{"text":"build failed","document":{"text":"build failed","spans":[]}}');
INSERT INTO messages VALUES(2,2,'alert','off',NULL,'{"text":"unsent alert","document":{"text":"unsent alert","spans":[]}}');
CREATE TABLE outbox (
    message       INTEGER PRIMARY KEY REFERENCES messages,
    profile       TEXT NOT NULL,
    platform      TEXT NOT NULL,
    chat          TEXT NOT NULL,
    class         TEXT NOT NULL,
    sent_bytes    INTEGER NOT NULL DEFAULT 0,
    in_flight     INTEGER NOT NULL DEFAULT 0,
    -- Why the reader may have seen the next part, and why every part.
    repeat        TEXT,
    all_repeat    TEXT,
    crashes       INTEGER NOT NULL DEFAULT 0,
    failures      INTEGER NOT NULL DEFAULT 0,
    failing_since INTEGER,
    not_before    INTEGER NOT NULL DEFAULT 0
, tried_key TEXT, tried_at INTEGER, fallback_at INTEGER) STRICT;
INSERT INTO outbox VALUES(2,'default','telegram','777','alert',0,0,NULL,NULL,0,0,NULL,0,NULL,NULL,NULL);
CREATE TABLE holds (
    profile  TEXT NOT NULL,
    platform TEXT NOT NULL,
    chat     TEXT NOT NULL,
    until    INTEGER NOT NULL,
    PRIMARY KEY (profile, platform, chat)
) STRICT, WITHOUT ROWID;
CREATE TABLE receipts (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    message    INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    profile    TEXT NOT NULL,
    platform   TEXT NOT NULL,
    chat       TEXT NOT NULL,
    message_id TEXT NOT NULL,
    from_byte  INTEGER NOT NULL,
    to_byte    INTEGER NOT NULL,
    repeat     TEXT
, under TEXT) STRICT;
INSERT INTO receipts VALUES(1,1,'default','telegram','777','101',0,12,NULL,NULL);
CREATE TABLE steps (
    event  INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    number INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    stage  TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (event, number)
) STRICT, WITHOUT ROWID;
INSERT INTO steps VALUES(1,1,1798288538998763,'received','unknown, 3333 bytes');
INSERT INTO steps VALUES(1,2,1798288538998763,'rendered','a message of 12 characters');
INSERT INTO steps VALUES(1,3,1798288539004526,'delivered','to telegram:777 as message 101');
INSERT INTO steps VALUES(2,1,1798288539065541,'received','unknown, 24 bytes');
INSERT INTO steps VALUES(2,2,1798288539065541,'rendered','a message of 12 characters');
CREATE TABLE owed (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    event   INTEGER REFERENCES events ON DELETE CASCADE,
    json    TEXT NOT NULL
) STRICT;
CREATE TABLE chat_moves (
    profile  TEXT NOT NULL,
    platform TEXT NOT NULL,
    old      TEXT NOT NULL,
    new      TEXT NOT NULL,
    PRIMARY KEY (profile, platform, old)
) STRICT, WITHOUT ROWID;
CREATE TABLE troubles (
    key      TEXT PRIMARY KEY,
    present  INTEGER NOT NULL,
    -- It came back soon after it had ended.
    flapping INTEGER NOT NULL,
    -- The last failure, or the recovery.
    at       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE probe (
    id     INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    filler BLOB NOT NULL
) STRICT;
CREATE TABLE waiting (
    session TEXT PRIMARY KEY,
    since   INTEGER NOT NULL,
    trail   TEXT NOT NULL
) STRICT;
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
CREATE TABLE said (
    profile TEXT NOT NULL,
    key     TEXT NOT NULL,
    day     TEXT NOT NULL,
    PRIMARY KEY (profile, key)
) STRICT, WITHOUT ROWID;
CREATE TABLE heard (
    route    TEXT PRIMARY KEY,
    at       INTEGER NOT NULL,
    is_quiet INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE scripted (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    json  TEXT NOT NULL
) STRICT;
CREATE TABLE bundles (
    id       INTEGER PRIMARY KEY,
    profile  TEXT NOT NULL,
    route    TEXT NOT NULL,
    key      TEXT NOT NULL,
    events   INTEGER NOT NULL,
    bytes    INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    due_at   INTEGER NOT NULL
) STRICT;
CREATE TABLE held (
    id     INTEGER PRIMARY KEY,
    event  INTEGER NOT NULL UNIQUE REFERENCES events,
    bundle INTEGER NOT NULL REFERENCES bundles,
    json   TEXT NOT NULL
) STRICT;
CREATE TABLE mutes (
    route    TEXT PRIMARY KEY,
    profile  TEXT NOT NULL,
    until    INTEGER NOT NULL,
    events   INTEGER NOT NULL,
    asked_in TEXT
) STRICT, WITHOUT ROWID;
CREATE TABLE threads (
    profile    TEXT NOT NULL,
    place      TEXT NOT NULL,
    route      TEXT NOT NULL,
    key        TEXT NOT NULL,
    message    INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    is_whole   INTEGER NOT NULL,
    last_event INTEGER NOT NULL,
    used_at    INTEGER NOT NULL,
    PRIMARY KEY (profile, place, route, key)
) STRICT, WITHOUT ROWID;
CREATE TABLE bookmarks (
    profile  TEXT NOT NULL,
    stream   TEXT NOT NULL,
    position TEXT NOT NULL,
    PRIMARY KEY (profile, stream)
) STRICT, WITHOUT ROWID;
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('events',2);
INSERT INTO sqlite_sequence VALUES('messages',2);
INSERT INTO sqlite_sequence VALUES('receipts',1);
CREATE INDEX events_by_delivery_id ON events (delivery_id, route, profile, kind);
CREATE INDEX events_by_finish ON events (finished_at);
CREATE INDEX events_by_route ON events (route);
CREATE INDEX undelivered_by_state ON events (state) WHERE state IN ('dead', 'dropped', 'ignored', 'silent');
CREATE INDEX ignored_by_route ON events (profile, route) WHERE state = 'ignored';
CREATE INDEX runs_by_queue ON runs (queue, claimed);
CREATE INDEX messages_by_event ON messages (event);
CREATE INDEX outbox_by_lane ON outbox (profile, platform, chat, class);
CREATE INDEX receipts_by_message ON receipts (message);
CREATE INDEX receipts_by_message_id ON receipts (profile, platform, chat, message_id);
CREATE INDEX owed_by_profile ON owed (profile);
CREATE INDEX owed_by_event ON owed (event);
CREATE INDEX events_by_job ON events (profile, cron_job) WHERE cron_job IS NOT NULL;
CREATE INDEX bundles_by_key ON bundles (profile, route, key);
CREATE INDEX bundles_by_due ON bundles (due_at);
CREATE INDEX held_by_bundle ON held (bundle);
CREATE INDEX outbox_by_fallback ON outbox (profile, platform, chat, fallback_at) WHERE fallback_at IS NOT NULL;
CREATE INDEX receipts_by_parent ON receipts (profile, platform, chat, under) WHERE under IS NOT NULL;
CREATE INDEX threads_by_use ON threads (used_at);
COMMIT;
PRAGMA user_version = 2;
