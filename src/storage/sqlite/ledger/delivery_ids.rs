//! Finds events by their delivery id: the newest in memory, and the rest in the table `delivery_ids`.
//!
//! Delivery ids are often random. Listing each at once would write a page for each event, and so they are listed
//! many at a time. A crash loses nothing, since the ids in memory are read again from `events`.
//!
//! Reading and listing step over damage. They run between transactions, since one that has met damage cannot write.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use hermes_actors::model::names::EventId;
use hermes_actors::ports::StoreResult;

use crate::storage::db::{Db, Sql, if_readable};

/// See `SqlDialect::has_delivery_id`. It reads the unlisted events, since a command has none of them in memory.
pub(in crate::storage::sqlite) const HAS_DELIVERY_ID: &str = "id IN (
    SELECT event FROM delivery_ids WHERE delivery_id IN (?1, ?2) UNION
    SELECT id FROM events WHERE id > (SELECT coalesce(max(id), 0) FROM last_listed_event) AND delivery_id IN (?1, ?2))";
/// A larger number would write less, and would hold the ledger up for longer.
const LISTED_AT_ONCE: i64 = 2048;

/// The events that are not listed yet, each with the hash of its delivery id. It may lack copies, which are never
/// anyone's duplicate, and may hold events that were rolled back or removed.
pub(super) struct UnlistedIds {
    hasher: RandomState,
    events: BTreeSet<(u64, i64)>,
    /// The next listing is due once this event is stored.
    due_with: i64,
    is_due: bool,
}

/// The events with the ids from `first` to `last`.
#[derive(Clone, Copy)]
struct IdRange {
    first: i64,
    last: i64,
}

impl UnlistedIds {
    /// First lists the events that are due. If they cannot be listed now, as on a full disk, they stay in memory.
    pub fn read(db: &dyn Db) -> StoreResult<Self> {
        let has_listed = list_due(db).is_ok();
        let range = unlisted_range(db)?;
        let counted_from = if has_listed { range.first } else { range.last };
        let due_with = counted_from.saturating_add(LISTED_AT_ONCE - 1);
        let mut unlisted =
            Self { hasher: RandomState::new(), events: BTreeSet::new(), due_with, is_due: false };
        let sql = "SELECT id, delivery_id FROM events WHERE id >= ?1 AND id <= ?2";
        step_over_damage(range, |IdRange { first, last }| {
            db.list(sql, [first, last], usize::MAX, |row| {
                if let Some(delivery_id) = if_readable(row.get::<String>("delivery_id"))? {
                    unlisted.add(&delivery_id, row.get("id")?);
                }
                Ok(())
            })?;
            Ok(())
        })?;
        Ok(unlisted)
    }

    pub fn add(&mut self, delivery_id: &str, event: EventId) {
        self.events.insert((self.hasher.hash_one(delivery_id), event.0));
        self.is_due |= event.0 >= self.due_with;
    }

    /// Whether it is time for another `read`.
    pub fn is_due(&self) -> bool {
        self.is_due
    }

    /// Returns every event with this delivery id, listed or not. The caller has to check each, since a few of them
    /// may have another id, or may not exist.
    pub fn candidates(&self, db: &dyn Db, delivery_id: &str) -> StoreResult<Vec<EventId>> {
        let sql = "SELECT event FROM delivery_ids WHERE delivery_id = ?1";
        let mut events = db.list(sql, [delivery_id], usize::MAX, |row| row.first_column())?;
        let hash = self.hasher.hash_one(delivery_id);
        let unlisted = self.events.range((hash, i64::MIN)..=(hash, i64::MAX));
        events.extend(unlisted.map(|&(_, event)| EventId(event)));
        Ok(events)
    }
}

