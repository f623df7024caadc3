//! What the core needs from the world. Adapters implement these, and the core names no adapter.

mod host;
mod ledger;
mod model;
mod platform;
mod sessions;

use std::io;

pub use host::*;
use jiff::Timestamp;
pub use ledger::*;
pub use model::*;
pub use platform::*;
pub use sessions::*;

/// Tells the date. Waiting is left to the runtime's timers, which tests can also move.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

/// The settings of a profile that may change while the gateway runs.
pub trait ProfileFiles: Send + Sync {
    fn persona(&self) -> Option<String>;
    fn save_home_chat(&self, platform: &str, chat: &str) -> io::Result<()>;
}

/// A database could not be read or written. Nothing of the failed call took effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type StoreResult<T> = Result<T, StoreError>;
