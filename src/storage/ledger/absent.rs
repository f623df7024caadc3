//! Remembers which rows do not exist.
//!
//! Nearly every event looks for a mute, an outage, a held lane and a chat's new id, and nearly always finds none. This
//! connection is the only one that writes those tables, so it need not ask the database again.

use std::cell::RefCell;
use std::collections::HashSet;

use hermes_actors::ports::StoreResult;

/// Past this many keys, all are forgotten.
const MAX_KEYS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum CachedTable {
    ChatMoves,
    Holds,
    LabelMutes,
    Mutes,
    Troubles,
}

#[derive(Default)]
pub(super) struct AbsentRows(RefCell<HashSet<(CachedTable, String)>>);

impl AbsentRows {
    /// Calls `find`, unless the table is known to have no row with this key.
    pub fn look_up<T>(
        &self,
        table: CachedTable,
        key: &[&str],
        find: impl FnOnce() -> StoreResult<Option<T>>,
    ) -> StoreResult<Option<T>> {
        let row = (table, key.join("\0"));
        if self.0.borrow().contains(&row) {
            return Ok(None);
        }
        let found = find()?;
        if found.is_none() {
            let mut absent = self.0.borrow_mut();
            if absent.len() >= MAX_KEYS {
                absent.clear();
            }
            absent.insert(row);
        }
        Ok(found)
    }

    /// Calls `read`, unless the table is known to have no rows at all.
    pub fn all_rows<T>(
        &self,
        table: CachedTable,
        read: impl FnOnce() -> StoreResult<Vec<T>>,
    ) -> StoreResult<Vec<T>> {
        let find = || Ok(Some(read()?).filter(|rows| !rows.is_empty()));
        Ok(self.look_up(table, &[], find)?.unwrap_or_default())
    }

    /// Must be called for each insert into one of the tables, and for each rollback.
    pub fn forget(&self) {
        self.0.borrow_mut().clear();
    }
}
