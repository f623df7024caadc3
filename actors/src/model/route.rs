//! A route: who may post to it, and what becomes of an event.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::auth::{Auth, Scheme};
use super::event::{AgentJob, Class, Job, Message, Mirror, OnModelFailure, Outgoing, Work};
use super::filter::Filter;
use super::jinja::{Jinja, JinjaError};
use super::kit::Kit;
use super::names::ProfileName;
use super::place::Place;
use super::request::{Headers, Source};
use super::script::Script;
use super::template::{Filled, Reader, Scope, Template};
use super::text::one_line;

const EVENT_SOURCES: [&str; 4] = ["headers.X-GitHub-Event", "headers.X-Gitlab-Event", "event_type", "type"];
const ID_SOURCES: [&str; 5] = [
    "headers.X-GitHub-Delivery",
    "headers.svix-id",
    "headers.webhook-id",
    "headers.Idempotency-Key",
    "headers.X-Request-ID",
];
const MAX_EVENT_TYPE_CHARS: usize = 200;
const MAX_ID_BYTES: usize = 200;
const TEMPLATE_FAILED: &str = "⚠️ The route's template failed, so this is the event as it came in.";
/// Longer than any platform's chat or thread id.
const MAX_ADDRESS_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    pub description: String,
    pub profile: ProfileName,
    pub enabled: bool,
    pub preset: Option<&'static str>,
    pub auth: Auth,
    /// Asked before the scheme's own sources, and the usual ones.
    pub event_from: Option<Source>,
    pub id_from: Option<Source>,
    /// For senders that take 202 for a failure.
    pub always_answers_200: bool,
    pub max_body_bytes: usize,
    pub rate_limit: Option<usize>,
    /// Empty for all.
    pub events: Vec<String>,
    pub filter: Filter,
    pub script: Option<Script>,
    pub wording: Wording,
    pub mode: Mode,
    pub target: Target,
    pub mirror: Mirror,
    /// Strangers can write its payloads' text.
    pub untrusted: bool,
    pub kit: Kit,
    /// Its chat is told if no event comes for this long.
    pub expect_every: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Wording {
    Prompt(Template),
    Jinja(Jinja),
}

/// An event in words: the message, or the model's prompt.
pub struct Draft {
    pub message: Message,
    /// Set on an untrusted route: where the payload's text is in a prompt.
    pub untrusted: Option<Vec<Range<usize>>>,
    /// Set if the whole payload stands in for the route's template.
    pub failure: Option<JinjaError>,
}

#[derive(Clone, Debug)]
pub enum Mode {
    /// The rendered template is the message.
    Direct { payload_markup: bool, wait: Duration },
    /// The rendered template is a prompt, and the model's answer is the message.
    Agent { on_failure: OnModelFailure, deadline: Duration },
    /// The rendered template is added to one run of a cron job, which has targets of its own.
    Cron { job: String },
}

#[derive(Clone, Debug)]
pub struct Target {
    pub platform: String,
    pub chat: Option<Template>,
    pub thread: Option<Template>,
}

impl Mode {
    pub fn reader(&self) -> Reader {
        if matches!(self, Self::Direct { .. }) { Reader::Chat } else { Reader::Model }
    }
}

impl Target {
    pub fn reads_payload(&self) -> bool {
        self.chat.iter().chain(&self.thread).any(|template| template.constant().is_none())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error("deliver_extra names {{{0}}}, which is not in the payload")]
    Unresolved(String),
    #[error("deliver_extra gave {0:?}, which is not a chat or thread id")]
    NotAnId(String),
    #[error(
        "the route names no chat and {0} has no home channel: send /sethome in the chat, or set deliver_extra.chat_id"
    )]
    NoHome(String),
    #[error("{platform} is not set up for profile '{profile}'")]
    NoPlatform { platform: String, profile: ProfileName },
}

impl TargetError {
    /// Whether the event is at fault, as opposed to the gateway's settings.
    pub fn is_in_payload(&self) -> bool {
        matches!(self, Self::Unresolved(_) | Self::NotAnId(_))
    }
}

impl Route {
    pub fn event_sources<'a>(&'a self, scheme: Option<&'a Scheme>) -> impl Iterator<Item = &'a Source> {
        static USUAL: LazyLock<[Source; 4]> = LazyLock::new(|| EVENT_SOURCES.map(Source::new));
        self.event_from.iter().chain(scheme.into_iter().flat_map(|scheme| &scheme.event_from)).chain(&*USUAL)
    }

    pub fn id_sources<'a>(&'a self, scheme: Option<&'a Scheme>) -> impl Iterator<Item = &'a Source> {
        static USUAL: LazyLock<[Source; 5]> = LazyLock::new(|| ID_SOURCES.map(Source::new));
        self.id_from.iter().chain(scheme.into_iter().flat_map(|scheme| &scheme.id_from)).chain(&*USUAL)
    }

