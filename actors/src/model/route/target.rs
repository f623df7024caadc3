//! Where a route delivers, and the options with which its messages are sent.

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::template::{Reader, Scope, Template};
use crate::model::agent::memory::Topic;
use crate::model::alert::{AlertId, AlertTag};
use crate::model::event::{Class, Message, Mirror, OnModelFailure, Outgoing, State, Work};
use crate::model::message::place::Place;
use crate::model::names::{EventId, ProfileName};
use crate::model::oncall::Resolved;
use crate::model::picture::{PictureReply, PlannedPicture};
use crate::model::session::command::sethome_on;
use crate::model::text::one_line;

/// This is longer than any platform's chat or thread id.
const MAX_ADDRESS_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Target {
    pub platform: String,
    /// `None` means the home channel.
    pub chat: Option<Template>,
    pub thread: Option<Template>,
    pub mirror: Mirror,
    pub on_failure: OnModelFailure,
    pub readers: Readers,
}

/// Who reads what a target gets. Only people get an alert's buttons and lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readers {
    /// A program, or the public.
    #[default]
    Program,
    People,
    /// One of `people`, whom the message is to wake.
    Responder,
}

/// Looks up a profile's home channel on a platform. It fails if the profile does not have the platform.
pub type Homes<'a> = &'a dyn Fn(&str) -> Result<Option<String>, TargetError>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error("the target names {{{0}}}, which is not in the payload")]
    Unresolved(String),
    #[error("the target came out as {0:?}, which is not a chat or thread id")]
    NotAnId(String),
    #[error(
        "the route names no chat and {0} has no home channel: send {sethome} in the chat if people can write there, or name one in deliver or deliver_extra.chat_id",
        sethome = sethome_on(.0)
    )]
    NoHome(String),
    #[error("{platform} is not set up for profile '{profile}'")]
    NoPlatform { platform: String, profile: ProfileName },
    #[error("{0} reaches nobody: see people and schedules in config.yaml")]
    Nobody(String),
}

/// A target as one event has resolved it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipient {
    /// The target as it is written.
    pub label: String,
    pub place: Place,
    pub mirror: Mirror,
    pub on_failure: OnModelFailure,
    /// For a fallback that is in use, this says which target failed, and how.
    #[serde(default)]
    pub because: Option<String>,
    #[serde(default)]
    pub readers: Readers,
}

/// How a message is sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SendOptions {
    /// The label of the message's target, if its route has several.
    pub target: Option<String>,
    pub may_ping: bool,
    /// Whether the message must never be packed into a digest.
    pub stays_single: bool,
    pub thread: Option<Threading>,
    pub fallback: Option<(Recipient, Duration)>,
    /// The keys of the threads that earlier events of the message's group have ended. The message is sent in
    /// none of those threads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ended_threads: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alert: Option<AlertTag>,
    /// Lines that are still to be added to the message, if people read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub footer: Option<String>,
    /// The message is a page. An ack or a resolve of its alert withdraws it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_urgent: bool,
    /// The message tells of a recovery, and no alert was open for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stray_recovery: bool,
    /// The message is an update that is never dropped in favour of newer ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub must_arrive: bool,
    /// The pictures that follow the message once it is delivered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pictures: Vec<PlannedPicture>,
    /// It is set if the message is itself a picture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub picture: Option<PictureReply>,
    /// For a follow-up, the event whose message it replies to. It is not sent in a chat that lacks that message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<EventId>,
    /// For a line that says that an alert was not investigated, what to call that alert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<String>,
    /// For an answer, the alert that its question was asked under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Topic>,
}

/// Messages of one route with the same key go under the first of them, or take its place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threading {
    pub key: String,
    pub edits: bool,
    /// The next message with this key starts afresh.
    pub is_last: bool,
    /// The key is an alert's id, and not from the route's `thread_key`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_alert: bool,
}

/// An event's own work, and the work of one copy for each further target. Each copy is listed with its target's
/// label.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fanout {
    pub own: Work,
    pub copies: Vec<(String, Work)>,
}

