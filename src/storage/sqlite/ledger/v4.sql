-- Set for a copy: the event that the sender posted, which retention may have removed, and the label of the
-- target that the copy is for.
ALTER TABLE events ADD COLUMN parent INTEGER;
ALTER TABLE events ADD COLUMN copy_for TEXT;
-- It was unfinished in a backup, so any of its targets may have had it from the original ledger.
ALTER TABLE events ADD COLUMN restored INTEGER NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN duplicates INTEGER NOT NULL DEFAULT 0;
-- The newest of its messages that was set aside. It is not read again, nor is any earlier one.
ALTER TABLE events ADD COLUMN unreadable_message INTEGER;
-- Its body could not be parsed, and its payload is {"text": BODY}.
ALTER TABLE events ADD COLUMN is_unparsed INTEGER NOT NULL DEFAULT 0;

-- Earlier formats say that an event is a copy only in its first step: "a copy of ev_12, for LABEL".
UPDATE events SET parent = CAST(substr(detail, 14) AS INTEGER), copy_for = substr(detail, instr(detail, ', for ') + 6)
FROM steps
WHERE instr(delivery_id, ' → ') > 0 AND steps.event = events.id AND number = 1 AND detail GLOB 'a copy of ev_[0-9]*, for *'
  AND substr(delivery_id, -length(substr(detail, instr(detail, ', for ') + 6))) = substr(detail, instr(detail, ', for ') + 6);
CREATE INDEX copies_by_parent ON events (parent, copy_for) WHERE parent IS NOT NULL;
-- The fallback of a copy named that copy.
WITH RECURSIVE ancestors (copy, ancestor) AS (
    SELECT id, parent FROM events WHERE parent IS NOT NULL
    UNION
    SELECT copy, parent FROM ancestors JOIN events ON id = ancestor WHERE parent IS NOT NULL)
UPDATE events SET parent = oldest FROM (SELECT copy, min(ancestor) AS oldest FROM ancestors GROUP BY copy)
WHERE id = copy AND parent != oldest;

-- How a run or a mirror ended: 'written', 'skipped' or 'failed'. Earlier formats say so only in the detail.
ALTER TABLE steps ADD COLUMN outcome TEXT;
UPDATE steps SET outcome = 'failed' WHERE stage IN ('mirror', 'run') AND detail GLOB 'failed: *';
UPDATE steps SET outcome = iif(detail = 'written', 'written', 'skipped')
WHERE stage = 'mirror' AND (detail = 'written' OR detail GLOB 'skipped: *');

-- For a notice, the key in troubles of what it reports. Earlier formats have it only in the delivery id.
ALTER TABLE events ADD COLUMN outage TEXT;
UPDATE events SET outage = substr(delivery_id, instr(delivery_id, ' ') + 1) WHERE finished_at IS NULL AND kind = 'notice';

-- Backups of earlier formats have no other mark.
UPDATE events SET restored = 1 WHERE finished_at IS NULL AND in_doubt;

-- Of the runs with one thread_key, all but one are behind, so that a claim need not look past them.
ALTER TABLE runs ADD COLUMN is_behind INTEGER NOT NULL DEFAULT 0;
CREATE INDEX runs_by_thread ON runs (queue, thread_key) WHERE thread_key IS NOT NULL;
UPDATE runs SET is_behind = 1 WHERE thread_key IS NOT NULL
  AND event > (SELECT min(event) FROM runs first WHERE first.queue = runs.queue AND first.thread_key = runs.thread_key);
DROP INDEX runs_by_queue;
CREATE INDEX runs_by_queue ON runs (queue, claimed, is_behind);

-- Notices have a class of their own, which a lane serves last.
UPDATE outbox SET class = 'notice' WHERE class = 'answer'
  AND (SELECT kind FROM messages JOIN events ON events.id = event WHERE messages.id = message) = 'notice';
UPDATE messages SET class = 'notice' WHERE id IN (SELECT message FROM outbox WHERE class = 'notice');

