//! Conversations. Each place has one transcript, and a session is one view of it.

pub mod access;
pub mod command;
pub mod draft;
pub mod recall;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::recall::MirrorSource;
use super::event::{Kind, Message, Origin};
use super::message::place::Place;
use super::random::fresh_key;

/// Counting stops at this many mirrors, so that a question costs the same however many its chat holds.
pub const MIRRORS_COUNTED: usize = 5000;

/// A member's own turns in a place, and every mirror there. If there is no member, everyone in the place shares
/// the session.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Session {
    pub place: Place,
    pub member: Option<String>,
}

/// A change to a transcript, which waits in the ledger until it is applied. Applying it twice has the same
/// effect as applying it once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The key comes from no database, so that it is still unique after either was restored or replaced.
    pub key: u64,
    pub at: Timestamp,
    pub session: Session,
    pub change: Change,
    /// Whether the entry's turns hold strangers' text.
    #[serde(default)]
    pub untrusted: bool,
    /// For a mirror, the event that it came from.
    #[serde(default)]
    pub source: Option<MirrorSource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Someone wrote here, so the session exists from now on.
    Opened,
    Reset,
    Exchange {
        speaker: Option<String>,
        question: String,
        answer: Option<String>,
    },
    Mirror {
        text: String,
        creates_session: bool,
    },
    /// The whole chat, with all its threads and sessions, has another id.
    Moved {
        to: String,
    },
}

impl Entry {
    pub fn new(session: Session, change: Change, at: Timestamp) -> Self {
        Self { key: fresh_key(), at, session, change, untrusted: false, source: None }
    }

    pub fn for_everyone(place: Place, change: Change, at: Timestamp) -> Self {
        Self::new(Session { place, member: None }, change, at)
    }
}

/// Returns the text that a mirror of a delivery stores.
pub fn labelled(origin: &Origin, delivered: &Message) -> String {
    let source = if origin.kind == Kind::Manual { "Manual" } else { "Webhook" };
    delivered
        .mirrored
        .clone()
        .unwrap_or_else(|| format!("[{source} delivery: {}]\n{}", origin.route, delivered.text))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    Written,
    NoSession,
}

/// The start of the timeline's text for a mirror that could not be written yet.
pub const MIRROR_FAILED: &str = "failed: ";

impl Applied {
    pub fn step(self) -> &'static str {
        match self {
            Self::Written => "written",
            Self::NoSession => "skipped: no session",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnKind {
    Question,
    Answer,
    Mirror,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub kind: TurnKind,
    pub key: u64,
    pub at: Timestamp,
    pub speaker: Option<String>,
    pub text: String,
    pub untrusted: bool,
    pub source: Option<MirrorSource>,
}

/// The recent end of a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The turns, oldest first.
    pub turns: Vec<Turn>,
    /// How many of the session's mirrors are older than those in `turns`. Counting may stop at
    /// `MIRRORS_COUNTED`.
    pub earlier_mirrors: usize,
}

#[derive(Clone, Debug)]
pub struct SessionSummary {
    pub id: String,
    pub started_at: Timestamp,
    pub own_turns: usize,
    pub mirrors: usize,
}
