//! The thread that keeps a node in its cluster. It renews the lease, takes it when it is free, and passes news on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hermes_actors::ports::{Clock, Lease};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::term::{RunningTerm, TermStarter};
use crate::app::StartError;
use crate::reports::NodeDescription;
use crate::storage::postgres::{ConnectError, Heartbeat, Membership, News, Term};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

/// What the heartbeat and a stop have to agree on.
#[derive(Default)]
pub(super) struct NodeState {
    pub running: Option<RunningTerm>,
    /// No new term begins.
    pub is_stopping: bool,
    /// The heartbeat is to end.
    pub is_leaving: bool,
}

pub(super) struct HeartbeatThread {
    membership: Membership,
    starter: Arc<TermStarter>,
    description: NodeDescription,
    state: Arc<Mutex<NodeState>>,
    term: Option<Arc<Term>>,
    /// The database may name this node as the leader, although no term runs here.
    must_release: bool,
    last_failure: Option<String>,
}

impl HeartbeatThread {
    pub fn new(
        membership: Membership,
        starter: TermStarter,
        description: NodeDescription,
        state: Arc<Mutex<NodeState>>,
    ) -> Self {
        Self {
            membership,
            starter: starter.into(),
            description,
            state,
            term: None,
            must_release: false,
            last_failure: None,
        }
    }

    /// The first heartbeat is made on the caller's thread. The receiver resolves once the node has left.
    pub fn start(mut self) -> Result<oneshot::Receiver<()>, StartError> {
        let first = match self.beat() {
            Err(error) if error.is_refusal => return Err(StartError::Cluster(error)),
            first => first,
        };
        let (left, has_left) = oneshot::channel();
        std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
            self.run(first);
            let _ = left.send(());
        })?;
        Ok(has_left)
    }

    fn run(mut self, mut beat: Result<Heartbeat, ConnectError>) {
        loop {
            self.log_change(&beat);
            self.note_end_of_term();
            let pause = beat.map_or(PAUSE_AFTER_FAILURE, |heartbeat| self.act_on(&heartbeat));
            if self.state.lock().is_leaving {
                let _ = self.membership.leave();
                return;
            }
            self.pass_news_on(pause);
            beat = self.beat();
        }
    }

    fn beat(&mut self) -> Result<Heartbeat, ConnectError> {
        let now = self.starter.postgres.clock().now();
        let description = &mut self.description;
        description.clock_ahead_seconds = Timestamp::now().duration_since(now).as_secs();
        description.is_stopping = self.state.lock().is_stopping;
        description.settings_digests.insert("routes".into(), self.starter.routes.digest());
        self.membership.beat(description, self.term.as_deref())
    }

    fn log_change(&mut self, beat: &Result<Heartbeat, ConnectError>) {
        let failure = beat.as_ref().err().map(ToString::to_string);
        match &failure {
            _ if failure == self.last_failure => {}
            Some(why) => tracing::error!("{why}. This node keeps trying, and its senders get 503 meanwhile"),
            None => tracing::info!("PostgreSQL is reached again"),
        }
        self.last_failure = failure;
    }

    fn note_end_of_term(&mut self) {
        if self.term.take_if(|term| !term.is_held()).is_some() {
            self.must_release = true;
            let mut state = self.state.lock();
            state.running = None;
            if !state.is_stopping {
                tracing::warn!("This node no longer leads, and goes on as a follower");
            }
        }
    }

    /// Returns how long to wait for the next heartbeat.
    fn act_on(&mut self, heartbeat: &Heartbeat) -> Duration {
        let signals = &self.starter.signals;
        let usual_pause = (self.starter.postgres.lease() / 4).min(LONGEST_PAUSE);
        if heartbeat.have_documents_changed {
            signals.documents.notify_one();
        }
        if self.term.is_some() {
            // News is lost while the connection is down.
            signals.arrivals.notify_one();
            signals.calls.notify_one();
        } else if self.must_release {
            self.must_release = self.membership.release().is_err();
            // This ignores the news of that release, so that a node whose terms keep failing lets the others go first.
            if !self.state.lock().is_stopping {
                std::thread::sleep(usual_pause);
            }
        } else if heartbeat.lease_left.is_zero() {
            self.try_to_lead();
        } else {
            return heartbeat.lease_left.clamp(SHORTEST_PAUSE, usual_pause);
        }
        usual_pause
    }

    fn try_to_lead(&mut self) {
        if self.state.lock().is_stopping {
            return;
        }
        match self.membership.try_to_lead() {
            Ok(None) => {}
            Ok(Some(term)) => {
                let mut state = self.state.lock();
                if state.is_stopping {
                    term.end();
                } else {
                    state.running = Some(self.starter.start(&term));
                }
                self.term = Some(term);
            }
            // Only the reply may have been lost.
            Err(_) => self.must_release = true,
        }
    }

    /// Returns when the next heartbeat is due.
    fn pass_news_on(&mut self, pause: Duration) {
        let due = Instant::now() + pause;
        while let Some(left) = due.checked_duration_since(Instant::now()) {
            let news = self.membership.wait_for_news(left);
            if news.contains(&News::Arrivals) {
                self.starter.signals.arrivals.notify_one();
            }
            if news.contains(&News::Calls) {
                self.starter.signals.calls.notify_one();
            }
            if news.contains(&News::HeartbeatDue) {
                return;
            }
        }
    }
}
