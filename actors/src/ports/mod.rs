//! What the core needs from the world. Adapters implement these, and the core names no adapter.

mod host;
mod jobs;
mod ledger;
mod model;
mod platform;
mod sessions;
mod tools;

use std::io;
use std::path::Path;

pub use host::*;
use jiff::Timestamp;
pub use jobs::*;
pub use ledger::*;
pub use model::*;
pub use platform::*;
pub use sessions::*;
pub use tools::*;

/// Tells the date. Waiting is left to the runtime's timers, which tests can also move.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

/// The settings of a profile that may change while the gateway runs. Each call may block.
pub trait ProfileFiles: Send + Sync {
    fn persona(&self) -> Option<String>;
    /// The name and the instructions in a `SKILL.md`.
    fn skill(&self, path: &Path) -> io::Result<(String, String)>;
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
