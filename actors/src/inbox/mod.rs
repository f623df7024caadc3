//! `ChatInbox` applies the access rules and slash commands, and turns what people write into work.
//!
//! Each adapter hands over one message at a time, and confirms it to its platform only after the reply. So
//! a crash costs nothing: the platform hands the message over again, and the ledger knows its id.

mod door;

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Context, Handler, Message as ActorMessage, ResponseFuture, Supervised};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::timeout;

use crate::model::access::Incoming;
use crate::model::command::{Command, MENU};
use crate::model::event::{Job, Kind, Message, NewEvent, Origin, Question, Queue, State, Work};
use crate::model::fence::Mark;
use crate::model::moment::today;
use crate::model::names::{EventId, unguessable};
use crate::model::place::Chat;
use crate::model::session::{Change, Entry, Session};
use crate::model::text::{abridge, head, one_line};
use crate::model::usage;
use crate::pipeline::Pipeline;
use crate::ports::{Acceptance, StoreError, StoreResult};
use crate::profile::{Channel, Profile};
use crate::runner::Abandon;
use crate::runtime::metered;
use crate::session_store::Summarize;

/// A delivery of up to two parts is quoted whole, and a longer one by the part that was replied to.
const QUOTE_BYTES: usize = 8_000;
const FOREIGN_QUOTE_CHARS: usize = 500;
const SPEAKER_CHARS: usize = 64;
/// Before today.
const USAGE_SHOWN: Duration = Duration::from_secs(6 * 86_400);
const STATUS_PATIENCE: Duration = Duration::from_secs(3);

pub struct ChatInbox {
    pipeline: Arc<Pipeline>,
}

impl ChatInbox {
    pub(crate) fn new(pipeline: &Arc<Pipeline>) -> Self {
        Self { pipeline: pipeline.clone() }
    }
}

impl Actor for ChatInbox {
    type Context = Context<Self>;
}

impl Supervised for ChatInbox {}

metered!(ChatInbox);

/// Answered with the event that will be answered, if any. After an error, hand the message over again.
#[derive(ActorMessage)]
#[rtype(result = "StoreResult<Option<EventId>>")]
pub struct Receive(pub Incoming);

impl Handler<Receive> for ChatInbox {
    type Result = ResponseFuture<StoreResult<Option<EventId>>>;

    fn handle(&mut self, Receive(mut message): Receive, _: &mut Context<Self>) -> Self::Result {
        let pipeline = self.pipeline.clone();
        Box::pin(async move {
            let chat = message.place.chat.clone();
            let (Some(profile), Some(channel)) = (pipeline.profile(&chat.profile), pipeline.channel(&chat))
            else {
                return Ok(None);
            };
            if !door::admits(&pipeline, profile, channel, &message).await? {
                return Ok(None);
            }
            message.text = message.text.map(|text| pipeline.scrubber().text(&text).into());
            Visit { session: session_of(profile, &message), pipeline: &pipeline, profile, channel, message }
                .store()
                .await
        })
    }
}

/// The platform gave a chat another id.
#[derive(ActorMessage)]
#[rtype(result = "StoreResult<()>")]
pub struct ChatMoved {
    pub chat: Chat,
    pub to: String,
}

impl Handler<ChatMoved> for ChatInbox {
    type Result = ResponseFuture<StoreResult<()>>;

    fn handle(&mut self, ChatMoved { chat, to }: ChatMoved, _: &mut Context<Self>) -> Self::Result {
        let pipeline = self.pipeline.clone();
        Box::pin(self.pipeline.ledger.call(move |ledger| pipeline.follow_move(ledger, &chat, &to)))
    }
}

fn origin(message: &Incoming) -> Origin {
    let chat = &message.place.chat;
    Origin {
        kind: Kind::Chat,
        profile: chat.profile.clone(),
        route: chat.platform.clone(),
        delivery_id: message.id.clone(),
    }
}

