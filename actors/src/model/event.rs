//! What the ledger keeps: events, and the work that is left to do for each.
//!
//! Types that derive `Deserialize` are stored as JSON, so their field names are part of the file format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::document::Document;
use super::names::ProfileName;
use super::place::Place;
use super::session::Session;

/// Work that was in flight at this many crashes is taken to be their cause. Innocent work is in flight
/// too, so the limit is generous.
pub const CRASH_LIMIT: u32 = 15;

/// An enum whose variants are stored and shown as fixed words.
macro_rules! worded {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $name { $($(#[$about])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }

            pub fn from_word(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)+ _ => None }
            }
        }
    };
}

worded! {
    Kind {
        Webhook = "webhook",
        /// Something a person wrote.
        Chat = "chat",
        /// The gateway's word to its operator.
        Notice = "notice",
        /// From `hermes send`.
        Manual = "manual",
    }
}

worded! {
    State {
        Waiting = "waiting",
        Running = "running",
        Sending = "sending",
        Delivered = "delivered",
        /// The model chose to say nothing.
        Silent = "silent",
        /// Its route does not want it.
        Ignored = "ignored",
        /// Given up by the gateway, and kept until someone replays or drops it.
        Dead = "dead",
        /// Given up by a person.
        Dropped = "dropped",
    }
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Running | Self::Sending)
    }
}

worded! {
    /// A lane keeps the order within each class, and serves answers first.
    Class { Answer = "answer", Alert = "alert" }
}

worded! {
    /// Why a reader may have seen a message before.
    Repeat { Possible = "possible", Certain = "certain" }
}

impl Repeat {
    pub fn line(self) -> &'static str {
        match self {
            Self::Possible => "♻️ This may be a duplicate: an earlier attempt to send it was not confirmed.",
            Self::Certain => "♻️ Sent again on request: this is a duplicate of an earlier message.",
        }
    }
}

worded! {
    /// Whether a delivery enters its chat's session.
    Mirror { Off = "off", IntoSession = "into_session", CreatingSession = "creating_session" }
}

worded! {
    OnModelFailure { Deliver = "deliver", Hold = "hold" }
}

worded! {
    /// The headings of an event's timeline.
    Stage {
        Received = "received",
        Rendered = "rendered",
        Run = "run",
        Attempt = "attempt",
        Sent = "sent",
        Mirror = "mirror",
        Replayed = "replayed",
    }
}

/// Who sent an event. No two events that are alive have the same origin.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub kind: Kind,
    pub profile: ProfileName,
    /// For a chat message, its platform.
    pub route: String,
    pub delivery_id: String,
}

#[derive(Clone, Debug)]
pub struct NewEvent {
    pub origin: Origin,
    pub event_type: String,
    /// JSON.
    pub payload: String,
    pub work: Work,
    /// New events allowed on this route in a minute.
    pub rate_limit: Option<usize>,
}

/// What happens to an event next.
#[derive(Clone, Debug)]
pub enum Work {
    Run(Job),
    Send(Outgoing),
    /// Nothing more, with the reason.
    End(State, String),
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub place: Place,
    pub class: Class,
    pub mirror: Mirror,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// As written, Markdown and all. This is what a mirror or a quote holds.
    pub text: String,
    pub document: Document,
}

impl Message {
    pub fn plain(text: String) -> Self {
        Self { document: Document::plain(&text), text }
    }

    pub fn markdown(text: String) -> Self {
        Self { document: Document::from_markdown(&text), text }
    }

    pub fn under(&self, line: &str) -> Self {
        Self { text: format!("{line}\n\n{}", self.text), document: self.document.under(line) }
    }
}

impl Work {
    /// A reply to a person.
    pub fn answer(place: &Place, message: Message) -> Self {
        Self::Send(Outgoing { place: place.clone(), class: Class::Answer, mirror: Mirror::Off, message })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Agent(AgentJob),
    Question(Question),
    /// `/new`. It is queued so that it takes effect between the questions before and after it.
    Reset(Session),
}

/// A webhook's run, in a session of its own that is thrown away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentJob {
    pub route: String,
    pub prompt: String,
    pub place: Place,
    pub mirror: Mirror,
    pub on_failure: OnModelFailure,
    pub deadline: Duration,
    /// False where a rate limit already holds the route back.
    pub paced: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub session: Session,
    /// Set where several people share the session.
    pub speaker: Option<String>,
    pub text: String,
    pub quote: Option<String>,
}

/// Runs start in order within a queue. A session's also finish in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Queue {
    Route { profile: ProfileName, route: String },
    Session(Session),
}

impl Queue {
    pub fn profile(&self) -> &ProfileName {
        match self {
            Self::Route { profile, .. } => profile,
            Self::Session(session) => &session.place.chat.profile,
        }
    }
}

impl Job {
    pub fn place(&self) -> &Place {
        match self {
            Self::Agent(job) => &job.place,
            Self::Question(Question { session, .. }) | Self::Reset(session) => &session.place,
        }
    }

    pub fn queue(&self) -> Queue {
        match self {
            Self::Agent(job) => {
                Queue::Route { profile: job.place.chat.profile.clone(), route: job.route.clone() }
            }
            Self::Question(Question { session, .. }) | Self::Reset(session) => {
                Queue::Session(session.clone())
            }
        }
    }
}
