//! The DingTalk adapter. An app's robot receives through stream mode and sends through the OpenAPI. A group robot
//! only sends.

mod api;
mod content;
mod doctor;
mod messages;
mod robot;
mod stream;

use std::sync::Arc;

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

use self::api::{App, AppSettings};
use self::content::Content;
use super::common::errcode::refusal;
use super::common::group_robots::{GroupRobots, RobotSettings, is_robot};
use super::common::keys::{PlatformKeys, no_threads, valid_if};
use super::common::rest::Failure;
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "dingtalk",
    title: "DingTalk",
    audience: Audience::Chat,
    needs: "DINGTALK_CLIENT_ID with DINGTALK_CLIENT_SECRET, or DINGTALK_WEBHOOK_URL",
    home_variable: "DINGTALK_HOME_CHANNEL",
    check_chat: check_id,
    check_thread: no_threads,
};

/// DingTalk blocks a group robot that sends more than 20 messages in a minute
/// (open.dingtalk.com/document/orgapp/custom-robots-send-group-messages). Our minute is longer, since a delay on the
/// way can move a message into DingTalk's next one. An app's robot names no limit for a chat, and gets the same pace.
const CHAT_RATE: Rate = Rate::new(20, 65);

struct DingTalk {
    app: Option<App>,
    robots: GroupRobots,
    is_paced: bool,
}

fn check_id(id: &str) -> Result<(), &'static str> {
    valid_if(
        !id.contains(char::is_whitespace) && !id.starts_with(['@', '#']),
        "a group's id starts with cid, a person's is their user ID, and a group robot is robot or robot/NAME",
    )
}

fn read_access(keys: &PlatformKeys) -> Access {
    let mut own = keys.group_rules("chats", check_id);
    // Python Hermes names this list `allowed_users` on DingTalk only.
    if !keys.variable("DINGTALK_ALLOWED_USERS").is_set() {
        own.users = keys.ids(&keys.block.get("allowed_users"), check_id);
    }
    keys.access(check_id, own)
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let robots = RobotSettings::read(keys, &robot::KIND);
    let app = AppSettings::read(keys, !robots.is_empty());
    if app.is_none() && robots.is_empty() {
        return None;
    }
    let is_paced = keys.is_paced();
    let shown = json!({
        "client_id": app.as_ref().map(|app| &app.client_id),
        "base_url": app.as_ref().map(|app| net::without_password(&app.base_url)),
        "robots": robots.chats(),
        "pace_sends": is_paced,
    });
    Some(Setup {
        access: if app.is_some() { read_access(keys) } else { Access::default() },
        chats: app.is_none().then(|| robots.chats()),
        token: app.as_ref().map(|app| app.client_secret.clone()),
        secrets: robots.secrets(),
        ..Setup::new(keys.home().or(robots.home()), shown, move |clients| {
            let app = app.map(|app| app.open(clients)).transpose()?;
            Ok(DingTalk { app, robots: robots.open(clients)?, is_paced })
        })
    })
}

impl DingTalk {
    fn app(&self) -> Result<&App, Failure> {
        let reason = "only an app can write to this chat. Set DINGTALK_CLIENT_ID and DINGTALK_CLIENT_SECRET";
        self.app.as_ref().ok_or_else(|| refusal(reason))
    }

    async fn deliver(&self, outgoing: &SendRequest<'_>) -> Result<SendOutcome, Failure> {
        let chat = &outgoing.place.chat.id;
        let content = Content::of(outgoing);
        if is_robot(chat) {
            robot::send(self.robots.get(chat)?, &content, outgoing).await?;
            // DingTalk tells a group robot no id.
            return Ok(outgoing.sent_as(outgoing.key));
        }
        self.app()?.send(outgoing.place, content.template(), &content.parameters()).await
    }

    async fn deliver_picture(
        &self,
        outgoing: &SendRequest<'_>,
        picture: &Picture,
    ) -> Result<SendOutcome, Failure> {
        if is_robot(&outgoing.place.chat.id) {
            return Err(refusal("a DingTalk group robot cannot upload a picture"));
        }
        let app = self.app()?;
        let media_id = app.upload(picture).await?;
        app.send(outgoing.place, "sampleImageMsg", &json!({"photoURL": media_id})).await
    }
}

impl Platform for DingTalk {
    fn limits(&self, _chat: &str) -> Limits {
        let per_chat: &[Rate] = if self.is_paced { &[CHAT_RATE] } else { &[] };
        Limits { part_units: content::PART_UNITS, per_chat, per_bot: None }
    }

    fn traits(&self) -> Features {
        Features { takes_pictures: self.app.is_some(), ..Features::default() }
    }

    fn fits(&self, part: &Document) -> bool {
        content::fits(part)
    }

    fn connection(&self) -> Option<Connection> {
        self.app.as_ref().map(|app| app.link.connection())
    }

    fn download<'a>(
        &'a self,
        file: &'a SentFile,
        limit: usize,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(async move { self.app()?.download(file, limit).await })
    }

    fn send_picture<'a>(
        &'a self,
        outgoing: &'a SendRequest,
        picture: &'a Picture,
    ) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move { self.deliver_picture(outgoing, picture).await.unwrap_or_else(Into::into) })
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move { self.deliver(outgoing).await.unwrap_or_else(Into::into) })
    }
}

impl Adapter for DingTalk {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(doctor::run(self, chats))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move {
            if let Some(app) = &self.app {
                stream::run(app, &inbox).await;
            }
        })
    }
}
