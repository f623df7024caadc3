//! A route: who may post to it, and what becomes of an event.

use std::sync::LazyLock;
use std::time::Duration;

use super::event::{AgentJob, Class, Job, Message, Mirror, OnModelFailure, Outgoing, Work};
use super::names::ProfileName;
use super::place::Place;
use super::secret::Secret;
use super::template::{Filled, Scope, Template};

/// Longer than any platform's chat or thread id.
const MAX_ADDRESS_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    pub description: String,
    pub profile: ProfileName,
    pub enabled: bool,
    pub auth: Auth,
    pub max_body_bytes: usize,
    pub rate_limit: Option<usize>,
    /// Empty for all.
    pub events: Vec<String>,
    pub prompt: Template,
    pub mode: Mode,
    pub target: Target,
    pub mirror: Mirror,
}

#[derive(Clone, Debug)]
pub enum Auth {
    /// `INSECURE_NO_AUTH`, on a listener that only this machine can reach.
    Open,
    Signed(Secret),
}

impl Auth {
    pub fn secrets(&self) -> &[Secret] {
        match self {
            Self::Open => &[],
            Self::Signed(secret) => std::slice::from_ref(secret),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Mode {
    /// The rendered template is the message.
    Direct { payload_markup: bool, wait: Duration },
    /// The rendered template is a prompt, and the model's answer is the message.
    Agent { on_failure: OnModelFailure, deadline: Duration },
}

#[derive(Clone, Debug)]
pub struct Target {
    pub platform: String,
    pub chat: Option<Template>,
    pub thread: Option<Template>,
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
    pub fn takes(&self, event_type: &str) -> bool {
        self.events.is_empty() || self.events.iter().any(|listed| listed == event_type)
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.mode, Mode::Direct { .. })
    }

    /// A placeholder that does not resolve is an error, so that an event for one chat never lands in `home`.
    pub fn place(&self, scope: Scope, home: Option<&str>) -> Result<Place, TargetError> {
        let address = |template: &Option<Template>| {
            let Some(filled) = template.as_ref().map(|template| template.for_address(scope)) else {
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
                other => Err(TargetError::NotAnId(super::text::one_line(other, 40))),
            }
        };
        let Target { platform, chat, thread } = &self.target;
        let (chat, thread) = (address(chat)?, address(thread)?);
        let chat = chat.as_deref().or(home).ok_or_else(|| TargetError::NoHome(platform.clone()))?;
        Ok(Place::new(&self.profile, platform, chat, thread.as_deref()))
    }

    pub fn work(&self, scope: Scope, place: Place) -> Work {
        match self.mode {
            Mode::Direct { payload_markup, .. } => {
                let (filled, text) = self.render(|template| template.for_chat(scope));
                let document = filled.document();
                let is_markdown = payload_markup || document.is_blank();
                self.alert(
                    place,
                    if is_markdown { Message::markdown(text) } else { Message { text, document } },
                )
            }
            Mode::Agent { on_failure, deadline } => Work::Run(Job::Agent(AgentJob {
                route: self.name.clone(),
                prompt: self.render(|template| template.for_model(scope)).1,
                place,
                mirror: self.mirror,
                on_failure,
                deadline,
                paced: self.rate_limit.is_none(),
            })),
        }
    }

    pub fn alert(&self, place: Place, message: Message) -> Work {
        Work::Send(Outgoing { place, class: Class::Alert, mirror: self.mirror, message })
    }

    /// No chat takes a blank message, so a prompt that comes out blank gives way to the whole payload.
    fn render<'a>(&'a self, fill: impl Fn(&'a Template) -> Filled<'a>) -> (Filled<'a>, String) {
        static DEFAULT: LazyLock<Template> = LazyLock::new(|| Template::compile(Template::DEFAULT));
        let with_text = |filled: Filled<'a>| {
            let text = filled.text();
            (filled, text)
        };
        Some(with_text(fill(&self.prompt)))
            .filter(|(_, text)| !text.trim().is_empty())
            .unwrap_or_else(|| with_text(fill(&DEFAULT)))
    }
}
