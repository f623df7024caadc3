//! A route: who may post to it, and what becomes of an event.

pub mod auth;
pub(crate) mod fan_out;
pub mod filter;
pub mod format;
pub mod image;
pub(crate) mod investigating;
pub mod jinja;
mod outline;
pub mod pattern;
mod read_fields;
pub mod routing;
pub mod script;
pub mod shrink;
pub mod target;
pub mod template;
mod unsafe_links;
mod wording;

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;

use self::auth::{Auth, Scheme};
use self::filter::Filter;
use self::format::BodyFormat;
use self::image::ImageSettings;
use self::jinja::{Jinja, JinjaError};
use self::routing::{DeliveryRule, Destination};
use self::script::Script;
use self::target::{Homes, Recipient, Target};
use self::template::{Reader, Scope, Template};
use super::agent::investigation::InvestigateSettings;
use super::agent::options::RunOptions;
use super::alert::settings::Alerting;
use super::event::group::Coalesce;
use super::event::request::{FieldSource, Headers};
use super::event::{Message, Mirror};
use super::hash::{SHA256_BYTES, sha256_hex};
use super::names::ProfileName;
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

#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    pub description: String,
    pub profile: ProfileName,
    pub enabled: bool,
    pub preset: Option<&'static str>,
    /// The preset's sample payloads by event type, with the main one first.
    pub samples: Vec<(String, Value)>,
    pub format: Option<BodyFormat>,
    pub auth: Auth,
    /// The topics whose messages Amazon SNS may post here, signed with its certificate.
    pub sns_topics: Vec<String>,
    /// The HTTP methods that carry events, besides POST.
    pub methods: Vec<&'static str>,
    /// Where to find an event's type and its id. These are tried before the scheme's own sources and the usual
    /// ones.
    pub event_from: Option<FieldSource>,
    pub id_from: Option<FieldSource>,
    /// This is for senders that take 202 for a failure.
    pub always_answers_200: bool,
    pub max_body_bytes: usize,
    pub rate_limit: Option<usize>,
    /// The event types that the route takes. If this is empty, it takes all.
    pub events: Vec<String>,
    pub filter: Filter,
    pub script: Option<Script>,
    pub wording: Wording,
    pub image: Option<ImageSettings>,
    pub mode: Mode,
    /// Every chat that a rule names. It is empty if the rules name only people.
    pub targets: Vec<Target>,
    /// There is always at least one rule.
    pub rules: Vec<DeliveryRule>,
    pub alerting: Alerting,
    /// The fallback target, and how long another target may be down before the fallback is used.
    pub fallback: Option<(Target, Duration)>,
    pub coalesce: Option<Coalesce>,
    pub threads: Option<Threads>,
    pub allows_mentions: bool,
    pub digests_backlog: bool,
    /// Whether strangers can write text in the route's payloads.
    pub untrusted: bool,
    pub kit: RunOptions,
    pub investigate: InvestigateSettings,
    /// Runs for which this comes out the same share a history.
    pub session_key: Option<Template>,
    /// The route's chat is told if no event comes for this long.
    pub expect_every: Option<Duration>,
}

/// A route's `thread_key` settings.
#[derive(Clone, Debug)]
pub struct Threads {
    /// The first of these templates that the event fills in gives the key.
    pub keys: Vec<Template>,
    pub edits: bool,
    /// The event types that end a thread.
    pub ends_on: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Wording {
    Prompt(Template),
    Jinja(Jinja),
}

/// An event in words: the message, or the model's prompt.
#[derive(Clone)]
pub struct Draft {
    pub message: Message,
    /// On an untrusted route, the byte ranges of the prompt that come from the payload.
    pub untrusted: Option<Vec<Range<usize>>>,
    /// The error of the route's template, if it failed and the whole payload is shown instead.
    pub failure: Option<JinjaError>,
    /// What `http` and `log` get in place of `message`, if that was worded for people.
    pub for_programs: Option<Box<Message>>,
}

pub enum Content {
    /// A draft, and the number of events that it covers.
    Draft(Draft, usize),
    /// A message that needs no model.
    Finished(Message),
}

#[derive(Clone, Debug)]
pub enum Mode {
    /// The rendered template is the message.
    Direct { payload_markup: bool, wait: Duration },
    /// The rendered template is a prompt, and the model's answer is the message.
    Agent { deadline: Duration },
    /// The rendered template is added to one run of a cron job, which has targets of its own.
    Cron { job: String },
}

impl Mode {
    pub fn reader(&self) -> Reader {
        if matches!(self, Self::Direct { .. }) { Reader::Chat } else { Reader::Model }
    }
}

impl Route {
    pub fn event_sources<'a>(&'a self, scheme: Option<&'a Scheme>) -> impl Iterator<Item = &'a FieldSource> {
        static USUAL: LazyLock<[FieldSource; 4]> = LazyLock::new(|| EVENT_SOURCES.map(FieldSource::new));
        self.event_from.iter().chain(scheme.into_iter().flat_map(|scheme| &scheme.event_from)).chain(&*USUAL)
    }

