//! Lets the acks that were given while no gateway listened come in, before the overdue steps run.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::AlertDeps;
use crate::ports::AlertRoute;
use crate::profile::Bot;

const TIME_TO_RECEIVE_ACKS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct AckWait {
    started_at: Timestamp,
    ends_at: Instant,
}

impl AckWait {
    /// There is no wait if no bot listens.
    pub fn begin(deps: &AlertDeps) -> Self {
        let listens = |bot: &Bot| bot.platform.connection().is_some();
        let may_have_waiting_acks =
            deps.profiles.iter().any(|profile| profile.channels.values().any(listens));
        let length = if may_have_waiting_acks { TIME_TO_RECEIVE_ACKS } else { Duration::ZERO };
        Self { started_at: deps.clock.now(), ends_at: Instant::now() + length }
    }

    /// Returns at once unless one of the route's timers was overdue at the start.
    pub async fn wait(self, deps: &AlertDeps, route: &AlertRoute) {
        if Instant::now() >= self.ends_at {
            return;
        }
        let route = route.clone();
        let first = deps.ledger.transact_with_retry(move |ledger| ledger.next_timers(&route, 1)).await;
        if first.iter().any(|&(_, due)| due < self.started_at) {
            sleep_until(self.ends_at).await;
        }
    }
}
