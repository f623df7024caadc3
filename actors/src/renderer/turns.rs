//! Keeps events in the order in which they came, though their scripts and templates end in any order.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::late_events::LateEvents;
use super::prepared::Prepared;
use crate::model::event::Origin;
use crate::model::route::Route;

/// An event that takes longer than this to render loses its place, so that a script that hangs holds nobody up for
/// long. It is less than the 10 seconds that many senders wait, and than the time that a stop gives to requests.
const LONGEST_HOLD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct EventTurns {
    by_origin: Queues<Origin>,
    by_route: Queues<String>,
    arrivals: Cell<u64>,
    late_events: LateEvents,
}

impl EventTurns {
    /// A sender that retries during a slow script waits for its first request, so the script does not run twice.
    pub fn for_script(&self, route: &Route, origin: &Origin) -> Option<Turn<Origin>> {
        route.script.as_ref().map(|_| self.by_origin.join(origin.clone()))
    }

    /// Renders an event, and returns it only after the route's earlier events.
    ///
    /// The last event decides how an alert or a thread stands. Its key is known only once it has been rendered, so
    /// the whole route has one queue. The turn ends on return, so the caller must ask for its commit before it awaits.
    pub async fn in_order<E>(
        &self,
        route: &Route,
        mut rendering: Pin<&mut impl Future<Output = Result<Prepared, E>>>,
    ) -> Result<Prepared, E> {
        if !route.tracks_alerts() && route.threads.is_none() {
            return rendering.await;
        }
        let arrival = self.arrivals.replace(self.arrivals.get() + 1);
        let turn = self.by_route.join(route.name.clone());
        let _lateness;
        let mut rendered = match timeout(LONGEST_HOLD, &mut rendering).await {
            Ok(rendered) => {
                if rendered.as_ref().is_ok_and(Prepared::may_change_alert_or_thread) {
                    turn.wait().await;
                }
                rendered?
            }
            Err(_elapsed) => {
                _lateness = self.late_events.mark_late(&route.name, arrival);
                drop(turn);
                rendering.await?
            }
        };
        if rendered.alert().is_some_and(|alert| !self.late_events.admit(&route.name, arrival, alert)) {
            rendered.mark_outdated();
        }
        Ok(rendered)
    }
}

/// The turns that have not ended, by their numbers.
type Queue = BTreeMap<u64, Rc<Notify>>;

struct Queues<K>(Rc<RefCell<HashMap<K, Queue>>>);

impl<K> Default for Queues<K> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<K: Clone + Eq + Hash> Queues<K> {
    fn join(&self, key: K) -> Turn<K> {
        let mut queues = self.0.borrow_mut();
        let queue = queues.entry(key.clone()).or_default();
        let number = queue.last_key_value().map_or(0, |(last, _)| last + 1);
        let has_come = Rc::new(Notify::new());
        if queue.is_empty() {
            has_come.notify_one();
        }
        queue.insert(number, has_come.clone());
        Turn { queues: Self(self.0.clone()), key, number, has_come }
    }
}

/// A place in a queue. Dropping it ends the turn, or gives up the place if the turn has not come.
pub(super) struct Turn<K: Eq + Hash> {
    queues: Queues<K>,
    key: K,
    number: u64,
    has_come: Rc<Notify>,
}

impl<K: Eq + Hash> Turn<K> {
    /// Returns once every earlier turn has ended.
    pub async fn wait(&self) {
        self.has_come.notified().await;
        // A later call must find that the turn has come, too.
        self.has_come.notify_one();
    }
}

impl<K: Eq + Hash> Drop for Turn<K> {
    fn drop(&mut self) {
        let mut queues = self.queues.0.borrow_mut();
        let Some(queue) = queues.get_mut(&self.key) else { return };
        queue.remove(&self.number);
        match queue.first_key_value() {
            Some((_, first)) => first.notify_one(),
            None => drop(queues.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn has_come(turn: &Turn<char>) -> bool {
        turn.wait().now_or_never().is_some()
    }

    #[test]
    fn a_turn_comes_only_once_all_earlier_ones_of_its_key_have_ended() {
        let queues = Queues::default();
        let [first, second, third, other] = ['a', 'a', 'a', 'b'].map(|key| queues.join(key));
        assert_eq!([&first, &second, &third, &other].map(has_come), [true, false, false, true]);
        drop(second);
        assert_eq!([&first, &third].map(has_come), [true, false]);
        drop(first);
        assert!(has_come(&third));
        drop((third, other));
        assert!(queues.0.borrow().is_empty());
    }
}
