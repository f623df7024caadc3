//! What the ledger keeps: events, and the work that is left to do for each.
//!
//! Types that derive `Deserialize` are stored as JSON, so their field names are part of the file format.

pub mod admission;
pub mod arrival;
pub(crate) mod dead_end;
pub mod excerpt;
pub mod group;
pub mod payload;
pub mod request;
mod run_spec;

use serde::{Deserialize, Serialize};

use self::group::Waits;
pub use self::run_spec::{CronRun, Question, Queue, RunSpec, Trigger, WebhookRun};
use super::message::document::Document;
use super::message::place::Place;
use super::names::ProfileName;
use super::route::target::{Fanout, Readers, SendOptions};
use super::worded::worded;
#[doc(hidden)]
pub use crate::compat::event::*;

/// Work that was in flight during this many crashes is taken to be their cause. The limit is generous, since
/// harmless work is in flight during a crash too.
pub const CRASH_LIMIT: u32 = 15;

worded! {
    Kind {
        Webhook = "webhook",
        /// Something a person wrote.
        Chat = "chat",
        /// A message from the gateway to its operator.
        Notice = "notice",
        /// A message from `hermes send`.
        Manual = "manual",
        /// A job's run, at its time or on request.
        Cron = "cron",
        /// A page or a reminder, which the gateway sends for an alert.
        Alert = "alert",
    }
}

worded! {
    State {
        Waiting = "waiting",
        Running = "running",
        Sending = "sending",
        Delivered = "delivered",
        /// There was nothing to send.
        Silent = "silent",
        /// The event's route does not want it.
        Ignored = "ignored",
        /// The gateway gave the event up. It is kept until someone replays or drops it.
        Dead = "dead",
        /// A person gave the event up.
        Dropped = "dropped",
        /// The event was merged into a later event.
        Coalesced = "coalesced",
        /// The event's route was muted, or its alert was owned, muted or held by quiet hours.
        Muted = "muted",
    }
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Running | Self::Sending)
    }
}

worded! {
    /// A lane keeps the order within each class, and serves the classes in this order.
    Class {
        Answer = "answer",
        /// A message for someone who is on call, or a step of an escalation.
        Page = "page",
        Alert = "alert",
        Notice = "notice",
        /// It says on an alert's earlier message who has that alert now.
        Update = "update",
        /// A reply that adds to an earlier message, such as a finding. It waits until no alert does.
        FollowUp = "follow_up",
        /// A picture under a text that the chat has got. It waits until no alert does.
        Picture = "picture",
    }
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
        Tool = "tool",
        Attempt = "attempt",
        Sent = "sent",
        Mirror = "mirror",
        /// A picture was passed over, left out or given up.
        Picture = "picture",
        Replayed = "replayed",
        /// The same delivery id came again.
        Duplicate = "duplicate",
        /// The gateway does not serve the event's profile.
        Stranded = "stranded",
    }
}

worded! {
    /// How a step of the timeline ended, for the steps whose end is looked up later: runs and mirrors.
    StepOutcome { Written = "written", Skipped = "skipped", Failed = "failed" }
}

/// Who sent an event, and under which id. No two live events have the same origin.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub kind: Kind,
    pub profile: ProfileName,
    /// The route's name. A chat message has its platform here, and a job's run has the job's name.
    pub route: String,
    pub delivery_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewEvent {
    pub origin: Origin,
    pub event_type: String,
    /// The payload as JSON. It is large, so it is always stored in a column of its own.
    #[serde(skip)]
    pub payload: String,
    pub work: Work,
    /// How many new events the route allows in a minute.
    pub rate_limit: Option<usize>,
}

/// What happens to an event next.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Run(RunSpec),
    Send(Outgoing),
    /// The event waits for others with this key, and then the newest is processed for all of them.
    Join {
        key: String,
        waits: Waits,
        then: Box<Fanout>,
    },
    /// Nothing is left to do. The event ends in this state, for this reason.
    End(State, String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outgoing {
    pub place: Place,
    pub class: Class,
    pub mirror: Mirror,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The text as it was written, with its Markdown. A quote of the message holds this text.
    pub text: String,
    pub document: Document,
    /// What a mirror stores. If this is `None`, the mirror stores `text` under the route's label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirrored: Option<String>,
    /// Whether strangers wrote part of the message, or part of what it was made from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "SendOptions::is_plain")]
    pub manner: Box<SendOptions>,
    /// For a group's message, the number of events in the group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<usize>,
}

impl Message {
    pub fn new(text: String, document: Document) -> Self {
        Self { text, document, mirrored: None, untrusted: false, manner: Box::default(), events: None }
    }

    pub fn plain(text: String) -> Self {
        Self::new(text.clone(), Document::plain(text))
    }

    pub fn markdown(text: String) -> Self {
        let document = Document::from_markdown(&text);
        Self::new(text, document)
    }

    pub fn under(self, line: &str) -> Self {
        Self { text: format!("{line}\n\n{}", self.text), document: self.document.under(line), ..self }
    }

    pub fn above(mut self, line: &str) -> Self {
        self.append(&Self::plain(line.into()));
        self
    }

    pub fn joined<'m>(heading: &str, messages: impl Iterator<Item = &'m Self>) -> Self {
        let mut joined = Self::plain(heading.into());
        for message in messages {
            joined.append(message);
        }
        joined
    }

    fn append(&mut self, next: &Self) {
        self.text.extend(["\n\n", &next.text]);
        self.document.append(&next.document);
        self.untrusted |= next.untrusted;
    }
}

impl Work {
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Run(job) => job.place(),
            Self::Send(outgoing) => Some(&outgoing.place),
            Self::Join { .. } | Self::End(..) => None,
        }
    }

    /// Unlike `place`, this has each of a run's recipients.
    pub(crate) fn places(&self) -> Vec<Place> {
        match self {
            Self::Run(RunSpec::Agent(job)) => job.recipients().into_iter().map(|it| it.place).collect(),
            _ => self.place().into_iter().cloned().collect(),
        }
    }

    /// Returns those of `places` that get a page.
    pub(crate) fn paged_places(&self) -> Vec<Place> {
        match self {
            Self::Run(RunSpec::Agent(job)) => {
                let responders = job.recipients.iter().filter(|it| it.readers == Readers::Responder);
                responders.map(|it| it.place.clone()).collect()
            }
            Self::Send(outgoing) if outgoing.class == Class::Page => vec![outgoing.place.clone()],
            _ => Vec::new(),
        }
    }

    pub(crate) fn send_options(&self) -> Option<&SendOptions> {
        match self {
            Self::Run(RunSpec::Agent(job)) => Some(&job.manner),
            Self::Send(outgoing) => Some(&outgoing.message.manner),
            _ => None,
        }
    }

    /// Returns the work of sending a reply to a person.
    pub fn answer(place: &Place, message: Message) -> Self {
        Self::Send(Outgoing { place: place.clone(), class: Class::Answer, mirror: Mirror::Off, message })
    }
}
