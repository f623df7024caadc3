//! Moves a home's state between its files and PostgreSQL.
//!
//! No table is listed here. SQLite's migrations say which tables there are, and PostgreSQL's catalog gives their
//! types, so a table that is added to both is moved too. A test fails if the two differ.

mod export;
mod import;
mod local_files;
mod table;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use hermes_actors::model::names::ProfileName;
use hermes_actors::ports::StoreResult;

pub use self::import::ImportSource;
pub use self::local_files::LocalFiles;
use super::Postgres;
use super::connection::Connection;
use super::schema::Schema;
use crate::storage::db::Sql;

/// No statement moves more than a batch, but one may wait for a lock or analyze a large table.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

/// The transaction is idle while SQLite works, for longer than a node's may be. The planner's switches stay as they
/// are: a table that is being filled looks empty, and with them each foreign key is still checked through its index.
const SESSION_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '30min'; SET statement_timeout = 0";

/// What an import or an export has moved.
#[derive(Default)]
pub struct Moved {
    /// The tables that have rows, and the documents.
    pub parts: Vec<MovedPart>,
    /// What could not be moved exactly as it was.
    pub warnings: Vec<String>,
}

pub struct MovedPart {
    pub profile: ProfileName,
    pub name: String,
    /// `None` for a document.
    pub rows: Option<u64>,
}

impl Moved {
    fn add_table(&mut self, profile: &ProfileName, name: &str, rows: u64) {
        if rows > 0 {
            self.parts.push(MovedPart { profile: profile.clone(), name: name.into(), rows: Some(rows) });
        }
    }

    fn add_document(&mut self, profile: &ProfileName, name: &str) {
        self.parts.push(MovedPart { profile: profile.clone(), name: name.into(), rows: None });
    }
}

impl Postgres {
    fn connect_for_transfer(&self, name: &str) -> Result<Connection> {
        let db = self.server.connect(name, CALL_TIMEOUT)?;
        db.run_script(SESSION_SETTINGS)?;
        db.use_schema(&self.gateway.to_string())?;
        Ok(db)
    }
}

/// Says what keeps the database from being empty, if anything does. What a node writes by merely running does not
/// count. The tables must exist.
fn contents(db: &Connection, gateway: &Schema, profiles: &[Schema]) -> StoreResult<Option<String>> {
    let of_profiles = profiles.iter().flat_map(|schema| {
        [
            (schema, "gw_sessions", "sessions"),
            (schema, "gw_turns", "sessions"),
            (schema, "documents", "cron jobs, subscriptions, pairings or the like"),
        ]
    });
    for (schema, table, what) in [(gateway, "events", "events")].into_iter().chain(of_profiles) {
        if db.exists(&format!("SELECT 1 FROM {schema}.{table}"), ())? {
            return Ok(Some(format!("{what} in the schema {}", schema.name())));
        }
    }
    Ok(None)
}
