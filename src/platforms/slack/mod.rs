//! The Slack adapter. It sends through the Web API, and receives through Socket Mode.

mod blocks;
mod buttons;
mod doctor;
mod downloads;
mod events;
mod listen;
mod people;
mod pictures;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::chat_file::SentFile;
use hermes_actors::model::message::document::Document;
use hermes_actors::model::message::place::Place;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::picture::Picture;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::{Connection, DownloadError, Features, Limits, Platform, SendOutcome, SendRequest};
use hermes_actors::runtime::Address;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::common::cache::LookupCache;
use super::common::keys::{PlatformKeys, valid_if};
use super::common::link::BotLink;
use super::common::rest::{Failure, Reply, Rest};
use super::text::last_line::with_link;
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "slack",
    title: "Slack",
    audience: Audience::Chat,
    needs: "SLACK_BOT_TOKEN",
    home_variable: "SLACK_HOME_CHANNEL",
    check_chat: |id| {
        valid_if(
            is_id(id) || id.starts_with('#'),
            "a channel's id looks like C0123ABCD, and is at the end of its details",
        )
    },
    check_thread: |ts| {
        valid_if(ts.contains('.') && ts.parse::<f64>().is_ok(), "a thread's id looks like 1700000000.000100")
    },
};

const API: &str = "https://slack.com/api";
/// Slack does not edit a longer text.
const MAX_BYTES: usize = 4000;
/// Slack allows about one message a second in a channel, with short bursts.
const CHANNEL_RATE: Rate = Rate::new(3, 3);
/// Errors that are worth a retry. The last three come from a workspace's migration or its cap on messages
/// (docs.slack.dev/reference/methods/chat.postMessage).
const TRANSIENT_ERRORS: &[&str] = &[
    "ratelimited",
    "rate_limited",
    "service_unavailable",
    "request_timeout",
    "team_added_to_org",
    "org_login_required",
    "message_limit_exceeded",
];
/// After these errors, Slack says that a part of the call may have succeeded.
const UNCONFIRMED_ERRORS: &[&str] = &["internal_error", "fatal_error"];
/// Errors about the token. Messages wait until the operator has fixed it.
const TOKEN_ERRORS: &[&str] = &[
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "missing_scope",
    "not_allowed_token_type",
    "accesslimited",
    "two_factor_setup_required",
];

struct SlackBot {
    rest: Rest,
    link: BotLink,
    token: Secret,
    /// The token for Socket Mode. Without it, the bot only sends.
    app_token: Option<Secret>,
    is_paced: bool,
    answers_in_thread: bool,
    /// The channel in which a message to a person's id or to a `#name` landed. An edit takes only that id.
    channels: LookupCache<String>,
}

fn is_id(id: &str) -> bool {
    id.starts_with(|c: char| c.is_ascii_uppercase())
        && id.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let app = keys.either("app_token");
    let written = keys.require(keys.get("BOT_TOKEN", "token"), &[&app]);
    let token = keys.token(&written)?;
    let app_token = keys.token(&app);
    if token.expose().starts_with("xapp-") {
        written
            .warn("this is the app-level token, which goes in SLACK_APP_TOKEN. The bot's starts with xoxb-");
    } else if app_token.is_none() {
        keys.variable("SLACK_APP_TOKEN").note("not set, so the Slack bot sends alerts and hears no replies");
    }
    let base_url = keys.either("base_url").url().unwrap_or_else(|| API.into());
    let proxy = keys.proxy(&base_url);
    let link = BotLink::new(keys.config.home.profile.clone(), INFO.title);
    let is_paced = keys.is_paced();
    let answers_in_thread = keys.either("reply_in_thread").switch().unwrap_or(true);
    let shown = json!({"base_url": net::without_password(&base_url), "pace_sends": is_paced, "reply_in_thread": answers_in_thread});
    let check = |id: &str| {
        valid_if(
            is_id(id),
            "Slack's ids look like U0123ABCD. A person's is in their profile, under Copy member ID",
        )
    };
    Some(Setup {
        access: keys.access(check, keys.group_rules("channels", check)),
        token: Some(token.clone()),
        secrets: Vec::from_iter(app_token.clone()),
        ..Setup::new(keys.home(), shown, move |clients| {
            let secrets = app_token.iter().chain([&token]).cloned().collect();
            let rest = Rest::new(clients.get(&proxy)?, base_url, INFO.title, secrets);
            Ok(SlackBot {
                rest,
                link,
                token,
                app_token,
                is_paced,
                answers_in_thread,
                channels: LookupCache::default(),
            })
        })
    })
}

impl SlackBot {
    fn request(&self, method: &str, token: &Secret) -> RequestBuilder {
        self.rest.request(Method::POST, &[method]).bearer_auth(token.expose())
    }

    /// Slack reports most errors with status 200, so the body decides whether the call failed.
    async fn call(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let reply = self.rest.call(request).await?;
        let code = reply.body["error"].as_str().unwrap_or("its reply could not be read");
        let reason = match reply.body["needed"].as_str() {
            Some(scope) => self.rest.masked(&format!("{code}: {scope}")),
            None => self.rest.masked(code),
        };
        match reply.body["ok"].as_bool() {
            Some(true) => Ok(reply),
            Some(false) if TRANSIENT_ERRORS.contains(&code) => Err(Failure::transient(reason)),
            Some(false) if TOKEN_ERRORS.contains(&code) => {
                Err(Failure::Refused { reason, reply: reply.into() }.about_credentials())
            }
            Some(false) if !UNCONFIRMED_ERRORS.contains(&code) => {
                Err(Failure::Refused { reason, reply: reply.into() })
            }
            _ => Err(Failure::Unconfirmed(reason)),
        }
    }

