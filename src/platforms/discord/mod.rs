//! The Discord adapter. It sends through the REST API, and receives through Discord's gateway.
//!
//! To Discord a thread is a channel. Here it is a thread of its parent, and has the id of the message that it
//! was started from.

mod buttons;
mod doctor;
mod downloads;
mod gateway;
mod messages;
mod paste;
mod permissions;
mod pictures;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::chat_file::SentFile;
use hermes_actors::model::message::document::Document;
use hermes_actors::model::message::place::Place;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::picture::Picture;
use hermes_actors::model::secret::Secret;
use hermes_actors::model::session::access::Access;
use hermes_actors::model::text::one_line;
use hermes_actors::ports::{Connection, DownloadError, Features, Limits, Platform, SendOutcome, SendRequest};
use hermes_actors::runtime::Address;
use reqwest::header::{AUTHORIZATION, USER_AGENT};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::common::cache::LookupCache;
use super::common::keys::{PlatformKeys, valid_if};
use super::common::link::BotLink;
use super::common::rest::{Failure, Reply, Rest};
use super::text::markdown;
use super::text::markdown::Dialect;
use super::{Adapter, CheckedChat, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "discord",
    title: "Discord",
    audience: Audience::Chat,
    needs: "DISCORD_BOT_TOKEN",
    home_variable: "DISCORD_HOME_CHANNEL",
    check_chat: |chat| check_id(person_in(chat).unwrap_or(chat)),
    check_thread: check_id,
};

const API: &str = "https://discord.com/api/v10";
/// Discord refuses a `User-Agent` of any other form.
const AGENT: &str = concat!("DiscordBot (hermes, ", env!("CARGO_PKG_VERSION"), ")");
const MAX_UNITS: usize = 2000;
const CHANNEL_RATE: Rate = Rate::new(5, 5);
const BOT_RATE: Rate = Rate::new(40, 1);
/// Discord remembers a nonce for "a few minutes".
const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(90);
/// The typing indicator lasts for ten seconds.
const TYPING_INTERVAL: Duration = Duration::from_secs(8);
const THREAD_NAME_CHARS: usize = 60;
const THREAD_TYPES: [u64; 3] = [10, 11, 12];
const UNKNOWN_CHANNEL: u64 = 10_003;
const CANNOT_WRITE_TO_USER: u64 = 50_007;

struct DiscordBot {
    rest: Rest,
    link: BotLink,
    token: Secret,
    is_paced: bool,
    /// Whether answers start threads. This is switched off once Discord forbids a thread, since each answer
    /// would otherwise land outside its session.
    opens_threads: AtomicBool,
    /// The parent of each channel, or `None` for a channel that is not a thread.
    parents: LookupCache<Option<String>>,
    /// The private channel with each user.
    private_channels: LookupCache<String>,
}

/// Returns the user's id if the chat is `@ID`, which stands for the private chat with that user.
fn person_in(chat: &str) -> Option<&str> {
    chat.strip_prefix('@')
}

fn check_id(id: &str) -> Result<(), &'static str> {
    valid_if(
        id.parse::<u64>().is_ok(),
        "Discord's ids are numbers. Switch on Developer Mode, and choose Copy ID",
    )
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let token = keys.token(&keys.require(keys.get("BOT_TOKEN", "token"), &[]))?;
    let base_url = keys.either("base_url").url().unwrap_or_else(|| API.into());
    let proxy = keys.proxy(&base_url);
    let link = BotLink::new(keys.config.home.profile.clone(), INFO.title);
    let is_paced = keys.is_paced();
    let opens_threads = keys.either("auto_thread").switch().unwrap_or(true);
    let roles = keys.ids(&keys.either("allowed_roles"), check_id);
    let shown = json!({"base_url": net::without_password(&base_url), "pace_sends": is_paced, "auto_thread": opens_threads});
    Some(Setup {
        access: keys.access(check_id, Access { roles, ..keys.group_rules("channels", check_id) }),
        token: Some(token.clone()),
        ..Setup::new(keys.home(), shown, move |clients| {
            let rest = Rest::new(clients.get(&proxy)?, base_url, INFO.title, vec![token.clone()]);
            Ok(DiscordBot {
                rest,
                link,
                token,
                is_paced,
                opens_threads: opens_threads.into(),
                parents: LookupCache::default(),
                private_channels: LookupCache::default(),
            })
        })
    })
}

