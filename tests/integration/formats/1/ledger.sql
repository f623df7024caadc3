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
    in_doubt    INTEGER NOT NULL DEFAULT 0,
    received_at INTEGER NOT NULL,
    finished_at INTEGER
) STRICT;
INSERT INTO events VALUES(1,'chat','default','local','d24b3f25111e900557e9812414b7dfd1','message','local','main',NULL,'delivered',0,1798277611054332,1798277611061473);
INSERT INTO events VALUES(2,'webhook','default','ci','mirrored','unknown','local','main',NULL,'delivered',0,1798277611110832,1798277611112670);
INSERT INTO events VALUES(3,'webhook','default','sum','unrun','unknown','local','other',NULL,'running',0,1798277611124331,NULL);
INSERT INTO events VALUES(4,'webhook','default','page','unsent','unknown','telegram','777',NULL,'sending',0,1798277611134179,NULL);
INSERT INTO events VALUES(5,'chat','default','local','5e63f941758b590a2ea795af336596f6','message','local','main',NULL,'running',0,1798277611142163,NULL);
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
INSERT INTO payloads VALUES(1,'{"from":"operator","text":"ask-first"}');
INSERT INTO payloads VALUES(2,'{"text": "build 4790 failed: linker timeout"}');
INSERT INTO payloads VALUES(3,'{"text": "ask-unrun"}');
INSERT INTO payloads VALUES(4,'{"text": "unsent alert"}');
INSERT INTO payloads VALUES(5,'{"from":"operator","text":"ask-unanswered"}');
CREATE TABLE jobs (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    json  TEXT NOT NULL
) STRICT;
INSERT INTO jobs VALUES(1,'{"question":{"session":{"place":{"chat":{"profile":"default","platform":"local","id":"main"},"thread":null},"member":null},"speaker":null,"text":"ask-first","quote":null}}');
INSERT INTO jobs VALUES(3,'{"agent":{"route":"sum","prompt":"ask-unrun","place":{"chat":{"profile":"default","platform":"local","id":"other"},"thread":null},"mirror":"off","on_failure":"deliver","deadline":{"secs":120,"nanos":0},"paced":true}}');
INSERT INTO jobs VALUES(5,'{"question":{"session":{"place":{"chat":{"profile":"default","platform":"local","id":"main"},"thread":null},"member":null},"speaker":null,"text":"ask-unanswered","quote":null}}');
CREATE TABLE runs (
    event     INTEGER PRIMARY KEY REFERENCES events,
    queue     TEXT NOT NULL,
    queued_at INTEGER NOT NULL,
    claimed   INTEGER NOT NULL DEFAULT 0,
    crashes   INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO runs VALUES(3,'{"route":{"profile":"default","route":"sum"}}',1798277611124331,1,0);
INSERT INTO runs VALUES(5,'{"session":{"place":{"chat":{"profile":"default","platform":"local","id":"main"},"thread":null},"member":null}}',1798277611142163,1,0);
CREATE TABLE messages (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    event  INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    class  TEXT NOT NULL,
    mirror TEXT NOT NULL,
    thread TEXT,
    json   TEXT NOT NULL
) STRICT;
INSERT INTO messages VALUES(1,1,'answer','off',NULL,'{"text":"seen-first","document":{"text":"seen-first","spans":[]}}');
INSERT INTO messages VALUES(2,2,'alert','into_session',NULL,'{"text":"**CI** build 4790 failed: linker timeout","document":{"text":"CI build 4790 failed: linker timeout","spans":[{"start":0,"end":2,"style":"bold"}]}}');
INSERT INTO messages VALUES(3,4,'alert','off',NULL,'{"text":"unsent alert","document":{"text":"unsent alert","spans":[]}}');
CREATE TABLE outbox (
    message       INTEGER PRIMARY KEY REFERENCES messages,
    profile       TEXT NOT NULL,
    platform      TEXT NOT NULL,
    chat          TEXT NOT NULL,
    class         TEXT NOT NULL,
    sent_bytes    INTEGER NOT NULL DEFAULT 0,
    in_flight     INTEGER NOT NULL DEFAULT 0,
    repeat        TEXT,
    all_repeat    TEXT,
    crashes       INTEGER NOT NULL DEFAULT 0,
    failures      INTEGER NOT NULL DEFAULT 0,
    failing_since INTEGER,
    not_before    INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO outbox VALUES(3,'default','telegram','777','alert',0,0,NULL,NULL,0,0,NULL,0);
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
) STRICT;
INSERT INTO receipts VALUES(1,1,'default','local','main','a4c1569f690d37d34cf077a376593488',0,10,NULL);
INSERT INTO receipts VALUES(2,2,'default','local','main','f7e5605e840ec07a788487ed2b1c6619',0,36,NULL);
CREATE TABLE steps (
    event  INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    number INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    stage  TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (event, number)
) STRICT, WITHOUT ROWID;
INSERT INTO steps VALUES(1,1,1798277611054332,'received','message, 38 bytes');
INSERT INTO steps VALUES(1,2,1798277611059422,'run','m answered in 1 ms');
INSERT INTO steps VALUES(1,3,1798277611061473,'delivered','to local:main as message a4c1569f690d37d34cf077a376593488');
INSERT INTO steps VALUES(2,1,1798277611110832,'received','unknown, 45 bytes');
INSERT INTO steps VALUES(2,2,1798277611110832,'rendered','a message of 40 characters');
INSERT INTO steps VALUES(2,3,1798277611112670,'delivered','to local:main as message f7e5605e840ec07a788487ed2b1c6619');
INSERT INTO steps VALUES(2,4,1798277611114393,'mirror','written');
INSERT INTO steps VALUES(3,1,1798277611124331,'received','unknown, 21 bytes');
INSERT INTO steps VALUES(3,2,1798277611124331,'rendered','a prompt of 9 characters');
INSERT INTO steps VALUES(4,1,1798277611134179,'received','unknown, 24 bytes');
INSERT INTO steps VALUES(4,2,1798277611134179,'rendered','a message of 12 characters');
INSERT INTO steps VALUES(5,1,1798277611142163,'received','message, 43 bytes');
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
    flapping INTEGER NOT NULL,
    at       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE probe (
    id     INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    filler BLOB NOT NULL
) STRICT;
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('events',5);
INSERT INTO sqlite_sequence VALUES('owed',4);
INSERT INTO sqlite_sequence VALUES('messages',3);
INSERT INTO sqlite_sequence VALUES('receipts',2);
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
COMMIT;
PRAGMA user_version = 1;
