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

/// The settings of a profile that may change while the gateway runs. Each call may block.
pub trait ProfileFiles: Send + Sync {
    fn persona(&self) -> Option<String>;
    fn save_home_chat(&self, platform: &str, chat: &str) -> io::Result<()>;
    fn is_paired(&self, platform: &str, user: &str) -> io::Result<bool>;
    /// `None` if they may not have a code just now.
    fn pairing_code(
        &self,
        platform: &str,
        user: &str,
        name: &str,
        now: Timestamp,
    ) -> io::Result<Option<String>>;
}

/// A database could not be read or written. Nothing of the failed call took effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type StoreResult<T> = Result<T, StoreError>;
