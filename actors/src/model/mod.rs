//! Plain types and rules. Nothing here does I/O or reads a clock.

pub mod access;
pub mod auth;
pub mod command;
pub mod document;
pub mod event;
pub mod filter;
pub mod history;
pub mod jinja;
mod markdown;
pub mod names;
pub mod pacing;
pub mod pattern;
pub mod payload;
pub mod place;
pub mod request;
pub mod route;
pub mod script;
pub mod secret;
pub mod session;
mod shrink;
pub mod silence;
pub mod template;
pub mod text;
