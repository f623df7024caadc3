//! The adapter for Feishu and Lark. An app sends through the server API, and receives through the long
//! connection. A group robot only sends.

mod api;
mod app;
mod cards;
mod doctor;
mod events;
mod files;
mod frames;
mod listen;
mod lookups;
mod robot;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::chat_file::SentFile;
use hermes_actors::model::message::document::Document;
use hermes_actors::model::message::place::Place;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::picture::Picture;
use hermes_actors::ports::{Connection, DownloadError, Features, Limits, Platform, SendOutcome, SendRequest};
use hermes_actors::runtime::Address;

use self::app::App;
pub(super) use self::settings::configure;
use super::Adapter;
use super::common::group_robots::{GroupRobot, GroupRobots, is_robot};
use super::common::keys::valid_if;
use super::common::rest::Failure;
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "feishu",
    title: "Feishu",
    audience: Audience::Chat,
    needs: "FEISHU_APP_ID with FEISHU_APP_SECRET, or FEISHU_WEBHOOK_URL",
    home_variable: "FEISHU_HOME_CHANNEL",
    check_chat: |id| {
        valid_if(
            is_word(id) || is_robot(id) || app::recipient(id).is_some(),
            "expected a chat's id, which starts with oc_, a person's, which starts with ou_, or a robot's name",
        )
    },
    check_thread: |id| {
        valid_if(app::is_message_id(id), "a thread is named by its first message, whose id starts with om_")
    },
};

/// A card's size in bytes is the real limit. This many units of plain English stay well below it.
const PART_UNITS: usize = 8000;
/// These three limits are from open.feishu.cn/document/server-docs/im-v1/message/create.
const CHAT_RATE: Rate = Rate::new(5, 1);
const APP_RATE: Rate = Rate::new(50, 1);
const SUSTAINED_APP_RATE: Rate = Rate::new(1000, 60);
/// Feishu remembers a message's `uuid` for an hour, says the same page.
const KEY_MEMORY: Duration = Duration::from_secs(55 * 60);
/// A robot's limits are from open.feishu.cn/document/client-docs/bot-v3/add-custom-bot.
const ROBOT_RATES: &[Rate] = &[Rate::new(5, 1), Rate::new(100, 60)];

struct Feishu {
    app: Option<App>,
    robots: GroupRobots,
    is_paced: bool,
}

enum Sender<'a> {
    App(&'a App),
    Robot(&'a GroupRobot),
}

fn is_word(id: &str) -> bool {
    !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

impl Feishu {
    /// The error says why nothing can reach the chat.
    fn sender_for(&self, chat: &str) -> Result<Sender<'_>, &'static str> {
        match (self.robots.get(chat).ok(), &self.app) {
            (Some(robot), _) => Ok(Sender::Robot(robot)),
            _ if app::recipient(chat).is_none() => Err("platforms.feishu.robots has no robot of this name"),
            (None, Some(app)) => Ok(Sender::App(app)),
            (None, None) => {
                Err("only an app can write to a chat's id. Set FEISHU_APP_ID and FEISHU_APP_SECRET")
            }
        }
    }

    async fn deliver(&self, sender: &Sender<'_>, outgoing: &SendRequest<'_>) -> Result<SendOutcome, Failure> {
        let post = async |may_ping| match sender {
            Sender::App(app) => app.send_card(outgoing, may_ping).await,
            Sender::Robot(robot) => robot::send_card(robot, outgoing, may_ping).await,
        };
        match post(outgoing.may_ping).await {
            // Feishu refuses a whole card for one mention of an unknown person, or of everyone where that is off.
            Err(failure) if outgoing.may_ping && api::blames_card(&failure) => post(false).await,
            sent => sent,
        }
    }
}

impl Platform for Feishu {
    fn limits(&self, chat: &str) -> Limits {
        let per_chat: &[Rate] = if is_robot(chat) { ROBOT_RATES } else { &[CHAT_RATE] };
        Limits {
            part_units: PART_UNITS,
            per_chat: if self.is_paced { per_chat } else { &[] },
            per_bot: self.is_paced.then_some(APP_RATE),
        }
    }

    fn sustained_rate(&self) -> Option<Rate> {
        self.is_paced.then_some(SUSTAINED_APP_RATE)
    }

    fn traits(&self) -> Features {
        Features {
            threads_hang: true,
            can_edit: true,
            remembers_keys_for: Some(KEY_MEMORY),
            takes_pictures: true,
            ..Features::default()
        }
    }

    fn traits_in(&self, chat: &str) -> Features {
        if is_robot(chat) { Features::default() } else { self.traits() }
    }

    fn fits(&self, part: &Document) -> bool {
        cards::fits(part)
    }

    fn connection(&self) -> Option<Connection> {
        self.app.as_ref().map(|app| app.link.connection())
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move {
            let sender = match self.sender_for(&outgoing.place.chat.id) {
                Ok(sender) => sender,
                Err(reason) => return SendOutcome::Refused { reason: reason.into() },
            };
            match self.deliver(&sender, outgoing).await {
                Ok(outcome) => outcome,
                Err(failure) if api::blames_card(&failure) && !outgoing.part.is_plain() => {
                    SendOutcome::MarkupRefused { reason: failure.reason().into() }
                }
                Err(failure) => failure.into(),
            }
        })
    }

    fn send_picture<'a>(
        &'a self,
        outgoing: &'a SendRequest,
        picture: &'a Picture,
    ) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move {
            let Ok(Sender::App(app)) = self.sender_for(&outgoing.place.chat.id) else {
                return SendOutcome::Refused { reason: "a group robot takes no pictures".into() };
            };
            files::send_picture(app, outgoing, picture).await.unwrap_or_else(SendOutcome::from)
        })
    }

    fn download<'a>(
        &'a self,
        file: &'a SentFile,
        limit: usize,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(async move {
            let app = self.app.as_ref().ok_or(DownloadError::Refused("no app is set up".into()))?;
            files::download(app, file, limit).await
        })
    }

    fn files_of_message<'a>(
        &'a self,
        _place: &'a Place,
        message_id: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<SentFile>, String>> {
        Box::pin(async move {
            let Some(app) = &self.app else { return Ok(Vec::new()) };
            let content = lookups::message(app, message_id).await;
            content.map(|content| content.files).map_err(|failure| failure.reason().into())
        })
    }
}

impl Adapter for Feishu {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(doctor::run(self, chats))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move {
            if let Some(app) = &self.app {
                listen::run(app, &inbox).await;
            }
        })
    }
}