-- Troubles with one cause that are counted, and not told one by one.
CREATE TABLE notice_groups (
    cause         TEXT PRIMARY KEY,
    subject       TEXT NOT NULL,
    told_key      TEXT NOT NULL,
    began         INTEGER NOT NULL,
    ended         INTEGER NOT NULL,
    latest        TEXT NOT NULL,
    pause_seconds INTEGER NOT NULL,
    paused_until  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- All of a model's answer that was longer than max_answer_bytes.
CREATE TABLE whole_answers (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    text  TEXT NOT NULL
) STRICT;

-- Each person's latest messages in a place, which their next may belong with.
CREATE TABLE drafts (
    author      TEXT PRIMARY KEY,
    -- The event that answers them, unless they do not call on the bot.
    event       INTEGER UNIQUE,
    stored_at   INTEGER NOT NULL,
    -- How long that event's run waits for another part, from the time when it was queued.
    wait_millis INTEGER NOT NULL,
    json        TEXT NOT NULL
) STRICT;

-- One row, with the time of a recent write.
CREATE TABLE clock (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL
) STRICT;

-- One row if a gateway has found this file damaged, so that the next start looks again.
CREATE TABLE corruption (id INTEGER PRIMARY KEY) STRICT;

-- An alert, from its first event until long after it is resolved. The gateway gives the ids.
CREATE TABLE alerts (
    id            INTEGER PRIMARY KEY,
    profile       TEXT NOT NULL,
    route         TEXT NOT NULL,
    key           TEXT NOT NULL,
    source        TEXT NOT NULL,
    state         TEXT NOT NULL,
    title         TEXT NOT NULL,
    severity      TEXT NOT NULL,
    started_at    INTEGER NOT NULL,
    acked_at      INTEGER,
    resolved_at   INTEGER,
    last_event_at INTEGER NOT NULL,
    unowned_since INTEGER NOT NULL,
    owned_until   INTEGER,
    due_at        INTEGER,
    json          TEXT NOT NULL
) STRICT;
CREATE INDEX alerts_by_key ON alerts (key, route, profile, source, started_at);
-- Only a list of a route's resolved alerts has this condition, so no other query is drawn to this index.
CREATE INDEX alerts_by_route ON alerts (route, profile, started_at) WHERE state NOT IN ('firing', 'acked', 'snoozed');
CREATE INDEX alerts_by_timer ON alerts (profile, route, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX alerts_by_state ON alerts (state, profile, started_at);
CREATE INDEX alerts_by_start ON alerts (started_at);

-- An alert's timeline. The event may have been removed.
CREATE TABLE alert_entries (
    alert  INTEGER NOT NULL REFERENCES alerts ON DELETE CASCADE,
    number INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    change TEXT NOT NULL,
    person TEXT,
    detail TEXT NOT NULL,
    event  INTEGER,
    PRIMARY KEY (alert, number)
) STRICT, WITHOUT ROWID;

-- The chats whose people may see an alert. Its state is repeated here, so that one index lists a chat's open alerts.
CREATE TABLE alert_chats (
    alert    INTEGER NOT NULL REFERENCES alerts ON DELETE CASCADE,
    profile  TEXT NOT NULL,
    platform TEXT NOT NULL,
    chat     TEXT NOT NULL,
    state    TEXT NOT NULL,
    PRIMARY KEY (alert, platform, chat)
) STRICT, WITHOUT ROWID;
CREATE INDEX alert_chats_by_chat ON alert_chats (chat, platform, profile, state, alert);

-- The platforms' messages that tell of an alert. Each holds the bytes of a message from from_byte on.
CREATE TABLE alert_posts (
    alert       INTEGER NOT NULL REFERENCES alerts ON DELETE CASCADE,
    profile     TEXT NOT NULL,
    platform    TEXT NOT NULL,
    chat        TEXT NOT NULL,
    message_id  TEXT NOT NULL,
    thread      TEXT,
    under       TEXT,
    message     INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    from_byte   INTEGER NOT NULL,
    is_editable INTEGER NOT NULL,
    PRIMARY KEY (alert, platform, chat, message_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX alert_posts_by_id ON alert_posts (message_id, chat);
CREATE INDEX alert_posts_by_thread ON alert_posts (under, chat) WHERE under IS NOT NULL;
CREATE INDEX alert_posts_by_message ON alert_posts (message);

-- For a page, the alert whose ack or resolve withdraws it.
ALTER TABLE outbox ADD COLUMN page_of INTEGER;
CREATE INDEX outbox_by_alert ON outbox (page_of) WHERE page_of IS NOT NULL;

CREATE TABLE label_mutes (
    name  TEXT PRIMARY KEY,
    until INTEGER NOT NULL,
    json  TEXT NOT NULL
) STRICT;

-- Set for a copy that adds to its parent's message, such as a finding, and is not for another target.
ALTER TABLE events ADD COLUMN is_follow_up INTEGER NOT NULL DEFAULT 0;

-- When each route's latest investigations were queued, for its limit.
CREATE TABLE investigation_starts (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    route   TEXT NOT NULL,
    at      INTEGER NOT NULL
) STRICT;
CREATE INDEX investigation_starts_by_route ON investigation_starts (route, profile, at);

-- What an event's run was asked and what it answered, for later runs with the same key.
CREATE TABLE exchanges (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    key   TEXT NOT NULL,
    at    INTEGER NOT NULL,
    json  TEXT NOT NULL
) STRICT;
CREATE INDEX exchanges_by_key ON exchanges (key, event);

-- Files and pictures. Each is kept as long as its event is.
CREATE TABLE attachments (
    id    TEXT PRIMARY KEY,
    event INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    bytes BLOB NOT NULL
) STRICT;
CREATE INDEX attachments_by_event ON attachments (event);

-- The attachments that people have sent in each chat.
CREATE TABLE chat_files (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    attachment TEXT NOT NULL UNIQUE REFERENCES attachments ON DELETE CASCADE,
    profile    TEXT NOT NULL,
    platform   TEXT NOT NULL,
    chat       TEXT NOT NULL,
    size       INTEGER NOT NULL,
    json       TEXT NOT NULL
) STRICT;
CREATE INDEX chat_files_by_chat ON chat_files (chat, platform, profile, id);

-- The words that the events with the ids from block * 100 on show. NULL if the list is stale, or would be too long.
CREATE TABLE word_lists (
    block    INTEGER PRIMARY KEY,
    is_stale INTEGER NOT NULL,
    words    TEXT
) STRICT;
CREATE INDEX stale_word_lists ON word_lists (block) WHERE is_stale;

-- Most platforms number their messages in the order of time. With the id first, a commit adds to one page of this
-- index, and not to a page for each chat.
DROP INDEX receipts_by_message_id;
CREATE INDEX receipts_by_message_id ON receipts (message_id, chat, platform, profile);
CREATE INDEX receipts_of_local_chats ON receipts (profile, chat) WHERE platform = 'local';
