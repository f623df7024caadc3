//! Reads and edits `oncall_overrides.json`, which says who covers a shift for someone else.

use std::io;

use hermes_actors::model::oncall::ShiftOverride;
use jiff::Timestamp;

use super::{Home, json_document};

pub fn read(home: &Home) -> io::Result<Vec<ShiftOverride>> {
    json_document::read(home, &home.shift_overrides())
}

/// Overrides that have ended by `now` are dropped.
pub fn edit<T>(
    home: &Home,
    now: Timestamp,
    change: impl FnOnce(&mut Vec<ShiftOverride>) -> T,
) -> io::Result<T> {
    json_document::edit(home, &home.shift_overrides(), |overrides: &mut Vec<ShiftOverride>| {
        overrides.retain(|it| it.until > now);
        Ok(change(overrides))
    })
}