/// Leaves fewer than `LISTED_AT_ONCE` events unlisted. If a crash cuts it short, it can be run again.
pub(in crate::storage::sqlite) fn list_due(db: &dyn Db) -> StoreResult<()> {
    let sql = "INSERT OR IGNORE INTO delivery_ids
        SELECT delivery_id, id FROM events WHERE id >= ?1 AND id <= ?2 ORDER BY delivery_id";
    loop {
        let unlisted = unlisted_range(db)?;
        if unlisted.last.saturating_sub(unlisted.first) < LISTED_AT_ONCE - 1 {
            return Ok(());
        }
        let due = IdRange { last: unlisted.first + (LISTED_AT_ONCE - 1), ..unlisted };
        step_over_damage(due, |IdRange { first, last }| db.write(sql, [first, last]))?;
        db.write("INSERT OR REPLACE INTO last_listed_event (rowid, id) VALUES (1, ?1)", [due.last])?;
    }
}

fn unlisted_range(db: &dyn Db) -> StoreResult<IdRange> {
    let last_listed: i64 = db.value("SELECT max(id) FROM last_listed_event", ())?.unwrap_or(0);
    let last: i64 = db.value("SELECT seq FROM sqlite_sequence WHERE name = 'events'", ())?.unwrap_or(0);
    // This skips a gap in the ids. If it meets damage, the range begins with the gap.
    let first = match db.value("SELECT min(id) FROM events WHERE id > ?1", [last_listed]) {
        Ok(next) => next.unwrap_or(last.saturating_add(1)),
        Err(_) => last_listed.saturating_add(1),
    };
    Ok(IdRange { first, last })
}

/// Calls `work` for the range. If damage makes it fail, calls it for each half, so that only the damaged events are
/// left out.
fn step_over_damage(range: IdRange, mut work: impl FnMut(IdRange) -> StoreResult<()>) -> StoreResult<()> {
    let mut ranges = vec![range];
    let mut damage = None;
    while let Some(IdRange { first, last }) = ranges.pop() {
        match work(IdRange { first, last }) {
            Ok(()) => {}
            Err(error) if error.is_transient() => return Err(error),
            Err(error) if first >= last => damage = Some(error),
            Err(_) => {
                let middle = first + (last - first) / 2;
                ranges.extend([IdRange { first: middle + 1, last }, IdRange { first, last: middle }]);
            }
        }
    }
    if let Some(cause) = damage {
        tracing::error!(
            "Repeats of some earlier events are not recognized as duplicates: {cause}. Run hermes doctor"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::sqlite::transfer::DatabaseKind;

    fn add_events(db: &dyn Db, count: i64) {
        let sql = "INSERT INTO events (kind, profile, route, delivery_id, event_type, state, received_at)
            VALUES ('webhook', 'default', 'r', hex(randomblob(16)), 'test', 'delivered', 0)";
        for _ in 0..count {
            db.write(sql, ()).unwrap();
        }
    }

    fn count_listed(db: &dyn Db) -> Option<i64> {
        db.value("SELECT count(*) FROM delivery_ids", ()).unwrap()
    }

    #[test]
    fn ids_are_listed_only_in_bulk_and_leave_with_their_events() {
        let db = DatabaseKind::Ledger.blank().unwrap();
        add_events(&db, LISTED_AT_ONCE - 1);
        assert_eq!(UnlistedIds::read(&db).unwrap().events.len() as i64, LISTED_AT_ONCE - 1);
        assert_eq!(count_listed(&db), Some(0));

        add_events(&db, LISTED_AT_ONCE + 6);
        assert_eq!(UnlistedIds::read(&db).unwrap().events.len(), 5);
        assert_eq!(count_listed(&db), Some(2 * LISTED_AT_ONCE));

        db.write("DELETE FROM events WHERE id > 10", ()).unwrap();
        assert_eq!(count_listed(&db), Some(10));
    }

    #[test]
    fn a_gap_in_the_ids_is_not_walked_through() {
        let db = DatabaseKind::Ledger.blank().unwrap();
        db.write("INSERT INTO sqlite_sequence VALUES ('events', ?1)", [i64::MAX / 2]).unwrap();
        assert!(UnlistedIds::read(&db).unwrap().events.is_empty());
        add_events(&db, LISTED_AT_ONCE + 1);
        assert_eq!(UnlistedIds::read(&db).unwrap().events.len(), 1);
    }
}