    pub fn id_sources<'a>(&'a self, scheme: Option<&'a Scheme>) -> impl Iterator<Item = &'a FieldSource> {
        static USUAL: LazyLock<[FieldSource; 5]> = LazyLock::new(|| ID_SOURCES.map(FieldSource::new));
        self.id_from.iter().chain(scheme.into_iter().flat_map(|scheme| &scheme.id_from)).chain(&*USUAL)
    }

    pub fn event_type(&self, scheme: Option<&Scheme>, headers: &Headers, payload: &Value) -> String {
        let found = self.event_sources(scheme).find_map(|source| source.read(headers, payload));
        one_line(found.as_deref().unwrap_or("unknown"), MAX_EVENT_TYPE_CHARS)
    }

    pub fn delivery_id(&self, scheme: Option<&Scheme>, headers: &Headers, payload: &Value) -> Option<String> {
        self.id_sources(scheme).find_map(|source| source.read(headers, payload)).map(bounded)
    }

    /// Returns the targets, and then the fallback.
    pub(crate) fn all_targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().chain(self.fallback.as_ref().map(|(target, _)| target))
    }

    /// Returns each of the route's placeholders that names nothing in this event. None is listed twice.
    pub fn unresolved(&self, scope: Scope) -> Vec<String> {
        let unresolved_in = |template: &Template| {
            template.fill(scope, Reader::Address).unresolved.into_iter().map(String::from).collect::<Vec<_>>()
        };
        let mut all = match &self.wording {
            Wording::Prompt(prompt) => unresolved_in(prompt),
            Wording::Jinja(template) => template.unresolved(scope),
        };
        all.extend(self.all_targets().flat_map(Target::templates).flat_map(unresolved_in));
        let keys = self.coalesce.iter().map(|coalesce| &coalesce.key).chain(&self.session_key);
        all.extend(keys.chain(&self.investigate.prompt).flat_map(unresolved_in));
        // It is no mistake if an event lacks a preset's key, or one of several keys.
        if let Some(threads) = &self.threads
            && self.preset.is_none()
            && let [key] = &threads.keys[..]
        {
            all.extend(unresolved_in(key));
        }
        let mut seen = std::collections::HashSet::new();
        all.retain(|name| seen.insert(name.clone()));
        all
    }

    pub fn takes(&self, event_type: &str) -> bool {
        self.events.is_empty() || self.events.iter().any(|listed| listed == event_type || listed == "*")
    }

    /// Whether a body may be plain text.
    pub fn takes_text(&self) -> bool {
        !self.auth.pinned.is_empty()
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.mode, Mode::Direct { .. })
    }

    pub(crate) fn is_jinja(&self) -> bool {
        matches!(self.wording, Wording::Jinja(_))
    }

    pub fn cron_job(&self) -> Option<&str> {
        if let Mode::Cron { job } = &self.mode { Some(job) } else { None }
    }

    /// Describes where the route delivers, for people to read.
    pub fn destination(&self) -> String {
        match (self.cron_job(), &self.targets[..]) {
            (Some(job), _) => format!("cron job '{job}'"),
            (None, [only]) if !self.is_routed() => only.platform.clone(),
            (None, _) => self.destinations().map(Destination::label).collect::<Vec<_>>().join(", "),
        }
    }

    /// Returns the mirror setting of the first target that mirrors.
    pub fn mirror(&self) -> Mirror {
        let mut mirrors = self.destinations().map(|destination| match destination {
            Destination::Chat(Target { mirror, .. }) | Destination::Responder { mirror, .. } => *mirror,
        });
        mirrors.find(|mirror| *mirror != Mirror::Off).unwrap_or(Mirror::Off)
    }

    /// Returns the recipients that do not depend on the payload.
    pub fn fixed_recipients(&self, homes: Homes) -> Vec<Recipient> {
        let scope = Scope { route: &self.name, event_type: "", payload: &Value::Null };
        let fixed = self.targets.iter().filter(|target| !target.reads_payload());
        fixed.filter_map(|target| target.resolve(&self.profile, scope, homes).ok()).collect()
    }
}

/// Fills in a key. Returns `None` if the key is blank, or names something that the event lacks.
pub(crate) fn key_in(template: &Template, scope: Scope) -> Option<String> {
    let filled = template.fill(scope, Reader::Address);
    if !filled.unresolved.is_empty() {
        return None;
    }
    let key = filled.text();
    if key.trim().is_empty() { None } else { Some(bounded(key)) }
}

/// Replaces a long id with its hash. Cutting it short would make different ids look the same.
pub fn bounded(id: String) -> String {
    if id.len() <= MAX_ID_BYTES { id } else { sha256_hex(SHA256_BYTES, [id]) }
}