    /// Returns the blocks of a message, or `None` if its `text` says it all.
    fn blocks(&self, outgoing: &SendRequest) -> Option<Value> {
        let SendRequest { part, controls, may_ping, .. } = outgoing;
        // Presses come through Socket Mode, so a bot that only sends shows the link.
        let hears_presses = self.app_token.is_some();
        let actions = buttons::block(&controls.buttons).filter(|_| hears_presses);
        let part = with_link(part, controls.link.as_deref().filter(|_| !hears_presses));
        // An edit with no blocks would keep the old ones, and read its text as markup.
        if part.is_plain() && actions.is_none() && !may_ping && outgoing.replaces().is_none() {
            return None;
        }
        let mut blocks = blocks::render(&part, *may_ping);
        blocks.as_array_mut()?.extend(actions);
        Some(blocks)
    }

    async fn deliver(&self, outgoing: &SendRequest<'_>, mut message: Value) -> Result<Reply, Failure> {
        let method = if outgoing.replaces().is_some() { "chat.update" } else { "chat.postMessage" };
        let sent = self.call(self.request(method, &self.token).json(&message)).await;
        // A plain post has blocks only for its mentions and buttons. `MarkupRefused` could not make it any
        // plainer, so it is resent here without them.
        let is_plain_post = outgoing.part.is_plain() && outgoing.replaces().is_none();
        if is_plain_post
            && sent.as_ref().is_err_and(blames_blocks)
            && message.as_object_mut().and_then(|fields| fields.remove("blocks")).is_some()
        {
            if outgoing.may_ping {
                message["text"] = blocks::plain_with_mentions(outgoing.part.text()).into();
            }
            return self.call(self.request(method, &self.token).json(&message)).await;
        }
        sent
    }
}

/// Returns the `error` field of Slack's reply, if Slack refused the call.
fn error_code(failure: &Failure) -> Option<&str> {
    failure.refusal()?.body["error"].as_str()
}

fn blames_blocks(failure: &Failure) -> bool {
    let Some(code) = error_code(failure) else { return false };
    ["blocks", "attachments", "one_table"].iter().any(|word| code.contains(word))
}

impl Platform for SlackBot {
    fn limits(&self, _chat: &str) -> Limits {
        Limits {
            part_units: MAX_BYTES - 100,
            per_chat: if self.is_paced { &[CHANNEL_RATE] } else { &[] },
            per_bot: None,
        }
    }

    fn traits(&self) -> Features {
        Features {
            command_sign: '!',
            threads_hang: true,
            can_edit: true,
            takes_pictures: true,
            ..Features::default()
        }
    }

    fn fits(&self, part: &Document) -> bool {
        blocks::plain(part).len() <= MAX_BYTES
    }

    fn download<'a>(
        &'a self,
        file: &'a SentFile,
        limit: usize,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(downloads::download(self, file, limit))
    }

    fn files_of_message<'a>(
        &'a self,
        place: &'a Place,
        message_id: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<SentFile>, String>> {
        Box::pin(async move {
            downloads::files_of_message(self, &place.chat.id, message_id)
                .await
                .map_err(|failure| failure.reason().into())
        })
    }

    fn connection(&self) -> Option<Connection> {
        self.app_token.as_ref().map(|_| self.link.connection())
    }

    fn send_picture<'a>(
        &'a self,
        outgoing: &'a SendRequest,
        picture: &'a Picture,
    ) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(pictures::send(self, outgoing, picture))
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        let SendRequest { place, part, .. } = outgoing;
        let mut message = json!({"channel": place.chat.id, "text": blocks::plain(part), "mrkdwn": false, "unfurl_links": false});
        if let Some(blocks) = self.blocks(outgoing) {
            message["blocks"] = blocks;
        }
        match (outgoing.replaces(), &place.thread, outgoing.replies_to()) {
            (Some(ts), ..) => {
                message["ts"] = ts.into();
                if let Some(channel) = self.channels.get(&place.chat.id) {
                    message["channel"] = channel.into();
                }
            }
            (None, Some(thread), _) => message["thread_ts"] = thread.as_str().into(),
            // The update is also shown in the channel, since people would miss it in the thread.
            (None, None, Some(first)) => {
                message["thread_ts"] = first.into();
                if !outgoing.is_follow_up {
                    message["reply_broadcast"] = true.into();
                }
            }
            (None, None, None) => {}
        }
        Box::pin(async move {
            match self.deliver(outgoing, message).await {
                Ok(sent) => {
                    let channel = sent.id("channel").unwrap_or_else(|| place.chat.id.clone());
                    self.channels.insert(&place.chat.id, channel.clone());
                    SendOutcome::Sent {
                        place: place.in_chat(&channel),
                        message_id: sent.id("ts").unwrap_or_default(),
                    }
                }
                // A plain edit that is refused goes as a new message, which needs no blocks.
                Err(failure) if blames_blocks(&failure) && !part.is_plain() => {
                    SendOutcome::MarkupRefused { reason: failure.reason().into() }
                }
                Err(failure) if error_code(&failure) == Some("not_in_channel") => SendOutcome::Refused {
                    reason: format!("{}: add the bot to the channel with /invite", failure.reason()),
                },
                Err(failure) => failure.into(),
            }
        })
    }
}

impl Adapter for SlackBot {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(doctor::run(self, chats))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move { listen::run(&self, &inbox).await })
    }
}
