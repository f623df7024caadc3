//! The WeCom adapter. An AI bot sends and receives on one socket. A group robot only sends.

mod access;
mod bot;
mod doctor;
mod files;
mod messages;
mod robot;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::chat_file::SentFile;
use hermes_actors::model::message::document::Document;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::picture::Picture;
use hermes_actors::model::session::access::Access;
use hermes_actors::ports::{Connection, DownloadError, Features, Limits, Platform, SendOutcome, SendRequest};
use hermes_actors::runtime::Address;
use serde_json::json;

use self::bot::{Bot, BotSettings};
use super::common::errcode::{Meaning, refusal};
use super::common::group_robots::{GroupRobots, RobotSettings, is_robot};
use super::common::keys::{PlatformKeys, no_threads, valid_if};
use super::common::rest::Failure;
use super::text::last_line::with_link;
use super::text::simple_markdown;
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "wecom",
    title: "WeCom",
    audience: Audience::Chat,
    needs: "WECOM_BOT_ID with WECOM_SECRET, or WECOM_WEBHOOK_URL",
    home_variable: "WECOM_HOME_CHANNEL",
    check_chat: check_id,
    check_thread: no_threads,
};

/// WeCom's own apps split a text at about 4,000 characters. A part leaves space for the line that marks a repeat.
const PART_UNITS: usize = 4000 - 100;
/// A part leaves this much of a message's bytes for an alert's link.
const LINK_BYTES: usize = 500;
const RATE_WAIT: Duration = Duration::from_secs(60);

struct WeCom {
    bot: Option<Bot>,
    robots: GroupRobots,
    is_paced: bool,
}

fn check_id(id: &str) -> Result<(), &'static str> {
    valid_if(
        !id.contains(char::is_whitespace) && !id.starts_with(['@', '#']),
        "write a group's chatid or a person's userid. A group robot is robot or robot/NAME",
    )
}

/// The codes are the same for a bot and a group robot (developer.work.weixin.qq.com/document/path/90313).
fn meaning_of(code: i64, _: &str) -> Meaning {
    match code {
        45_009 | 45_033 => Meaning::Wait(RATE_WAIT, "WeCom's limit on the sending rate was reached"),
        846_607 => Meaning::Wait(
            RATE_WAIT,
            "WeCom's limit on the sending rate was reached, or nobody in this chat has written to the bot yet",
        ),
        93_000 => {
            Meaning::NeedsFix("Check the robot's webhook_url, and that the robot is still in its group")
        }
        846_609 => Meaning::NeedsFix("The bot is not subscribed. Check that no other program uses it"),
        _ => Meaning::Refused,
    }
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let robots = RobotSettings::read(keys, &robot::KIND);
    let bot = BotSettings::read(keys, !robots.is_empty());
    if bot.is_none() && robots.is_empty() {
        return None;
    }
    let is_paced = keys.is_paced();
    let shown = json!({
        "bot_id": bot.as_ref().map(|bot| &bot.id),
        "websocket_url": bot.as_ref().map(|bot| net::without_password(&bot.url)),
        "robots": robots.chats(),
        "pace_sends": is_paced,
    });
    Some(Setup {
        access: if bot.is_some() { access::read(keys) } else { Access::default() },
        chats: bot.is_none().then(|| robots.chats()),
        token: bot.as_ref().map(|bot| bot.secret.clone()),
        secrets: robots.secrets(),
        ..Setup::new(keys.home().or(robots.home()), shown, move |clients| {
            let bot = bot.map(|bot| bot.open(clients)).transpose()?;
            Ok(WeCom { bot, robots: robots.open(clients)?, is_paced })
        })
    })
}

/// Returns the part with its alert's link, unless that would make its Markdown longer than `max_bytes`.
fn linked(outgoing: &SendRequest, max_bytes: usize) -> Document {
    let linked = with_link(&outgoing.part, outgoing.controls.link.as_deref());
    if simple_markdown::render(&linked, false).len() <= max_bytes { linked } else { outgoing.part.clone() }
}

impl WeCom {
    fn bot(&self) -> Result<&Bot, Failure> {
        let reason = "only an AI bot can write to this chat. Set WECOM_BOT_ID and WECOM_SECRET";
        self.bot.as_ref().ok_or_else(|| refusal(reason))
    }

    /// Returns an id for the message. WeCom tells none.
    async fn deliver(&self, outgoing: &SendRequest<'_>) -> Result<String, Failure> {
        let chat = &outgoing.place.chat.id;
        if is_robot(chat) {
            robot::send(self.robots.get(chat)?, outgoing).await?;
            return Ok(outgoing.key.into());
        }
        let markdown = simple_markdown::render(&linked(outgoing, bot::MAX_BYTES), outgoing.may_ping);
        self.bot()?.send(outgoing, json!({"msgtype": "markdown", "markdown": {"content": markdown}})).await?;
        Ok(messages::id_of_text(&markdown))
    }

    async fn deliver_picture(&self, outgoing: &SendRequest<'_>, picture: &Picture) -> Result<(), Failure> {
        let chat = &outgoing.place.chat.id;
        if is_robot(chat) {
            return robot::send_picture(self.robots.get(chat)?, picture).await;
        }
        let bot = self.bot()?;
        // Nobody sees an upload before a message holds it, so it may be repeated.
        let media_id = files::upload(bot, picture).await.map_err(Failure::into_retryable)?;
        bot.send(outgoing, json!({"msgtype": "image", "image": {"media_id": media_id}})).await
    }
}

impl Platform for WeCom {
    fn limits(&self, chat: &str) -> Limits {
        let rates: &[Rate] = if is_robot(chat) { robot::RATES } else { bot::RATES };
        Limits { part_units: PART_UNITS, per_chat: if self.is_paced { rates } else { &[] }, per_bot: None }
    }

    fn traits(&self) -> Features {
        Features { takes_pictures: true, ..Features::default() }
    }

    /// The chat is not known here, so a profile that has a group robot keeps to the robot's limit everywhere.
    fn fits(&self, part: &Document) -> bool {
        let max_bytes = if self.robots.is_empty() { bot::MAX_BYTES } else { robot::MAX_MARKDOWN_BYTES };
        simple_markdown::render(part, false).len() <= max_bytes - LINK_BYTES
    }

    fn connection(&self) -> Option<Connection> {
        self.bot.as_ref().map(|bot| bot.link.connection())
    }

    fn download<'a>(
        &'a self,
        file: &'a SentFile,
        limit: usize,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(async move { files::download(self.bot()?, file, limit).await })
    }

    fn send_picture<'a>(
        &'a self,
        outgoing: &'a SendRequest,
        picture: &'a Picture,
    ) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move {
            self.deliver_picture(outgoing, picture).await.map_or_else(Into::into, |()| outgoing.sent_as(""))
        })
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(
            async move { self.deliver(outgoing).await.map_or_else(Into::into, |id| outgoing.sent_as(id)) },
        )
    }
}

impl Adapter for WeCom {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(doctor::run(self, chats))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move {
            if let Some(bot) = &self.bot {
                socket::run(bot, &inbox).await;
            }
        })
    }
}