impl DiscordBot {
    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.rest
            .request(method, path)
            .header(AUTHORIZATION, format!("Bot {}", self.token.expose()))
            .header(USER_AGENT, AGENT)
    }

    async fn get(&self, path: &[&str]) -> Result<Reply, Failure> {
        self.rest.call(self.request(Method::GET, path)).await.map_err(Failure::into_retryable)
    }

    async fn post(&self, path: &[&str], body: &Value) -> Result<Reply, Failure> {
        self.rest.call(self.request(Method::POST, path).json(body)).await
    }

    /// Converts a Discord channel id to a place. A thread's channel becomes a thread of its parent.
    async fn place_of(&self, channel: &str) -> Result<Place, Failure> {
        let ask = async {
            let found = self.get(&["channels", channel]).await?;
            Ok(found.id("parent_id").filter(|_| THREAD_TYPES.iter().any(|it| found.body["type"] == *it)))
        };
        let parent = self.parents.get_or(channel, ask).await?;
        Ok(match parent {
            Some(parent) => Place::new(&self.link.profile, INFO.name, &parent, Some(channel)),
            None => Place::new(&self.link.profile, INFO.name, channel, None),
        })
    }

    /// Discord gives the same channel each time, so the call may be repeated.
    async fn private_channel(&self, user: &str) -> Result<String, Failure> {
        let open = async {
            let opened = self.post(&["users", "@me", "channels"], &json!({"recipient_id": user})).await;
            let channel = opened.map_err(Failure::into_retryable)?.id("id");
            channel.ok_or_else(|| Failure::transient("Discord gave no id for the private channel"))
        };
        self.private_channels.get_or(user, open).await
    }

    async fn deliver(&self, outgoing: &SendRequest<'_>) -> Result<(Place, Reply), Failure> {
        let place = match outgoing.place {
            place if let Some(user) = person_in(&place.chat.id) => {
                place.in_chat(&self.private_channel(user).await?)
            }
            place if place.thread.is_some() || outgoing.is_answer => place.clone(),
            place => self.place_of(&place.chat.id).await?,
        };
        let channel = place.thread.as_ref().unwrap_or(&place.chat.id);
        let pinged: &[&str] = if outgoing.may_ping { &["users", "roles", "everyone"] } else { &[] };
        let content = markdown::render(&outgoing.part, Dialect::Discord, outgoing.may_ping);
        let mut message = json!({"content": content, "allowed_mentions": {"parse": pinged}});
        message["components"] = buttons::components(&outgoing.controls.buttons);
        if let Some(id) = outgoing.replaces() {
            let edit = self.request(Method::PATCH, &["channels", channel, "messages", id]).json(&message);
            return Ok((place, self.rest.call(edit).await?));
        }
        message["nonce"] = outgoing.key.into();
        message["enforce_nonce"] = true.into();
        if let Some(first) = outgoing.replies_to() {
            set_reply_to(&mut message, first);
        }
        match (self.post(&["channels", channel, "messages"], &message).await, &place.thread) {
            (Err(failure), Some(root))
                if failure.refusal().is_some_and(|it| it.body["code"] == UNKNOWN_CHANNEL) =>
            {
                self.start_thread(&place, root, outgoing.part.text(), message).await
            }
            (sent, _) => Ok((place, sent?)),
        }
    }

    /// Starts a thread at the message `root` and posts in it. If the bot may not start threads, it replies to
    /// `root` instead.
    async fn start_thread(
        &self,
        place: &Place,
        root: &str,
        text: &str,
        mut message: Value,
    ) -> Result<(Place, Reply), Failure> {
        let chat = &place.chat.id;
        let name = json!({"name": one_line(text, THREAD_NAME_CHARS)});
        match self.post(&["channels", chat, "messages", root, "threads"], &name).await {
            Ok(_) => Ok((place.clone(), self.post(&["channels", root, "messages"], &message).await?)),
            Err(Failure::Refused { reason, reply }) => {
                if reply.status == 403 && self.opens_threads.swap(false, Ordering::Relaxed) {
                    tracing::warn!(
                        "Discord: answering in channels, since the bot may not start a thread: {reason}"
                    );
                }
                set_reply_to(&mut message, root);
                Ok((place.in_thread(None), self.post(&["channels", chat, "messages"], &message).await?))
            }
            Err(failure) => Err(failure.into_retryable()),
        }
    }
}

fn set_reply_to(message: &mut Value, to: &str) {
    message["message_reference"] = json!({"message_id": to, "fail_if_not_exists": false});
}

impl Platform for DiscordBot {
    fn limits(&self, _chat: &str) -> Limits {
        let per_chat: &[Rate] = if self.is_paced { &[CHANNEL_RATE] } else { &[] };
        Limits { part_units: MAX_UNITS - 100, per_chat, per_bot: self.is_paced.then_some(BOT_RATE) }
    }

    fn traits(&self) -> Features {
        Features {
            command_sign: '!',
            threads_hang: true,
            can_edit: true,
            takes_pictures: true,
            remembers_keys_for: Some(IDEMPOTENCY_WINDOW),
            ..Features::default()
        }
    }

    fn fits(&self, part: &Document) -> bool {
        markdown::render(part, Dialect::Discord, false).encode_utf16().count() <= MAX_UNITS
    }

    fn download<'a>(
        &'a self,
        file: &'a SentFile,
        limit: usize,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(downloads::download(&self.rest, file, limit))
    }

    fn files_of_message<'a>(
        &'a self,
        place: &'a Place,
        message_id: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<SentFile>, String>> {
        Box::pin(async move {
            downloads::files_of_message(self, place, message_id)
                .await
                .map_err(|failure| failure.reason().into())
        })
    }

    fn connection(&self) -> Option<Connection> {
        Some(self.link.connection())
    }

    fn send_picture<'a>(
        &'a self,
        outgoing: &'a SendRequest,
        picture: &'a Picture,
    ) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(pictures::send(self, outgoing, picture))
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move {
            match self.deliver(outgoing).await {
                Ok((place, message)) => {
                    SendOutcome::Sent { place, message_id: message.id("id").unwrap_or_default() }
                }
                Err(Failure::Refused { reason, reply }) if reply.body["code"] == CANNOT_WRITE_TO_USER => {
                    SendOutcome::Refused {
                        reason: format!(
                            "{reason}: they must share a server with the bot, and allow direct messages from it"
                        ),
                    }
                }
                Err(failure) => failure.into(),
            }
        })
    }

    fn keep_typing<'a>(&'a self, place: &'a Place) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {
            // A thread that the answer will start has no channel yet.
            for channel in place.thread.iter().chain([&place.chat.id]) {
                while self.post(&["channels", channel, "typing"], &json!({})).await.is_ok() {
                    tokio::time::sleep(TYPING_INTERVAL).await;
                }
            }
        })
    }
}

impl Adapter for DiscordBot {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(doctor::run(self, chats))
    }

    fn examine_destination<'a>(&'a self, to: &'a CheckedChat) -> LocalBoxFuture<'a, Option<Finding>> {
        Box::pin(permissions::examine(self, to))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move { gateway::run(&self, &inbox).await })
    }
}
