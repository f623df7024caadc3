PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE gw_schema_version (version INTEGER NOT NULL);
INSERT INTO gw_schema_version VALUES(1);
CREATE TABLE gw_flags (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE gw_places (
    id       INTEGER PRIMARY KEY,
    platform TEXT NOT NULL,
    chat     TEXT NOT NULL,
    thread   TEXT NOT NULL,
    UNIQUE (platform, chat, thread)
);
INSERT INTO gw_places VALUES(1,'local','main','');
CREATE TABLE gw_sessions (
    id         TEXT PRIMARY KEY,
    place      INTEGER NOT NULL REFERENCES gw_places,
    member     TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    sees_from  INTEGER NOT NULL,
    ended_at   INTEGER
) WITHOUT ROWID;
INSERT INTO gw_sessions VALUES('20261226_093331_875b14ec',1,'',1798277611054281,0,NULL);
CREATE TABLE gw_turns (
    id      INTEGER PRIMARY KEY,
    key     INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    session TEXT REFERENCES gw_sessions ON DELETE CASCADE,
    place   INTEGER REFERENCES gw_places,
    at      INTEGER NOT NULL,
    speaker TEXT,
    text    TEXT NOT NULL,
    UNIQUE (key, kind)
);
INSERT INTO gw_turns VALUES(1,-8163817053518889775,'question','20261226_093331_875b14ec',NULL,1798277611056204,NULL,'ask-first');
INSERT INTO gw_turns VALUES(2,-8163817053518889775,'answer','20261226_093331_875b14ec',NULL,1798277611056204,NULL,'seen-first');
INSERT INTO gw_turns VALUES(3,3004861883654761406,'mirror',NULL,1,1798277611112744,NULL,replace('[Webhook delivery: ci]\n**CI** build 4790 failed: linker timeout','\n',char(10)));
CREATE INDEX gw_sessions_by_place ON gw_sessions (place, member, ended_at);
CREATE INDEX gw_turns_by_session ON gw_turns (session, at) WHERE session IS NOT NULL;
CREATE INDEX gw_mirrors_by_place ON gw_turns (place, at) WHERE place IS NOT NULL;
CREATE INDEX gw_mirrors_by_age ON gw_turns (at) WHERE place IS NOT NULL;
COMMIT;
