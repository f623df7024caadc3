//! Plain types and rules, in a folder for each subject. Nothing here does I/O or reads a clock.

pub mod agent;
pub mod alert;
pub mod attachment;
pub mod chat_file;
pub mod cron;
mod escapes;
pub mod event;
pub mod hash;
pub mod message;
pub mod names;
pub mod oncall;
pub mod pacing;
pub mod picture;
pub mod random;
pub mod route;
pub mod secret;
pub mod session;
pub mod text;
pub mod time;
mod worded;

#[doc(hidden)]
pub use crate::compat::model::*;
