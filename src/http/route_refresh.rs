//! Decides when a request first looks whether the files that define routes have changed.
//!
//! Each request does, so that a route works as soon as it is saved. Only in a burst do requests for a working route share
//! a look, since it takes several system calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connections::{Activity, Connections};

/// This many connections that are new or in a request are a burst.
const BURST_CONNECTIONS: usize = 16;

pub(super) struct RouteRefresh {
    connections: Arc<Connections>,
    refresh: Box<dyn Fn() + Send + Sync>,
    shared_for: Duration,
    /// When the last finished look began.
    looked_at: Mutex<Option<Instant>>,
}

impl RouteRefresh {
    pub fn new(
        connections: Arc<Connections>,
        refresh: impl Fn() + Send + Sync + 'static,
        shared_for: Duration,
    ) -> Self {
        Self { connections, refresh: Box::new(refresh), shared_for, looked_at: Mutex::default() }
    }

    /// A request whose route is not served yet always looks, since a sender does not retry after a 404.
    pub fn run_if_due(&self, is_route_served: bool, now: Instant) {
        let may_share = is_route_served && self.connections.count(Activity::Busy) >= BURST_CONNECTIONS;
        if may_share && self.looked_at.lock().is_some_and(|looked_at| now < looked_at + self.shared_for) {
            return;
        }
        (self.refresh)();
        *self.looked_at.lock() = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::http::connections::Counted;

    const SHARED_FOR: Duration = Duration::from_millis(2);

    /// Returns how many of the requests look at the files, while `at_once` connections are busy.
    fn looks(at_once: usize, is_route_served: bool, requests_after: &[Duration]) -> usize {
        let connections = Arc::new(Connections::default());
        let _busy: Vec<_> = (0..at_once).map(|_| Counted::new(connections.clone())).collect();
        let looks = Arc::new(AtomicUsize::new(0));
        let counter = looks.clone();
        let look = move || {
            counter.fetch_add(1, Ordering::SeqCst);
        };
        let refresh = RouteRefresh::new(connections, look, SHARED_FOR);
        let start = Instant::now();
        for delay in requests_after {
            refresh.run_if_due(is_route_served, start + *delay);
        }
        looks.load(Ordering::SeqCst)
    }

    #[test]
    fn outside_a_burst_every_request_looks() {
        assert_eq!(looks(BURST_CONNECTIONS - 1, true, &[Duration::ZERO; 5]), 5);
    }

    #[test]
    fn in_a_burst_requests_share_a_look_but_only_briefly() {
        assert_eq!(looks(BURST_CONNECTIONS, true, &[Duration::ZERO, SHARED_FOR / 2]), 1);
        assert_eq!(looks(BURST_CONNECTIONS, true, &[Duration::ZERO, SHARED_FOR / 2, SHARED_FOR]), 2);
    }

    #[test]
    fn a_request_that_would_be_refused_always_looks() {
        assert_eq!(looks(BURST_CONNECTIONS, false, &[Duration::ZERO; 5]), 5);
    }
}
