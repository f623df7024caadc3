//! Lists events a page at a time, at a cost that does not grow with the ledger.

use std::time::{Duration, Instant};

use hermes_actors::model::names::EventId;
use hermes_actors::ports::StoreResult;

use super::events::{read_summary, summary_columns};
use super::ruled_out::{RuledOut, Stretch};
use super::search_terms::SearchTerms;
use crate::reports::{EventCount, EventFilter, EventPage};
use crate::storage::db::{Db, Row, Sql, ToValue, Value};
use crate::storage::shown_text::{SHOWN_TEXTS, TARGET, shown_text};

/// One query looks through this many ids. The clock is checked between queries.
const IDS_PER_QUERY: i64 = 2000;
/// A search for text reads whole payloads, and a database across a network sends all of a result at once.
const ROWS_PER_TEXT_QUERY: usize = 100;

pub(super) fn page(db: &dyn Db, filter: &EventFilter, time_limit: Duration) -> StoreResult<EventPage> {
    let conditions = Conditions::of(filter);
    let terms = filter.text.as_deref().map(SearchTerms::of);
    let texts = if terms.is_some() { format!(", {SHOWN_TEXTS}") } else { String::new() };
    let sql = format!(
        "SELECT {}{texts} FROM events WHERE id >= ?1 AND id <= ?2 {} ORDER BY id DESC",
        summary_columns(),
        conditions.sql
    );
    let read = |row: &Row| {
        let is_match = match &terms {
            Some(terms) => terms.are_all_in(&shown_text(row)?),
            None => true,
        };
        Ok((row.get::<i64>("id")?, is_match.then(|| read_summary(row)).transpose()?))
    };
    let mut ruled_out = RuledOut::by(terms.as_ref());
    let began = Instant::now();
    let limit = filter.limit.unwrap_or(usize::MAX);
    let mut events = Vec::new();
    let mut before = filter.before.map_or(i64::MAX, |event| event.0);
    while let Some(newest) = newest_before(db, before)? {
        if events.len() >= limit || began.elapsed() > time_limit {
            return Ok(EventPage { events, next: Some(EventId(before)) });
        }
        let oldest = match ruled_out.stretch_from(db, newest)? {
            Stretch::ReadTo(oldest) => oldest.max(newest - IDS_PER_QUERY),
            Stretch::SkipTo(oldest) => {
                before = oldest;
                continue;
            }
        };
        let missing = limit - events.len();
        let wanted = if terms.is_some() { ROWS_PER_TEXT_QUERY } else { missing.min(IDS_PER_QUERY as usize) };
        let rows = db.list(&sql, &conditions.between(oldest, newest)[..], wanted, read)?;
        before = rows.last().filter(|_| rows.len() == wanted).map_or(oldest, |(id, _)| *id);
        events.extend(rows.into_iter().filter_map(|(_, event)| event).take(missing));
        if let Some(last) = events.last().filter(|_| events.len() >= limit) {
            before = last.id.0;
        }
    }
    Ok(EventPage { events, next: None })
}

pub(super) fn count(db: &dyn Db, filter: &EventFilter, time_limit: Duration) -> StoreResult<EventCount> {
    if filter.text.is_some() {
        let found = page(db, &EventFilter { before: None, limit: None, ..filter.clone() }, time_limit)?;
        return Ok(EventCount { events: found.events.len() as u64, is_exact: found.next.is_none() });
    }
    let conditions = Conditions::of(filter);
    let sql = format!("SELECT count(*) FROM events WHERE id >= ?1 AND id <= ?2 {}", conditions.sql);
    let began = Instant::now();
    let mut events = 0;
    let mut before = i64::MAX;
    while let Some(newest) = newest_before(db, before)? {
        if began.elapsed() > time_limit {
            return Ok(EventCount { events, is_exact: false });
        }
        before = newest - IDS_PER_QUERY;
        events += db.value::<u64>(&sql, &conditions.between(before, newest)[..])?.unwrap_or(0);
    }
    Ok(EventCount { events, is_exact: true })
}

fn newest_before(db: &dyn Db, before: i64) -> StoreResult<Option<i64>> {
    db.value("SELECT max(id) FROM events WHERE id < ?1", [before])
}

/// It holds only the conditions that are set, so that the database can choose an index.
#[derive(Default)]
struct Conditions {
    sql: String,
    /// These are the parameters from `?3` on.
    values: Vec<Value<'static>>,
}

impl Conditions {
    fn of(filter: &EventFilter) -> Self {
        let mut conditions = Self::default();
        conditions.add("profile = ?", &filter.profile);
        conditions.add("route = ?", &filter.route);
        let state = match filter.state {
            Some(state) if state.is_open() => "finished_at IS NULL AND state = ?",
            _ => "state = ?",
        };
        conditions.add(state, &filter.state.map(|state| state.word()));
        conditions.add("kind = ?", &filter.kind.map(|kind| kind.word()));
        conditions.add(&format!("? IN (chat, platform || ':' || chat, {TARGET})"), &filter.chat);
        let since =
            "(received_at >= ? OR state = 'dead' AND (SELECT max(at) FROM steps WHERE event = id) >= ?)";
        conditions.add(since, &filter.since);
        conditions.add("received_at <= ?", &filter.until);
        conditions
    }

    /// Returns all the parameters of a query for the ids from `oldest` to `newest`.
    fn between(&self, oldest: i64, newest: i64) -> Vec<Value<'static>> {
        [&[Value::Integer(oldest), Value::Integer(newest)], &self.values[..]].concat()
    }

    /// Each `?` in `condition` stands for the value.
    fn add(&mut self, condition: &str, value: &Option<impl ToValue>) {
        if let Some(value) = value {
            self.values.push(value.to_value().into_owned());
            let parameter = format!("?{}", self.values.len() + 2);
            self.sql += &format!(" AND {}", condition.replace('?', &parameter));
        }
    }
}
