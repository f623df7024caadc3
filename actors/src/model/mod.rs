//! Plain types and rules. Nothing here does I/O or reads a clock.

pub mod access;
pub mod command;
pub mod document;
pub mod event;
pub mod history;
mod markdown;
pub mod names;
pub mod pacing;
pub mod payload;
pub mod place;
pub mod route;
pub mod secret;
pub mod session;
mod shrink;
pub mod silence;
pub mod template;
pub mod text;
