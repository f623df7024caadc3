//! Tells whether an event that has lost its place is contradicted by one that came after it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use crate::model::alert::{AlertEvent, AlertSource};

/// Past this many alerts of one route, a late event of any other alert is taken as it is.
const MAX_REMEMBERED_ALERTS: usize = 10_000;

/// A route is listed only while it has a late event. Events are known by their arrival, which is a rising number.
#[derive(Default)]
pub(super) struct LateEvents(RefCell<HashMap<String, RouteRecord>>);

#[derive(Default)]
struct RouteRecord {
    late: BTreeSet<u64>,
    /// The newest of the events that have gone ahead, for each alert's source and key.
    newest: HashMap<(AlertSource, String), Word>,
}

struct Word {
    arrival: u64,
    is_resolved: bool,
}

/// The event counts as late until this is dropped.
pub(super) struct Lateness<'a> {
    events: &'a LateEvents,
    route: &'a str,
    arrival: u64,
}

impl LateEvents {
    pub fn mark_late<'a>(&'a self, route: &'a str, arrival: u64) -> Lateness<'a> {
        self.0.borrow_mut().entry(route.into()).or_default().late.insert(arrival);
        Lateness { events: self, route, arrival }
    }

    /// Notes what an event says. Returns false if the newest event of its alert came later and says the opposite.
    pub fn admit(&self, route: &str, arrival: u64, event: &AlertEvent) -> bool {
        let mut routes = self.0.borrow_mut();
        let Some(RouteRecord { newest, .. }) = routes.get_mut(route) else { return true };
        let alert = (event.source, event.key.clone());
        match newest.get(&alert) {
            Some(later) if later.arrival > arrival => return later.is_resolved == event.is_resolved,
            None if newest.len() >= MAX_REMEMBERED_ALERTS => {}
            _ => drop(newest.insert(alert, Word { arrival, is_resolved: event.is_resolved })),
        }
        true
    }
}

impl Drop for Lateness<'_> {
    fn drop(&mut self) {
        let mut routes = self.events.0.borrow_mut();
        let Some(RouteRecord { late, newest }) = routes.get_mut(self.route) else { return };
        late.remove(&self.arrival);
        match late.first() {
            Some(oldest) if *oldest > self.arrival => newest.retain(|_, word| word.arrival > *oldest),
            Some(_) => {}
            None => drop(routes.remove(self.route)),
        }
    }
}
