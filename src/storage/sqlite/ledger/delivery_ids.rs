//! Finds events by their delivery id: the newest in memory, and the rest in the table `delivery_ids`.
//!
//! Delivery ids are often random. Listing each at once would write a page for each event, and so they are listed
//! many at a time. A crash loses nothing, since the ids in memory are read again from `events`.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use hermes_actors::model::names::EventId;
use hermes_actors::ports::StoreResult;

use crate::storage::db::{Db, Sql, if_readable};

/// A larger number would write less, and would hold up the transaction that lists them for longer.
const LISTED_AT_ONCE: usize = 2048;
const UNLISTED: &str = "events WHERE id > (SELECT id FROM last_listed_event)";

/// The events that are not listed yet, each with the hash of its delivery id. It may lack copies, which are never
/// anyone's duplicate. A rollback outdates it.
pub(super) struct UnlistedIds {
    hasher: RandomState,
    events: BTreeSet<(u64, i64)>,
}

impl UnlistedIds {
    /// First lists the events that are due.
    pub fn read(db: &dyn Db) -> StoreResult<Self> {
        list_due(db)?;
        let mut unlisted = Self { hasher: RandomState::new(), events: BTreeSet::new() };
        db.list(&format!("SELECT id, delivery_id FROM {UNLISTED}"), (), LISTED_AT_ONCE, |row| {
            if let Some(delivery_id) = if_readable(row.get::<String>("delivery_id"))? {
                unlisted.add(&delivery_id, row.get("id")?);
            }
            Ok(())
        })?;
        Ok(unlisted)
    }

    pub fn add(&mut self, delivery_id: &str, event: EventId) {
        self.events.insert((self.hasher.hash_one(delivery_id), event.0));
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= LISTED_AT_ONCE
    }

    /// Returns every event with this delivery id, listed or not. The caller has to check each, since a few of them
    /// may have another id, or may have been removed.
    pub fn candidates(&self, db: &dyn Db, delivery_id: &str) -> StoreResult<Vec<EventId>> {
        let sql = "SELECT event FROM delivery_ids WHERE delivery_id = ?1";
        let mut events = db.list(sql, [delivery_id], usize::MAX, |row| row.first_column())?;
        let hash = self.hasher.hash_one(delivery_id);
        let unlisted = self.events.range((hash, i64::MIN)..=(hash, i64::MAX));
        events.extend(unlisted.map(|&(_, event)| EventId(event)));
        Ok(events)
    }
}

/// Leaves fewer than `LISTED_AT_ONCE` events unlisted.
pub(in crate::storage::sqlite) fn list_due(db: &dyn Db) -> StoreResult<()> {
    while list_next(db)? {}
    Ok(())
}

/// Lists the next `LISTED_AT_ONCE` events. Returns false, and writes nothing, if there are fewer.
fn list_next(db: &dyn Db) -> StoreResult<bool> {
    let sql = format!("SELECT (SELECT id FROM {UNLISTED} ORDER BY id LIMIT 1 OFFSET ?1)");
    let Some(last) = db.value::<i64>(&sql, [LISTED_AT_ONCE - 1])? else { return Ok(false) };
    let sql = format!(
        "INSERT INTO delivery_ids SELECT delivery_id, id FROM {UNLISTED} AND id <= ?1 ORDER BY delivery_id"
    );
    db.write(&sql, [last])?;
    db.write("UPDATE last_listed_event SET id = ?1", [last])?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::sqlite::transfer::DatabaseKind;

    fn add_events(db: &dyn Db, count: usize) {
        let sql = "INSERT INTO events (kind, profile, route, delivery_id, event_type, state, received_at)
            VALUES ('webhook', 'default', 'r', hex(randomblob(16)), 'test', 'delivered', 0)";
        for _ in 0..count {
            db.write(sql, ()).unwrap();
        }
    }

    fn count_listed(db: &dyn Db) -> Option<usize> {
        db.value("SELECT count(*) FROM delivery_ids", ()).unwrap()
    }

    #[test]
    fn ids_are_listed_only_in_bulk_and_leave_with_their_events() {
        let db = DatabaseKind::Ledger.blank().unwrap();
        add_events(&db, LISTED_AT_ONCE - 1);
        assert_eq!(UnlistedIds::read(&db).unwrap().events.len(), LISTED_AT_ONCE - 1);
        assert_eq!(count_listed(&db), Some(0));

        add_events(&db, LISTED_AT_ONCE + 6);
        assert_eq!(UnlistedIds::read(&db).unwrap().events.len(), 5);
        assert_eq!(count_listed(&db), Some(2 * LISTED_AT_ONCE));

        db.write("DELETE FROM events WHERE id > 10", ()).unwrap();
        assert_eq!(count_listed(&db), Some(10));
    }
}
