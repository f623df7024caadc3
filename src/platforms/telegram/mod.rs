//! The Telegram adapter, which uses the Bot API.

mod api;
mod buttons;
mod doctor;
mod downloads;
mod entities;
mod formatting;
mod pictures;
mod poll;
mod settings;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::chat_file::SentFile;
use hermes_actors::model::message::document::Document;
use hermes_actors::model::message::place::Place;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::picture::Picture;
use hermes_actors::ports::{
    Connection, DownloadError, Features, Limits, Platform, Relation, SendOutcome, SendRequest,
};
use hermes_actors::runtime::Address;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::api::{BotApi, is_refused_with, moved_to};
use self::downloads::FileServer;
use self::formatting::displayable;
pub(super) use self::settings::configure;
use super::Adapter;
use super::common::keys::valid_if;
use super::common::link::BotLink;
use super::common::rest::Failure;
use super::text::html;
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;

const NAME: &str = "telegram";
pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: NAME,
    title: "Telegram",
    audience: Audience::Chat,
    needs: "TELEGRAM_BOT_TOKEN",
    home_variable: "TELEGRAM_HOME_CHANNEL",
    check_chat: |id| {
        valid_if(
            id.parse::<i64>().is_ok() || id.starts_with('@'),
            "Telegram's ids are numbers, or a channel's @name. /status in the chat shows its id, or puts it in the log",
        )
    },
    check_thread: |id| valid_if(id.parse::<i64>().is_ok(), "a topic's is a number"),
};

/// `sendMessage` takes 4096 characters once markup is parsed (core.telegram.org/bots/api#sendmessage).
const MAX_UNITS: usize = 4096;
/// A part is shorter than the limit, to leave space for the line that marks a repeat.
const PART_UNITS: usize = 4000;
/// Telegram allows about one message a second in a chat, 20 a minute in a group and 30 a second in all
/// (core.telegram.org/bots/faq).
const CHAT_RATE: Rate = Rate::new(3, 3);
const GROUP_RATE: Rate = Rate::new(20, 60);
const BOT_RATE: Rate = Rate::new(30, 1);
/// The typing indicator lasts for five seconds.
const TYPING_INTERVAL: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// Phrases in the errors that blame a message's formatting. "entit" matches "entity" and "entities".
const MARKUP_ERRORS: &[&str] = &["entit", "is too long", "must be non-empty", "url"];

struct TelegramBot {
    link: BotLink,
    api: BotApi,
    files: FileServer,
    is_paced: bool,
    previews_links: bool,
    /// Whether Telegram has accepted the token since the start.
    is_connected: watch::Sender<bool>,
}

impl Platform for TelegramBot {
    fn limits(&self, chat: &str) -> Limits {
        let is_group = chat.starts_with(['-', '@']);
        let per_chat: &[Rate] = if !self.is_paced {
            &[]
        } else if is_group {
            &[CHAT_RATE, GROUP_RATE]
        } else {
            &[CHAT_RATE]
        };
        Limits { part_units: PART_UNITS, per_chat, per_bot: self.is_paced.then_some(BOT_RATE) }
    }

    fn traits(&self) -> Features {
        Features { can_edit: true, takes_pictures: true, ..Features::default() }
    }

    /// The code spans that keep `@names` from pinging count toward the limits too.
    fn fits(&self, part: &Document) -> bool {
        displayable(part).without_pings().is_one_part(MAX_UNITS)
    }

    fn connected(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            if !*self.is_connected.borrow() {
                let _ = self.is_connected.subscribe().wait_for(|is_connected| *is_connected).await;
            }
        })
    }

    fn download<'a>(
        &'a self,
        file: &'a SentFile,
        limit: usize,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(self.files.download(&self.api, file, limit))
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
        let mut request = address(outgoing.place);
        let part = displayable(&outgoing.part);
        let part = &if outgoing.may_ping { part } else { part.without_pings() };
        match outgoing.relation {
            Some(Relation::Replaces(first)) => request["message_id"] = id(first),
            Some(Relation::RepliesTo(first)) => {
                request["reply_parameters"] =
                    json!({"message_id": id(first), "allow_sending_without_reply": true})
            }
            None => {}
        }
        if part.is_plain() {
            request["text"] = part.text().into();
        } else {
            request["text"] = html::render(part).into();
            request["parse_mode"] = "HTML".into();
        }
        if let Some(keyboard) = buttons::keyboard(&outgoing.controls.buttons) {
            request["reply_markup"] = keyboard;
        }
        if !self.previews_links {
            request["link_preview_options"] = json!({"is_disabled": true});
        }
        let method = if outgoing.replaces().is_some() { "editMessageText" } else { "sendMessage" };
        Box::pin(async move { outcome(self.api.call(method, &request, CALL_TIMEOUT).await, outgoing) })
    }

    fn keep_typing<'a>(&'a self, place: &'a Place) -> LocalBoxFuture<'a, ()> {
        let mut request = address(place);
        request["action"] = "typing".into();
        Box::pin(async move {
            while self.api.call("sendChatAction", &request, CALL_TIMEOUT).await.is_ok() {
                tokio::time::sleep(TYPING_INTERVAL).await;
            }
        })
    }
}

impl Adapter for TelegramBot {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(doctor::run(self, chats))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(poll::run(self, inbox))
    }
}

fn address(place: &Place) -> Value {
    let mut request = json!({"chat_id": id(&place.chat.id)});
    if let Some(thread) = &place.thread {
        request["message_thread_id"] = id(thread);
    }
    request
}

/// Converts an id to JSON: a number, or a string for a channel's `@name`.
fn id(text: &str) -> Value {
    text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
}

fn outcome(result: Result<Value, Failure>, outgoing: &SendRequest) -> SendOutcome {
    let place = outgoing.place;
    match result {
        Ok(message) => SendOutcome::Sent {
            place: message["chat"]["id"]
                .as_i64()
                .map_or_else(|| place.clone(), |id| place.in_chat(&id.to_string())),
            message_id: message["message_id"].to_string(),
        },
        Err(failure) if let Some(to) = moved_to(&failure) => SendOutcome::Moved { to: to.to_string() },
        Err(failure)
            if let Some(first) = outgoing.replaces()
                && is_refused_with(&failure, &["not modified"]) =>
        {
            outgoing.sent_as(first)
        }
        Err(failure) if failure.status() == Some(400) && is_refused_with(&failure, MARKUP_ERRORS) => {
            SendOutcome::MarkupRefused { reason: failure.reason().into() }
        }
        Err(failure) => failure.into(),
    }
}
