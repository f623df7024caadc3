//! A chat service, seen from the sending side. What comes in is sent to the `ChatInbox` actor.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use crate::model::document::Document;
use crate::model::pacing::Rate;
use crate::model::place::Place;

pub trait Platform: Send + Sync {
    fn limits(&self, chat: &str) -> Limits;

    /// Resolves once sending is worth an attempt, and at once from then on.
    fn connected(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// As its last exchange with the service showed. `None` for a platform that has no service.
    fn connection(&self) -> Option<Connection> {
        None
    }

    /// Sends once, within a time limit of its own, and never retries.
    fn send<'a>(&'a self, place: &'a Place, part: &'a Document) -> LocalBoxFuture<'a, SendOutcome>;

    /// Shows that an answer is being written, until the future is dropped.
    fn keep_typing<'a>(&'a self, _place: &'a Place) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Connection {
    Connecting,
    /// With the bot's name.
    Connected(String),
    /// With the cause, and what to do.
    Failing(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// UTF-16 units in a part, with room left for a line that marks a repeat.
    pub part_units: usize,
    pub per_chat: &'static [Rate],
    pub per_bot: Option<Rate>,
}

impl Limits {
    pub const NONE: Self = Self { part_units: usize::MAX, per_chat: &[], per_bot: None };
}

/// Each reason is in the platform's own words, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SendOutcome {
    /// `chat` is the id under which replies will come, which an alias such as `@name` is not.
    Sent {
        chat: String,
        message_id: String,
    },
    /// It was not sent, and may work later.
    Retry {
        after: Option<Duration>,
        reason: String,
    },
    /// It may have been sent.
    Unknown {
        reason: String,
    },
    Refused {
        reason: String,
    },
    MarkupRefused {
        reason: String,
    },
    Moved {
        to: String,
    },
}
