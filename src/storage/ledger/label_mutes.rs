//! Mutes of the alerts whose labels match.

use hermes_actors::model::alert::label_mute::LabelMute;
use hermes_actors::ports::{LabelMuteStore, StoreResult};

use super::SqlLedger;
use super::absent::CachedTable;
use crate::storage::db::{Db, Row, Sql, if_readable, to_json};

impl LabelMuteStore for SqlLedger {
    fn save_label_mute(&mut self, mute: &LabelMute) -> StoreResult<()> {
        self.absent.forget();
        let sql = "INSERT INTO label_mutes (name, until, json) VALUES (?1, ?2, ?3)
            ON CONFLICT (name) DO UPDATE SET until = ?2, json = ?3";
        self.db.write(sql, (name_of(mute), mute.until, to_json(mute)?))
    }

    fn label_mutes(&mut self) -> StoreResult<Vec<LabelMute>> {
        self.absent.all_rows(CachedTable::LabelMutes, || all_label_mutes(&*self.db))
    }

    fn remove_label_mute(&mut self, mute: &LabelMute) -> StoreResult<()> {
        self.db.write("DELETE FROM label_mutes WHERE name = ?1", [name_of(mute)])
    }
}

fn name_of(mute: &LabelMute) -> String {
    format!("{} {}", mute.profile, mute.selector())
}

/// A mute that cannot be read mutes nothing.
pub fn all_label_mutes(db: &dyn Db) -> StoreResult<Vec<LabelMute>> {
    let read =
        |row: &Row| Ok(LabelMute { until: row.time("until")?.unwrap_or_default(), ..row.json("json")? });
    let mutes = db.all_by("name", "SELECT * FROM label_mutes", (), |row| if_readable(read(row)))?;
    Ok(mutes.into_iter().flatten().collect())
}
