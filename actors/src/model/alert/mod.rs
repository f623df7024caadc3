//! An alert: something that is wrong until its sender or a person says that it no longer is.
//!
//! `life` holds the rules. Types that derive `Deserialize` are stored as JSON, so their field names are part of the
//! file format.

pub mod controls;
pub mod escalation;
pub mod label_mute;
pub mod life;
pub mod members;
pub mod quiet_hours;
pub mod settings;
pub mod severity;
pub mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::escalation::PlannedStep;
use self::members::VaryingLabels;
use self::quiet_hours::QuietHours;
use super::agent::investigation::Investigation;
use super::event::{Message, Mirror};
use super::names::{EventId, ProfileName};
use super::oncall::Responder;
use super::route::target::Recipient;
use super::worded::worded;

const MAX_IDS_IN_A_COMMAND: usize = 100;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct AlertId(pub i64);

worded! {
    AlertState { Firing = "firing", Acked = "acked", Snoozed = "snoozed", Resolved = "resolved" }
}

worded! {
    /// What an alert comes from. Alerts of different sources never meet, even if they have the same key.
    AlertSource {
        Sender = "sender",
        /// A test event. It counts in no report.
        Test = "test",
        /// A route with `expect_every` that has gone silent.
        Silence = "silence",
    }
}

worded! {
    /// The headings of an alert's timeline.
    AlertChange {
        Fired = "fired",
        Repeated = "repeated",
        Acked = "acked",
        Snoozed = "snoozed",
        /// An ack or a snooze has ended, and nobody has the alert.
        Reopened = "reopened",
        /// A mute or quiet hours keep the alert from being posted.
        Held = "held",
        Posted = "posted",
        Paged = "paged",
        Unreached = "unreached",
        /// The entry's detail is the finding.
        Investigated = "investigated",
        Resolved = "resolved",
        Expired = "expired",
    }
}

/// At most one open alert has a given identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlertIdentity {
    pub profile: ProfileName,
    pub route: String,
    pub key: String,
    pub source: AlertSource,
}

#[derive(Clone, Debug)]
pub struct Alert {
    pub id: AlertId,
    pub identity: AlertIdentity,
    pub state: AlertState,
    pub title: String,
    pub severity: String,
    pub started_at: Timestamp,
    /// The time of the first ack.
    pub acked_at: Option<Timestamp>,
    pub resolved_at: Option<Timestamp>,
    pub last_event_at: Timestamp,
    /// Escalation is timed from this moment, since when people could see the alert and nobody has had it.
    pub unowned_since: Timestamp,
    /// When the ack or the snooze ends.
    pub owned_until: Option<Timestamp>,
    /// When `life::on_timer` next has something to do.
    pub due_at: Option<Timestamp>,
    pub details: AlertDetails,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertDetails {
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Who has the alert or, once it is resolved, who resolved it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_expired: bool,
    pub events: u64,
    /// Whether strangers may have written the title and the labels.
    #[serde(skip_serializing_if = "is_default")]
    pub is_untrusted: bool,
    /// How often this fired before, and how the last one ended, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<String>,
    pub(crate) timeline_length: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) timeline_ends_with_repeat: bool,
    /// It signs the alert's links and marks its buttons, and is good for nothing else.
    pub(crate) link_key: String,
    /// This is dropped when the alert is resolved, so that old alerts take little room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) open: Option<Box<OpenAlert>>,
}

/// What only an open alert needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OpenAlert {
    pub plan: AlertPlan,
    /// A hash of each member that was firing in the last event.
    #[serde(skip_serializing_if = "is_default")]
    pub members: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub varying_labels: VaryingLabels,
    /// The last event that said that the alert fires.
    pub last_event: Option<EventId>,
    #[serde(skip_serializing_if = "is_default")]
    pub severity_when_owned: String,
    pub was_posted: bool,
    /// The alert is to be posted as soon as nothing silences it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owed_post: Option<RepostReason>,
    /// For each step of the escalation, by its key, how long the alert had been unowned when the step last ran.
    #[serde(skip_serializing_if = "is_default")]
    pub paged: BTreeMap<String, Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub investigation: InvestigationProgress,
    /// The last event's investigation, for as long as a mute or quiet hours could still keep the alert from having one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owed_investigation: Option<(EventId, Investigation)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InvestigationProgress {
    #[default]
    NotQueued,
    /// A mute of the route may still withdraw it.
    Queued,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RepostReason {
    AckLapsed,
    SnoozeEnded,
    MuteEnded,
    QuietHoursEnded,
}

/// What one event says about its alert.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertEvent {
    pub key: String,
    pub source: AlertSource,
    pub is_resolved: bool,
    pub title: String,
    pub severity: String,
    pub labels: Labels,
    #[serde(default)]
    pub varying_labels: VaryingLabels,
    pub members: BTreeSet<String>,
    pub is_untrusted: bool,
    pub plan: AlertPlan,
}

