//! Reads sessions for people, with or without a running gateway.

use std::path::Path;

use hermes_actors::model::place::Place;
use hermes_actors::model::session::Turn;
use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::Serialize;

use super::{FORMAT, transcript};
use crate::sqlite::{Cached, Columns, DbError};

pub struct SessionReader(Connection);

#[derive(Debug, Serialize)]
pub struct SessionListing {
    pub id: String,
    /// The platform.
    pub source: String,
    pub chat_id: String,
    pub thread_id: Option<String>,
    pub user_id: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Its last own turn or mirror.
    pub last_active: Timestamp,
    pub turns: usize,
    pub mirrors: usize,
}

/// The mirrors that session `s` sees.
const SEEN: &str =
    "t.place = s.place AND t.at >= s.sees_from AND t.at < coalesce(s.ended_at, 9223372036854775807)";

impl SessionReader {
    /// `None` if no gateway has served this profile yet.
    pub fn open(path: &Path) -> std::result::Result<Option<Self>, DbError> {
        Ok(FORMAT.open_to_read(path)?.map(Self))
    }

    /// As `platform:chat[:thread]`.
    pub fn places(&self) -> Result<Vec<String>> {
        let sql = "SELECT platform || ':' || chat || coalesce(':' || nullif(thread, ''), '') FROM gw_places";
        self.0.all(sql, [], |row| row.get(0))
    }

    /// Whether a mirror would be written there now.
    pub fn has_session(&self, place: &Place) -> Result<bool> {
        let sql = "SELECT true FROM gw_sessions WHERE place = ?1 AND ended_at IS NULL";
        Ok(self.0.value::<bool>(sql, [transcript::find_place(&self.0, place)?])?.is_some())
    }

    /// The most recently active first.
    pub fn list(&self) -> Result<Vec<SessionListing>> {
        self.select(None, 0, -1)
    }

    pub fn page(&self, offset: u32, limit: u32) -> Result<Vec<SessionListing>> {
        self.select(None, offset, limit.into())
    }

    pub fn find(&self, id: &str) -> Result<Option<SessionListing>> {
        Ok(self.select(Some(id), 0, 1)?.pop())
    }

    /// Turns are counted only for the sessions that are returned.
    fn select(&self, id: Option<&str>, offset: u32, limit: i64) -> Result<Vec<SessionListing>> {
        let sql = format!(
            "SELECT s.id, platform, chat, nullif(thread, '') AS thread, nullif(member, '') AS member, started_at, ended_at,
                 (SELECT count(*) FROM gw_turns t WHERE t.session = s.id) AS turns,
                 (SELECT count(*) FROM gw_turns t WHERE {SEEN}) AS mirrors, last_active
             FROM (SELECT *, max(started_at, coalesce((SELECT max(at) FROM gw_turns t WHERE t.session = s.id), 0),
                           coalesce((SELECT max(at) FROM gw_turns t WHERE {SEEN}), 0)) AS last_active
                   FROM gw_sessions s WHERE ?1 IS NULL OR id = ?1 ORDER BY last_active DESC, id LIMIT ?3 OFFSET ?2) s
             JOIN gw_places ON gw_places.id = s.place ORDER BY last_active DESC, s.id"
        );
        self.0.all(&sql, (id, offset, limit), |row| {
            Ok(SessionListing {
                id: row.get("id")?,
                source: row.get("platform")?,
                chat_id: row.get("chat")?,
                thread_id: row.get("thread")?,
                user_id: row.get("member")?,
                started_at: row.time("started_at")?.unwrap_or_default(),
                ended_at: row.time("ended_at")?,
                last_active: row.time("last_active")?.unwrap_or_default(),
                turns: row.get("turns")?,
                mirrors: row.get("mirrors")?,
            })
        })
    }

    /// Oldest first, leaving out the newest `offset`.
    pub fn latest_turns(&self, session: &str, offset: u32, limit: u32) -> Result<Vec<Turn>> {
        let sql = format!(
            "SELECT * FROM (SELECT * FROM gw_turns WHERE session = ?1 ORDER BY at DESC, id DESC LIMIT ?2 + ?3)
             UNION ALL SELECT * FROM (SELECT t.* FROM gw_sessions s JOIN gw_turns t ON {SEEN} WHERE s.id = ?1
                 ORDER BY t.at DESC, t.id DESC LIMIT ?2 + ?3)
             ORDER BY at DESC, id DESC LIMIT ?3 OFFSET ?2"
        );
        Ok(self.0.all(&sql, (session, offset, limit), transcript::turn)?.into_iter().rev().collect())
    }

    /// Oldest first.
    pub fn turns(&self, session: &str) -> Result<Vec<Turn>> {
        let sql = format!(
            "SELECT * FROM (SELECT * FROM gw_turns WHERE session = ?1
                 UNION ALL SELECT t.* FROM gw_sessions s JOIN gw_turns t ON {SEEN} WHERE s.id = ?1)
             ORDER BY at, id"
        );
        self.0.all(&sql, [session], transcript::turn)
    }
}
