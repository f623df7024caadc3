//! Carries a follower's requests to the leader, and the answers back. Nodes share nothing but the database, so these
//! go through it too. A call is taken at most once, and never after its caller has given up.

use std::time::Duration;

use hermes_actors::ports::StoreResult;

use super::Postgres;
use super::membership::micros;
use super::term::{Term, random_id};
use crate::storage::db::{Row, Sql};

const TAKEN_AT_ONCE: usize = 32;
/// A call that is this old was left by a node that has died.
const CALLS_KEPT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct CallId(i64);

pub enum CallState {
    Waiting,
    Taken,
    Answered(String),
}

pub struct Calls<'p>(pub(super) &'p Postgres);

impl Calls<'_> {
    pub fn new_id() -> CallId {
        CallId(random_id())
    }

    /// The call lapses unless a leader takes it within `time_limit`.
    pub fn place(&self, call: CallId, request: &str, time_limit: Duration) -> StoreResult<()> {
        let sql = "WITH placed AS (INSERT INTO calls (id, at, take_by, request) VALUES (?1, micros_now(), micros_now() + ?2, ?3))
            SELECT pg_notify(current_schema(), 'calls')";
        self.0.for_admin()?.run(sql, (call.0, micros(time_limit), request))?;
        Ok(())
    }

    pub fn state(&self, call: CallId) -> StoreResult<CallState> {
        self.read_state("SELECT is_taken, response FROM calls WHERE id = ?1", call)
    }

    /// Removes the call, and returns how far it had come.
    pub fn remove(&self, call: CallId) -> StoreResult<CallState> {
        self.read_state("DELETE FROM calls WHERE id = ?1 RETURNING is_taken, response", call)
    }

    fn read_state(&self, sql: &str, call: CallId) -> StoreResult<CallState> {
        let mut states = self.0.for_admin()?.returning(sql, [call.0], |row| {
            let unanswered = if row.get("is_taken")? { CallState::Taken } else { CallState::Waiting };
            Ok(row.get::<Option<String>>("response")?.map_or(unanswered, CallState::Answered))
        })?;
        Ok(states.pop().unwrap_or(CallState::Waiting))
    }

    /// Returns some of the calls that wait, each with its request. It returns none unless `term` is the current one.
    pub fn take(&self, term: &Term) -> StoreResult<Vec<(CallId, String)>> {
        let sql = format!(
            "WITH forgotten AS (DELETE FROM calls WHERE at < micros_now() - ?2)
             UPDATE calls SET is_taken = TRUE
             WHERE id IN (SELECT id FROM calls WHERE NOT is_taken AND take_by > micros_now() ORDER BY at LIMIT {TAKEN_AT_ONCE})
                 AND NOT is_taken AND EXISTS (SELECT 1 FROM lease WHERE term = ?1 AND expires_at > micros_now())
             RETURNING id, request"
        );
        let read = |row: &Row| Ok((CallId(row.get("id")?), row.get("request")?));
        self.0.for_admin()?.returning(&sql, (term.id, micros(CALLS_KEPT)), read)
    }

    pub fn answer(&self, call: CallId, response: &str) -> StoreResult<()> {
        self.0.for_admin()?.run("UPDATE calls SET response = ?2 WHERE id = ?1", (call.0, response))?;
        Ok(())
    }
}
