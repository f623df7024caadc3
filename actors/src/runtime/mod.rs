//! What every actor needs and actix lacks: restarts after a panic, a task per key, and an orderly stop.

mod phase;
mod supervise;
mod workers;

pub(crate) use phase::{Phase, Phases};
pub use supervise::Restarts;
pub(crate) use supervise::supervise;
pub(crate) use workers::{Bell, Workers};

/// How often an actor asks the ledger for work whose wake-up was lost.
pub(crate) const SWEEP_INTERVAL: std::time::Duration = std::time::Duration::from_secs(60);
