//! The steps of a shutdown.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Running,
    /// No run starts. Those in flight finish.
    Draining,
    /// Runs are put back. Lanes send what they can without waiting.
    Flushing,
    /// No send starts. Those in flight finish.
    Halted,
}

pub(crate) struct Phases(watch::Sender<Phase>);

impl Phases {
    pub fn new() -> Self {
        Self(watch::Sender::new(Phase::Running))
    }

    pub fn enter(&self, phase: Phase) {
        self.0.send_replace(phase);
    }

    pub fn has_reached(&self, phase: Phase) -> bool {
        *self.0.borrow() >= phase
    }

    /// The output of `work`, or `None` if it is still waiting for something when `phase` is reached.
    pub async fn before<T>(&self, phase: Phase, work: impl Future<Output = T>) -> Option<T> {
        let mut phases = self.0.subscribe();
        tokio::select! {
            biased;
            output = work => Some(output),
            _ = phases.wait_for(|now| *now >= phase) => None,
        }
    }
}
