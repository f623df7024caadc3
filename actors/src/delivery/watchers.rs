//! Requests that wait to answer `delivered`.

use std::cell::RefCell;
use std::collections::HashMap;

use tokio::sync::oneshot;

use crate::model::event::State;
use crate::model::names::EventId;

/// Grows with the requests that still wait, and not with the backlog that they leave behind.
#[derive(Default)]
pub(super) struct Watchers(RefCell<HashMap<EventId, oneshot::Sender<State>>>);

impl Watchers {
    pub fn add(&self, event: EventId, watcher: oneshot::Sender<State>) {
        let mut watchers = self.0.borrow_mut();
        if watchers.len() == watchers.capacity() {
            watchers.retain(|_, watcher| !watcher.is_closed());
            // As much room again, so that each pass is paid for by as many additions.
            let waiting = watchers.len();
            watchers.reserve(waiting);
        }
        watchers.insert(event, watcher);
    }

    pub fn tell(&self, event: EventId, state: State) {
        if let Some(watcher) = self.0.borrow_mut().remove(&event) {
            let _ = watcher.send(state);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn a_backlog_leaves_only_the_requests_that_still_wait() {
        const WAITING: usize = 64;
        let (watchers, mut requests) = (Watchers::default(), VecDeque::new());
        for event in (0..10_000).map(EventId) {
            let (watcher, request) = oneshot::channel();
            watchers.add(event, watcher);
            requests.push_front((event, request));
            requests.truncate(WAITING);
        }

        assert!(watchers.0.borrow().capacity() <= 8 * WAITING);
        for (event, mut request) in requests {
            watchers.tell(event, State::Delivered);
            assert_eq!(request.try_recv(), Ok(State::Delivered));
        }
    }
}
