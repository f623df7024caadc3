//! Lists alerts a page at a time, at a cost that does not grow with the number of old ones.
//!
//! The indexes hold the alerts of each state and profile in the order of their start. A page is the newest of each such
//! part, merged.

use std::collections::BTreeMap;

use hermes_actors::model::alert::{Alert, AlertEntry, AlertId, AlertIdentity, AlertSource, AlertState};
use hermes_actors::ports::StoreResult;

use super::SqlReports;
use crate::reports::{AlertFilter, AlertPage, AlertReports};
use crate::storage::db::{Row, Sql, ToValue, if_readable};
use crate::storage::ledger;

/// An alert's place in the list. Alerts of one commit begin at the same time, so the id is part of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ListPosition {
    started_at: i64,
    id: AlertId,
}

/// The alerts of one state and profile that began at `since` or later, and are older than `before`.
struct ListPart<'a> {
    state: AlertState,
    profile: &'a str,
    route: Option<&'a str>,
    since: i64,
    before: ListPosition,
}

impl AlertReports for SqlReports {
    fn alert(&self, id: AlertId) -> StoreResult<Option<Alert>> {
        ledger::alert(&*self.db, id)
    }

    fn alerts(&self, filter: &AlertFilter, before: Option<AlertId>, limit: usize) -> StoreResult<AlertPage> {
        let Some(before) = self.start_of_page(filter, before)? else { return Ok(AlertPage::default()) };
        let mut since = filter.since.map_or(i64::MIN, |since| since.as_microsecond());
        // One more than the page holds shows whether there is another page.
        let wanted = limit.saturating_add(1);
        // An alert that changes its state meanwhile may be read twice, and is kept once.
        let mut newest = BTreeMap::new();
        for &state in filter.states {
            for profile in &self.profiles_with(state, filter)? {
                let part = ListPart { state, profile, route: filter.route.as_deref(), since, before };
                newest.extend(self.newest_in(&part, wanted)?);
                while newest.len() > wanted {
                    newest.pop_first();
                }
                if let Some(oldest) = newest.keys().next().filter(|_| newest.len() == wanted) {
                    since = oldest.started_at;
                }
            }
        }
        let mut next = None;
        if newest.len() > limit {
            newest.pop_first();
            next = newest.keys().next().map(|last| last.id);
        }
        Ok(AlertPage { alerts: newest.into_values().rev().flatten().collect(), next })
    }

    fn count_open(&self, filter: &AlertFilter) -> StoreResult<Option<u64>> {
        if filter.states.contains(&AlertState::Resolved) {
            return Ok(None);
        }
        let sql = "SELECT count(*) FROM alerts WHERE state = ?1 AND profile = coalesce(?2, profile)
            AND route = coalesce(?3, route) AND started_at + 0 >= ?4 AND started_at + 0 < ?5";
        let since = filter.since.map_or(i64::MIN, |since| since.as_microsecond());
        let until = filter.until.map_or(i64::MAX, |until| until.as_microsecond());
        let mut total = 0;
        for state in filter.states {
            let params = (state.word(), &filter.profile, &filter.route, since, until);
            total += self.db.value::<u64>(sql, params)?.unwrap_or(0);
        }
        Ok(Some(total))
    }

    fn latest_alert(&self, identity: &AlertIdentity) -> StoreResult<Option<Alert>> {
        ledger::latest_alert(&*self.db, identity)
    }

    fn earlier_alerts(&self, alert: &Alert, limit: usize) -> StoreResult<Vec<Alert>> {
        ledger::earlier_alerts(&*self.db, alert, limit)
    }

    fn alert_timeline(&self, id: AlertId) -> StoreResult<Vec<AlertEntry>> {
        ledger::alert_timeline(&*self.db, id)
    }

    fn open_alerts(&self) -> StoreResult<Vec<(AlertState, u64)>> {
        let sql = "SELECT count(*) FROM alerts WHERE state = ?1 AND source != ?2";
        let count = |&state: &AlertState| {
            Ok((state, self.db.value(sql, [state.word(), AlertSource::Test.word()])?.unwrap_or(0)))
        };
        AlertState::OPEN.iter().map(count).collect()
    }
}

impl SqlReports {
    /// Returns `None` if `before` has been removed. Retention takes the oldest first, so the list ends there.
    fn start_of_page(
        &self,
        filter: &AlertFilter,
        before: Option<AlertId>,
    ) -> StoreResult<Option<ListPosition>> {
        let until = filter.until.map_or(i64::MAX, |until| until.as_microsecond());
        let top = ListPosition { started_at: until, id: AlertId(i64::MIN) };
        let Some(id) = before else { return Ok(Some(top)) };
        let found = self.db.first("SELECT id, started_at FROM alerts WHERE id = ?1", [id], read_position)?;
        Ok(found.map(|position| position.min(top)))
    }

    /// It seeks from one profile to the next, so that many alerts cost no more than a few.
    fn profiles_with(&self, state: AlertState, filter: &AlertFilter) -> StoreResult<Vec<String>> {
        if let Some(profile) = &filter.profile {
            return Ok(vec![profile.to_string()]);
        }
        let sql = "SELECT profile FROM alerts WHERE state = ?1 AND profile > ?2 ORDER BY profile";
        let mut profiles: Vec<String> = Vec::new();
        while let Some(next) =
            self.db.value(sql, [state.word(), profiles.last().map_or("", String::as_str)])?
        {
            profiles.push(next);
        }
        Ok(profiles)
    }

    /// A row that cannot be read keeps its place, so that the list goes on past it.
    fn newest_in(&self, part: &ListPart, limit: usize) -> StoreResult<Vec<(ListPosition, Option<Alert>)>> {
        // The second condition is that of the index `alerts_by_route`. The `|| ''` keeps a planner from choosing
        // `alerts_by_state` instead, and reading every resolved alert to find those of a quiet route.
        let condition = match (part.route, part.state) {
            (None, _) => "state = ?1",
            (Some(_), AlertState::Resolved) => {
                "state != 'firing' AND state != 'acked' AND state != 'snoozed' AND state || '' = ?1 AND route = ?6"
            }
            (Some(_), _) => "state = ?1 AND route = ?6",
        };
        let sql = format!(
            "SELECT * FROM alerts WHERE {condition} AND profile = ?2
                AND started_at >= ?3 AND started_at <= ?4 AND (started_at + 0 < ?4 OR id + 0 < ?5)
             ORDER BY started_at DESC, id DESC"
        );
        let state = part.state.word();
        let mut params: Vec<&dyn ToValue> =
            vec![&state, &part.profile, &part.since, &part.before.started_at, &part.before.id];
        if let Some(route) = &part.route {
            params.push(route);
        }
        self.db.list(&sql, &params[..], limit, |row| {
            Ok((read_position(row)?, if_readable(ledger::read_alert(row))?))
        })
    }
}

fn read_position(row: &Row) -> StoreResult<ListPosition> {
    Ok(ListPosition { started_at: row.get("started_at")?, id: row.get("id")? })
}
