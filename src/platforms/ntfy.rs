//! The ntfy adapter, which only sends. A chat is a topic.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::alert::controls::{Button, Controls};
use hermes_actors::model::message::document::{Document, TableText};
use hermes_actors::model::picture::Picture;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::{Features, Limits, Platform, SendOutcome, SendRequest};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::common::cooldown::{Cooldown, Wait};
use super::common::keys::{PlatformKeys, no_threads, valid_if};
use super::common::rest::{Reply, Rest};
use super::common::upload;
use super::text::markdown;
use super::text::markdown::Dialect;
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "ntfy",
    title: "ntfy",
    audience: Audience::Readers,
    needs: "NTFY_TOPIC",
    home_variable: "NTFY_HOME_CHANNEL",
    check_chat: |topic| {
        let is_plain = topic.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        valid_if(is_plain && (1..=64).contains(&topic.len()), "a topic has up to 64 letters, digits, _ and -")
    },
    check_thread: no_threads,
};

const SERVER: &str = "https://ntfy.sh";
/// ntfy turns a message of 4096 bytes or more into an attachment.
const MAX_BYTES: usize = 4095;
/// A 429 from ntfy names no time, and ntfy.sh bans an address that keeps sending. After a burst it allows one
/// request every five seconds (docs.ntfy.sh/publish/#limitations).
const BURST_WAIT: Wait = Wait::Growing { first: Duration::from_secs(5), longest: Duration::from_secs(120) };
const QUOTA_WAIT: Wait =
    Wait::Growing { first: Duration::from_secs(900), longest: Duration::from_secs(3600) };
/// These codes mean that the day's bandwidth or messages are used up, or that too many logins have failed
/// (ntfy, `server/errors.go`).
const QUOTA_CODES: [u64; 3] = [42905, 42908, 42909];
/// ntfy refuses a message with more actions (docs.ntfy.sh/publish/#action-buttons).
const MAX_ACTIONS: usize = 3;
const URGENT_PRIORITY: &str = "5";
/// A notification of this priority makes no sound.
const QUIET_PRIORITY: &str = "2";
/// Python Hermes does not answer a post with this tag.
const OWN_TAG: &str = "hermes-agent";

struct NtfyServer {
    rest: Rest,
    /// An access token, or `user:password`.
    token: Option<Secret>,
    writes_markdown: bool,
    /// A rate limit applies to the IP address or the account, so it pauses every topic.
    cooldown: Cooldown,
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let server = keys.get("SERVER_URL", "server");
    let token = keys.either("token");
    let node = keys.require(keys.either("publish_topic").or(keys.either("topic")), &[&server, &token]);
    let topic = node.text()?;
    if let Err(expected) = (INFO.check_chat)(&topic) {
        node.warn(format!("this is no topic: {expected}"));
    }
    let base_url = server.url().unwrap_or_else(|| SERVER.into());
    let token = token.secret();
    let proxy = keys.proxy(&base_url);
    let writes_markdown = keys.either("markdown").switch() == Some(true);
    let shown = json!({"server": net::without_password(&base_url), "markdown": writes_markdown});
    let secrets = Vec::from_iter(token.clone());
    Some(Setup {
        secrets: secrets.clone(),
        ..Setup::new(keys.home().or(Some(topic)), shown, move |clients| {
            let rest = Rest::new(clients.get(&proxy)?, base_url, INFO.title, secrets);
            Ok(NtfyServer { rest, token, writes_markdown, cooldown: Cooldown::default() })
        })
    })
}

impl NtfyServer {
    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let request = self.rest.request(method, path);
        let Some(token) = &self.token else { return request };
        match token.expose().split_once(':') {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request.bearer_auth(token.expose()),
        }
    }

    fn text(&self, part: &Document) -> String {
        if self.writes_markdown {
            markdown::render(&part.with_tables_as(TableText::GridOrList), Dialect::GitHub, true)
        } else {
            part.plain_text()
        }
    }
}

/// Returns the notification's buttons. The reader's device posts to the link when one is pressed.
fn actions(controls: &Controls) -> Option<Value> {
    let link = controls.link.as_ref()?;
    let action = |Button { kind, .. }: &Button| {
        let url = format!("{link}&action={}", kind.word());
        json!({"action": "http", "label": kind.label(), "url": url, "method": "POST", "clear": true})
    };
    Some(controls.buttons.iter().take(MAX_ACTIONS).map(action).collect())
}

fn rate_limit_wait(reply: &Reply, retry_after: Option<Duration>) -> Option<Wait> {
    let is_quota = QUOTA_CODES.iter().any(|code| reply.body["code"] == *code);
    let unnamed_wait = if is_quota { QUOTA_WAIT } else { BURST_WAIT };
    (reply.status == 429).then(|| retry_after.map_or(unnamed_wait, Wait::Asked))
}

impl Platform for NtfyServer {
    fn limits(&self, _chat: &str) -> Limits {
        Limits { part_units: MAX_BYTES, ..Limits::NONE }
    }

    fn traits(&self) -> Features {
        Features { takes_pictures: true, ..Features::default() }
    }

    fn fits(&self, part: &Document) -> bool {
        self.text(part).len() <= MAX_BYTES
    }

    fn send_picture<'a>(
        &'a self,
        outgoing: &'a SendRequest,
        picture: &'a Picture,
    ) -> LocalBoxFuture<'a, SendOutcome> {
        let request = self.request(Method::POST, &[&outgoing.place.chat.id]).query(&[
            ("title", &*outgoing.origin.route),
            ("tags", OWN_TAG),
            ("priority", QUIET_PRIORITY),
            ("message", outgoing.part.text()),
            ("filename", picture.file_name),
        ]);
        let exchange = self.rest.exchange(upload::as_body(request, picture));
        Box::pin(async move {
            // Attachments have a quota of their own, so a picture keeps to a pause and never starts one.
            let sent = self.cooldown.call(&self.rest, exchange, |_, _| None).await;
            sent.map_or_else(Into::into, |message| outgoing.sent_as(message.id("id").unwrap_or_default()))
        })
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        let markdown = if self.writes_markdown { "yes" } else { "no" };
        let request = self.request(Method::POST, &[&outgoing.place.chat.id]).body(self.text(&outgoing.part));
        let request =
            request.query(&[("title", &*outgoing.origin.route), ("tags", OWN_TAG), ("markdown", markdown)]);
        let request = request.query(&[
            ("priority", outgoing.controls.is_urgent.then_some(URGENT_PRIORITY)),
            ("actions", actions(&outgoing.controls).map(|list| list.to_string()).as_deref()),
        ]);
        Box::pin(async {
            let sent = self.cooldown.call(&self.rest, self.rest.exchange(request), rate_limit_wait).await;
            sent.map_or_else(Into::into, |message| outgoing.sent_as(message.id("id").unwrap_or_default()))
        })
    }
}

impl Adapter for NtfyServer {
    /// Topics are not checked. ntfy can only test the right to read a topic, which a publisher may lack.
    fn examine<'a>(&'a self, _chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(async {
            let path = if self.token.is_some() { ["v1", "account"] } else { ["v1", "health"] };
            vec![match self.rest.call(self.request(Method::GET, &path)).await {
                Ok(_) => Finding::ok(
                    "the server answers. Whether it lets a topic be written shows with: hermes send --to ntfy test",
                ),
                Err(failure) => {
                    failure.finding("ntfy cannot be used", "Check NTFY_SERVER_URL and NTFY_TOKEN in .env")
                }
            }]
        })
    }
}