impl TargetError {
    /// Whether the event is at fault, as opposed to the gateway's settings.
    pub fn is_in_payload(&self) -> bool {
        matches!(self, Self::Unresolved(_) | Self::NotAnId(_))
    }

    /// Explains why a fallback gets what was meant for the target with this label.
    pub(crate) fn as_cause(&self, label: &str) -> String {
        if self.is_in_payload() {
            self.to_string()
        } else {
            format!("{label} is not set up, or has no home channel")
        }
    }
}

impl Target {
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.chat.iter().chain(&self.thread)
    }

    pub fn reads_payload(&self) -> bool {
        self.templates().any(|template| template.constant().is_none())
    }

    /// Returns the target as `platform[:chat[:thread]]`.
    pub fn label(&self) -> String {
        let [chat, thread] =
            [&self.chat, &self.thread].map(|it| it.as_ref().map(Template::source).unwrap_or_default());
        format!("{}:{chat}:{thread}", self.platform).trim_end_matches(':').into()
    }

    /// A placeholder that does not resolve is an error, so that an event for one chat never lands in the home
    /// channel.
    pub fn resolve(
        &self,
        profile: &ProfileName,
        scope: Scope,
        homes: Homes,
    ) -> Result<Recipient, TargetError> {
        let address = |template: &Option<Template>| {
            let Some(filled) = template.as_ref().map(|template| template.fill(scope, Reader::Address)) else {
                return Ok(None);
            };
            if let Some(path) = filled.unresolved.first() {
                return Err(TargetError::Unresolved((*path).into()));
            }
            match filled.text().trim() {
                "" => Ok(None),
                id if id.len() <= MAX_ADDRESS_BYTES && !id.contains(|c: char| c.is_control() || c == '{') => {
                    Ok(Some(id.to_owned()))
                }
                other => Err(TargetError::NotAnId(one_line(other, 40))),
            }
        };
        let home = homes(&self.platform)?;
        let chat = address(&self.chat)?;
        let thread = address(&self.thread)?;
        let chat = chat.or(home).ok_or_else(|| TargetError::NoHome(self.platform.clone()))?;
        let place = Place::new(profile, &self.platform, &chat, thread.as_deref());
        Ok(Recipient {
            label: self.label(),
            place,
            mirror: self.mirror,
            on_failure: self.on_failure,
            because: None,
            readers: self.readers,
        })
    }

    pub(crate) fn resolved(&self, profile: &ProfileName, scope: Scope, homes: Homes) -> Resolved {
        self.resolve(profile, scope, homes).map_err(|error| (self.label(), error))
    }
}

impl Recipient {
    pub(crate) fn of_notices(place: Place) -> Self {
        let label = place.to_string();
        let on_failure = OnModelFailure::Deliver;
        Self { label, place, mirror: Mirror::Off, on_failure, because: None, readers: Readers::People }
    }

    pub fn standing_in(&self, because: String) -> Self {
        Self { because: Some(because), ..self.clone() }
    }

    pub fn alert(&self, mut message: Message) -> Work {
        if let Some(because) = &self.because {
            message = message.under(&format!("⚠️ Sent here because {because}."));
            message.manner.fallback = None;
        }
        let footer = message.manner.footer.take();
        if self.readers == Readers::Program {
            message.manner.drop_alert();
        } else if let Some(footer) = footer {
            message = message.above(&footer);
        }
        // A responder's resolves are pages too, so that they stay in order with the alerts that they end.
        let class = if self.readers == Readers::Responder { Class::Page } else { Class::Alert };
        let is_resolution = message.manner.alert.as_ref().is_some_and(|tag| tag.is_resolution);
        message.manner.is_urgent |= class == Class::Page && !is_resolution;
        Work::Send(Outgoing { place: self.place.clone(), class, mirror: self.mirror, message })
    }

    /// Returns the work of sending `message` as a reply to what this recipient got of `event`.
    pub fn follow_up(&self, event: EventId, mut message: Message) -> Work {
        message.manner.follows = Some(event);
        message.manner.stays_single = true;
        let class = Class::FollowUp;
        Work::Send(Outgoing { place: self.place.clone(), class, mirror: self.mirror, message })
    }
}