/// What the route wants done with an alert, as its last event was routed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertPlan {
    /// Who gets the alert when it is posted again.
    pub audience: Vec<AlertRecipient>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<PlannedStep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_hours: Option<QuietHours>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ack_timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expire_after: Option<Duration>,
    /// The last event's message, if the route needs no model for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    #[serde(skip_serializing_if = "is_default")]
    pub thread: AlertThread,
    #[serde(skip_serializing_if = "is_default")]
    pub may_ping: bool,
    /// See `SendOptions::fallback`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<(Recipient, Duration)>,
    /// The gateway's `public_url`, which a link starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertThread {
    #[default]
    Own,
    /// The route's `thread_key` names the thread.
    Key(String),
    None,
}

/// A person is looked up only when a message is sent, since the shift may have changed by then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertRecipient {
    Chat(Recipient),
    Responder { who: Responder, mirror: Mirror },
    Unusable { label: String, why: String },
}

/// Ties a message to the alerts that it tells of. Only messages that people read have one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertTag {
    /// A group's message may tell of several alerts.
    pub ids: Vec<AlertId>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_resolution: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<PostUpdate>,
}

/// How a message brings an earlier one up to date. Each variant holds the earlier message's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PostUpdate {
    Edit(String),
    Reply(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AlertEntry {
    pub at: Timestamp,
    pub change: AlertChange,
    /// The person who acted. It is `None` for what the sender or the gateway did.
    pub by: Option<String>,
    pub detail: String,
    pub event: Option<EventId>,
}

/// A field with its default value is not stored, since an alert is written or read for each of its messages.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl AlertId {
    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix("al_")?.parse().ok().map(Self)
    }

    /// Returns the ids that the text starts with, as a person types them, and the rest of it.
    pub fn leading(mut text: &str) -> (Vec<Self>, &str) {
        let is_separator = |c: char| c.is_whitespace() || c == ',';
        let mut ids = Vec::new();
        while ids.len() < MAX_IDS_IN_A_COMMAND {
            let (word, rest) = text.split_once(is_separator).unwrap_or((text, ""));
            let Some(id) = Self::parse(word.trim_matches(['.', ':', '`', '(', ')']).to_lowercase().as_str())
            else {
                break;
            };
            ids.push(id);
            text = rest.trim_start_matches(is_separator);
        }
        (ids, text)
    }
}

impl fmt::Display for AlertId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "al_{}", self.0)
    }
}

impl From<AlertId> for String {
    fn from(id: AlertId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for AlertId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("that is not an alert's id. An id looks like al_12")
    }
}

impl AlertState {
    pub const OPEN: &[Self] = &[Self::Firing, Self::Acked, Self::Snoozed];
    pub const ALL: &[Self] = &[Self::Firing, Self::Acked, Self::Snoozed, Self::Resolved];
    pub const FILTER_WORDS: [&str; 6] = ["open", "firing", "acked", "snoozed", "resolved", "all"];

    /// Returns the states that one of `FILTER_WORDS` stands for.
    pub fn named(word: &str) -> Option<&'static [Self]> {
        match word {
            "open" => Some(Self::OPEN),
            "all" => Some(Self::ALL),
            _ => Self::ALL.iter().find(|state| state.word() == word).map(std::slice::from_ref),
        }
    }

    pub fn is_owned(self) -> bool {
        matches!(self, Self::Acked | Self::Snoozed)
    }
}

impl Alert {
    pub fn is_open(&self) -> bool {
        self.state != AlertState::Resolved
    }

    /// Whether the alert is to be posted when quiet hours end.
    pub fn is_held_by_quiet_hours(&self) -> bool {
        self.details.open.as_ref().is_some_and(|open| open.owed_post == Some(RepostReason::QuietHoursEnded))
    }

    /// Returns `None` once the alert is resolved.
    pub(crate) fn plan(&self) -> Option<&AlertPlan> {
        self.details.open.as_ref().map(|open| &open.plan)
    }

    pub(crate) fn thread_key(&self) -> Option<String> {
        self.plan()?.thread.key(self.id)
    }
}

impl AlertThread {
    pub(crate) fn key(&self, alert: AlertId) -> Option<String> {
        match self {
            Self::Own => Some(alert.to_string()),
            Self::Key(key) => Some(key.clone()),
            Self::None => None,
        }
    }
}

impl AlertRecipient {
    pub fn label(&self) -> String {
        match self {
            Self::Chat(recipient) => recipient.place.to_string(),
            Self::Responder { who, .. } => who.to_string(),
            Self::Unusable { label, .. } => label.clone(),
        }
    }
}

impl AlertEntry {
    pub(crate) fn new(at: Timestamp, change: AlertChange, detail: impl Into<String>) -> Self {
        Self { at, change, by: None, detail: detail.into(), event: None }
    }
}