    pub fn event_type(&self, scheme: Option<&Scheme>, headers: &Headers, payload: &Value) -> String {
        let found = self.event_sources(scheme).find_map(|source| source.read(headers, payload));
        one_line(found.as_deref().unwrap_or("unknown"), MAX_EVENT_TYPE_CHARS)
    }

    pub fn delivery_id(&self, scheme: Option<&Scheme>, headers: &Headers, payload: &Value) -> Option<String> {
        let id = self.id_sources(scheme).find_map(|source| source.read(headers, payload))?;
        // Cutting a long id short would make different events look like duplicates.
        Some(if id.len() <= MAX_ID_BYTES { id } else { hex::encode(Sha256::digest(id)) })
    }

    /// Each placeholder of the route that names nothing in this event, once.
    pub fn unresolved(&self, scope: Scope) -> Vec<String> {
        let of = |it: &Template| {
            it.fill(scope, Reader::Address).unresolved.into_iter().map(String::from).collect::<Vec<_>>()
        };
        let mut all = match &self.wording {
            Wording::Prompt(prompt) => of(prompt),
            Wording::Jinja(template) => template.unresolved(scope),
        };
        all.extend(self.target.chat.iter().chain(&self.target.thread).flat_map(of));
        let mut seen = std::collections::HashSet::new();
        all.retain(|name| seen.insert(name.clone()));
        all
    }

    pub fn takes(&self, event_type: &str) -> bool {
        self.events.is_empty() || self.events.iter().any(|listed| listed == event_type || listed == "*")
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.mode, Mode::Direct { .. })
    }

    pub fn cron_job(&self) -> Option<&str> {
        if let Mode::Cron { job } = &self.mode { Some(job) } else { None }
    }

    /// For people.
    pub fn destination(&self) -> String {
        self.cron_job().map_or_else(|| self.target.platform.clone(), |job| format!("cron job '{job}'"))
    }

    /// `None` if it depends on the payload.
    pub fn fixed_place(&self, home: Option<&str>) -> Option<Place> {
        let scope = Scope { route: &self.name, event_type: "", payload: &Value::Null };
        self.place(scope, home).ok().filter(|_| !self.target.reads_payload())
    }

    /// A placeholder that does not resolve is an error, so that an event for one chat never lands in `home`.
    pub fn place(&self, scope: Scope, home: Option<&str>) -> Result<Place, TargetError> {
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
        let Target { platform, chat, thread } = &self.target;
        let (chat, thread) = (address(chat)?, address(thread)?);
        let chat = chat.as_deref().or(home).ok_or_else(|| TargetError::NoHome(platform.clone()))?;
        Ok(Place::new(&self.profile, platform, chat, thread.as_deref()))
    }

    /// `None` if the route's `template` has nothing to say of this event.
    pub fn draft(&self, scope: Scope) -> Option<Draft> {
        static WHOLE: LazyLock<Template> = LazyLock::new(|| Template::compile(Template::DEFAULT));
        let reader = self.mode.reader();
        let whole = || self.worded(&WHOLE.fill(scope, reader));
        match &self.wording {
            // No chat takes a blank message.
            Wording::Prompt(prompt) => self.worded(&prompt.fill(scope, reader)).or_else(whole),
            Wording::Jinja(template) => match template.fill(scope) {
                Ok(filled) => self.worded(&filled),
                Err(error) => whole().map(|draft| Draft {
                    message: if self.is_direct() {
                        draft.message.under(TEMPLATE_FAILED)
                    } else {
                        draft.message
                    },
                    failure: Some(error),
                    ..draft
                }),
            },
        }
    }

    fn worded(&self, filled: &Filled) -> Option<Draft> {
        let (text, values) = Some(filled.text_and_values()).filter(|(text, _)| !text.trim().is_empty())?;
        let message = match self.mode {
            Mode::Agent { .. } | Mode::Cron { .. } => Message::plain(text),
            Mode::Direct { payload_markup: true, .. } => Message::markdown(text),
            Mode::Direct { .. } => match filled.document() {
                document if document.is_blank() => Message::markdown(text),
                document => Message::new(text, document),
            },
        };
        Some(Draft { message, untrusted: self.untrusted.then_some(values), failure: None })
    }

    /// For a route that has a target of its own.
    pub fn work(&self, draft: Draft, place: Place) -> Work {
        let Mode::Agent { on_failure, deadline } = self.mode else { return self.alert(place, draft.message) };
        Work::Run(Job::Agent(AgentJob {
            route: self.name.clone(),
            prompt: draft.message.text,
            place,
            mirror: self.mirror,
            on_failure,
            deadline,
            paced: self.rate_limit.is_none(),
            untrusted: draft.untrusted,
            kit: self.kit.clone(),
        }))
    }

    pub fn alert(&self, place: Place, message: Message) -> Work {
        let message = Message { untrusted: self.untrusted || message.untrusted, ..message };
        Work::Send(Outgoing { place, class: Class::Alert, mirror: self.mirror, message })
    }
}