fn session_of(profile: &Profile, message: &Incoming) -> Session {
    let sharing = profile.sharing;
    let is_own = message.in_group
        && sharing.per_user_in_groups
        && (message.place.thread.is_none() || sharing.per_user_in_threads);
    Session { place: message.place.clone(), member: is_own.then(|| message.sender_id.clone()) }
}

/// One admitted message on its way into the ledger.
struct Visit<'a> {
    pipeline: &'a Pipeline,
    profile: &'a Profile,
    channel: &'a Channel,
    session: Session,
    message: Incoming,
}

impl Visit<'_> {
    async fn store(self) -> StoreResult<Option<EventId>> {
        let (message, chat) = (&self.message, &self.message.place.chat);
        let command = message.text.as_deref().and_then(Command::parse);
        let work = match (&message.text, command) {
            (_, Some(command)) => self.obey(command).await?,
            (Some(text), None) => Work::Run(Job::Question(self.question(text).await?)),
            (None, None) => self.say("I can only read text. Please write that in words.".into()),
        };
        let expects_answer = !matches!(work, Work::End(..));
        let event = NewEvent {
            origin: origin(message),
            event_type: if command.is_some() { "command" } else { "message" }.into(),
            payload: json!({"from": message.sender_id, "text": message.text}).to_string(),
            work,
            rate_limit: None,
        };
        let opened = Entry::new(self.session.clone(), Change::Opened, self.pipeline.now());
        let accepted = self.pipeline.ledger.call(move |ledger| match ledger.accept(&event)? {
            Acceptance::Accepted(ticket) => ledger.owe(&opened, None).map(|()| Some(ticket)),
            _ => Ok(None),
        });
        let Some(ticket) = accepted.await? else { return Ok(None) };
        let event = ticket.event;
        tracing::info!(%event, "Message from {} in {}", message.sender_id, message.place);
        self.pipeline.wake(ticket);
        self.pipeline.offer_owed(&chat.profile);
        Ok(expects_answer.then_some(event))
    }

    async fn question(&self, text: &str) -> StoreResult<Question> {
        let is_shared = self.message.in_group && self.session.member.is_none();
        let (quote, untrusted) = self.quote().await?.unzip();
        Ok(Question {
            session: self.session.clone(),
            speaker: is_shared.then(|| one_line(&self.message.sender_name, SPEAKER_CHARS)),
            text: text.into(),
            quote,
            untrusted: untrusted.unwrap_or(false),
        })
    }

    /// With whether strangers may have written it, as they may a message that is not in the ledger.
    async fn quote(&self) -> StoreResult<Option<(String, bool)>> {
        let Some(replied) = &self.message.reply_to else { return Ok(None) };
        let (chat, id) = (self.message.place.chat.clone(), replied.message_id.clone());
        let Some((whole, part)) =
            self.pipeline.ledger.call(move |ledger| ledger.delivered(&chat, &id)).await?
        else {
            let text = replied.text.as_ref().map(|text| self.pipeline.scrubber().text(text).into_owned());
            return Ok(text.map(|text| (head(&text, FOREIGN_QUOTE_CHARS).into(), true)));
        };
        let text =
            if whole.text.len() <= QUOTE_BYTES { whole.text } else { abridge(&part, QUOTE_BYTES).into() };
        Ok(Some((
            if whole.untrusted { Mark::of(unguessable()).around(&text) } else { text },
            whole.untrusted,
        )))
    }

    fn say(&self, text: String) -> Work {
        Work::answer(&self.message.place, Message::plain(text))
    }

    async fn obey(&self, command: Command) -> StoreResult<Work> {
        Ok(self.say(match command {
            Command::New => return Ok(Work::Run(Job::Reset(self.session.clone()))),
            Command::Approve | Command::Deny => {
                let (session, approves) = (self.session.clone(), command == Command::Approve);
                return Ok(Work::Run(Job::Decision { session, approves }));
            }
            Command::Usage => self.usage().await?,
            Command::Start => return Ok(Work::End(State::Silent, "/start gets no reply".into())),
            Command::Help => MENU.map(|(name, what)| format!("/{name} - {what}")).join("\n"),
            Command::Unknown => "I do not know that command. /help lists the ones I do.".into(),
            Command::Status => self.status().await,
            Command::SetHome if !self.may_move_home().await => {
                "You may not move the home channel. Ask whoever runs this bot.".into()
            }
            Command::SetHome => self.set_home().await,
            Command::Stop if self.stop().await? => "Stopped.".into(),
            Command::Stop => "There is nothing to stop.".into(),
        }))
    }

    async fn stop(&self) -> StoreResult<bool> {
        let session = self.session.clone();
        let stoppable = self.pipeline.ledger.call(move |ledger| {
            let waiting = ledger.take_waiting(&session, Timestamp::MAX)?;
            Ok((ledger.oldest_run(&Queue::Session(session.clone()))?, waiting.is_some()))
        });
        let event = match stoppable.await? {
            (Some(event), _) => event,
            (None, was_waiting) => return Ok(was_waiting),
        };
        let stopped = self.pipeline.runner.send(Abandon { event, reason: "stopped with /stop" }).await;
        stopped.map_err(|error| StoreError(error.to_string()))?
    }

    /// Otherwise any member of an open group could draw every alert there.
    async fn may_move_home(&self) -> bool {
        let admins = &self.channel.access.admins;
        if !admins.is_empty() {
            return admins.has(&self.message.sender_id);
        }
        self.channel.home().is_none()
            || self.channel.access.users.has(&self.message.sender_id)
            || door::is_paired(self.profile, &self.message).await
    }

    async fn set_home(&self) -> String {
        let (files, chat) = (self.profile.files.clone(), self.message.place.chat.clone());
        self.channel.set_home(&chat.id);
        let mut said =
            format!("This chat ({chat}) is now the home channel: routes that name no chat deliver here.");
        if let Some(thread) = &self.message.place.thread {
            said += &format!(" To reach this topic, give a route deliver_extra.message_thread_id: {thread}.");
        }
        let saved = tokio::task::spawn_blocking(move || files.save_home_chat(&chat.platform, &chat.id)).await;
        if let Err(error) = saved.map_err(std::io::Error::other).flatten() {
            said += &format!(
                "\n\n⚠️ It lasts only until the gateway restarts, because it could not be saved: {error}"
            );
        }
        said
    }

    async fn usage(&self) -> StoreResult<String> {
        let (name, today) = (self.profile.name.clone(), today(self.pipeline.now(), &self.profile.zone));
        let since = today.saturating_sub(USAGE_SHOWN);
        let spent = self.pipeline.ledger.call(move |ledger| ledger.spending(&name, since)).await?;
        Ok(usage::report(&spent, today, self.profile.daily_tokens))
    }

    async fn status(&self) -> String {
        let summary = match self.pipeline.sessions(&self.profile.name) {
            Some(store) => timeout(STATUS_PATIENCE, store.send(Summarize(self.session.clone())))
                .await
                .ok()
                .and_then(Result::ok),
            None => None,
        };
        let session = match summary {
            Some(Ok(Some(it))) => {
                format!("{} ({} turns, {} mirrored deliveries)", it.id, it.own_turns, it.mirrors)
            }
            Some(Ok(None)) => "starts with this message".into(),
            Some(Err(error)) => format!("cannot be read: {error}"),
            None => "cannot be read just now".into(),
        };
        let model = self
            .profile
            .model
            .as_ref()
            .map_or_else(|why| format!("none: {why}"), |model| model.name().into());
        let place = &self.message.place;
        let home = if self.channel.home().as_ref() == Some(&place.chat.id) { " (home channel)" } else { "" };
        format!("Profile: {}\nChat: {place}{home}\nSession: {session}\nModel: {model}", self.profile.name)
    }
}