/// A place that is named twice gets one message, so only its first recipient is kept.
pub(crate) fn one_per_place(recipients: impl IntoIterator<Item = Recipient>) -> Vec<Recipient> {
    let mut places = HashSet::new();
    recipients.into_iter().filter(|recipient| places.insert(recipient.place.clone())).collect()
}

/// If one of a place's recipients is a responder, all become so. Its message is then a page, whichever of them is kept.
pub(crate) fn share_pages<E>(recipients: &mut [Result<Recipient, E>]) {
    let responders = recipients.iter().flatten().filter(|it| it.readers == Readers::Responder);
    let paged: HashSet<_> = responders.map(|responder| responder.place.clone()).collect();
    for recipient in recipients.iter_mut().flatten().filter(|it| paged.contains(&it.place)) {
        recipient.readers = Readers::Responder;
        recipient.on_failure = OnModelFailure::Deliver;
    }
}

impl SendOptions {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the alert whose ack or resolve withdraws the message.
    pub fn page_of(&self) -> Option<AlertId> {
        match self.alert.as_ref()?.ids[..] {
            [only] if self.is_urgent => Some(only),
            _ => None,
        }
    }

    pub(crate) fn is_follow_up(&self) -> bool {
        self.follows.is_some() || self.passed_over.is_some()
    }

    /// Whether the message tells of an alert by itself, and is no update or follow-up of one that does.
    pub(crate) fn posts_an_alert(&self) -> bool {
        self.alert.as_ref().is_some_and(|tag| tag.update.is_none()) && self.follows.is_none()
    }

    /// A program gets an alert's events as it would get any others.
    fn drop_alert(&mut self) {
        if self.alert.take().is_some() && self.thread.as_ref().is_some_and(|thread| thread.is_of_alert) {
            self.thread = None;
        }
    }
}

impl From<Work> for Fanout {
    fn from(own: Work) -> Self {
        Self { own, copies: Vec::new() }
    }
}

impl Fanout {
    /// The first recipient gets the event itself.
    pub fn to(recipients: &[Recipient], work: impl Fn(&Recipient) -> Work) -> Self {
        let labelled = |recipient: &Recipient| {
            let mut work = work(recipient);
            if recipients.len() > 1
                && let Work::Send(outgoing) = &mut work
            {
                outgoing.message.manner.target = Some(recipient.label.clone());
            }
            (recipient.label.clone(), work)
        };
        let mut all = recipients.iter().map(labelled);
        let own =
            all.next().map_or_else(|| Work::End(State::Dead, "it has no target".into()), |(_, work)| work);
        Self { own, copies: all.collect() }
    }

    /// `works` has each target's label. The copies' labels start with `what`, since the event that they follow has a
    /// copy for each of those targets already.
    pub(crate) fn of_follow_ups(what: &str, mut works: impl Iterator<Item = (String, Work)>) -> Self {
        let own =
            works.next().map_or_else(|| Work::End(State::Silent, "it has no chat".into()), |(_, work)| work);
        Self { own, copies: works.map(|(label, work)| (format!("{what} for {label}"), work)).collect() }
    }

    pub(crate) fn all_works(&self) -> impl Iterator<Item = &Work> {
        std::iter::once(&self.own).chain(self.copies.iter().map(|(_, work)| work))
    }

    pub(crate) fn message_for(&self, place: &Place) -> Option<&Message> {
        self.all_works().find_map(|work| match work {
            Work::Send(outgoing) if outgoing.place == *place => Some(&outgoing.message),
            _ => None,
        })
    }

    pub fn works(&mut self) -> impl Iterator<Item = &mut Work> {
        std::iter::once(&mut self.own).chain(self.copies.iter_mut().map(|(_, work)| work))
    }
}

/// In a copy's delivery id, this stands between the original's id and the target's label. It is only for people
/// to read.
pub const COPY_MARK: &str = " → ";
