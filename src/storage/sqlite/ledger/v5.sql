-- Delivery ids are often random, so an index on events would cost each event a page of its own. This table takes
-- the index's place, and is filled for many events at once.
CREATE TABLE delivery_ids (
    delivery_id TEXT NOT NULL,
    event       INTEGER NOT NULL,
    PRIMARY KEY (delivery_id, event)
) STRICT, WITHOUT ROWID;
INSERT INTO delivery_ids SELECT delivery_id, id FROM events INDEXED BY events_by_delivery_id
WHERE typeof(delivery_id) = 'text' ORDER BY delivery_id;
DROP INDEX events_by_delivery_id;
CREATE TRIGGER forget_delivery_id AFTER DELETE ON events BEGIN
    DELETE FROM delivery_ids WHERE delivery_id = old.delivery_id AND event = old.id;
END;

-- One row. The events after this one are not in delivery_ids yet.
CREATE TABLE last_listed_event (id INTEGER NOT NULL) STRICT;
INSERT INTO last_listed_event SELECT coalesce(max(id), 0) FROM events;

-- An alert's thread has the alert's id as its key. With the key before the place, new alerts add to one page of this
-- table, and not to a page for each chat.
CREATE TABLE threads_by_key (
    profile    TEXT NOT NULL,
    place      TEXT NOT NULL,
    route      TEXT NOT NULL,
    key        TEXT NOT NULL,
    message    INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    is_whole   INTEGER NOT NULL,
    last_event INTEGER NOT NULL,
    used_at    INTEGER NOT NULL,
    PRIMARY KEY (profile, route, key, place)
) STRICT, WITHOUT ROWID;
INSERT INTO threads_by_key SELECT * FROM threads;
DROP TABLE threads;
ALTER TABLE threads_by_key RENAME TO threads;
CREATE INDEX threads_by_use ON threads (used_at);
