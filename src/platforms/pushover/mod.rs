//! The Pushover adapter. A chat is the key of a user or a group. A page repeats until someone acknowledges it.

mod receipts;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::alert::AlertState;
use hermes_actors::model::alert::controls::AlertStanding;
use hermes_actors::model::secret::Secret;
use hermes_actors::model::text::{head, one_line};
use hermes_actors::ports::{Connection, Features, Limits, Platform, SendOutcome, SendRequest, Takes};
use hermes_actors::runtime::Address;
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use self::receipts::OpenReceipts;
use super::common::keys::{PlatformKeys, no_threads, valid_if};
use super::common::link::BotLink;
use super::common::rest::{Failure, Reply, Rest};
use super::text::short_text::short_text;
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "pushover",
    title: "Pushover",
    audience: Audience::Paged,
    needs: "PUSHOVER_TOKEN",
    home_variable: "PUSHOVER_USER_KEY",
    check_chat: |key| {
        let is_key = key.len() == 30 && key.bytes().all(|it| it.is_ascii_alphanumeric());
        valid_if(is_key, "a user's or a group's key has 30 letters and digits")
    },
    check_thread: no_threads,
};

const API_URL: &str = "https://api.pushover.net";
const MAX_MESSAGE_CHARS: usize = 1024;
const MAX_TITLE_CHARS: usize = 200;
const MAX_URL_CHARS: usize = 512;
const QUIET: &str = "-1";
const USUAL: &str = "0";
/// This gets through quiet hours, and sounds once.
const HIGH: &str = "1";
/// This repeats until it is acknowledged.
const EMERGENCY: &str = "2";
/// Pushover repeats at most 50 times.
const REPEAT_EVERY: Duration = Duration::from_secs(60);
const REPEAT_FOR: Duration = Duration::from_secs(50 * 60);
/// A 429 means that the month's quota is used up.
const QUOTA_WAIT: Duration = Duration::from_secs(900);

struct Pushover {
    rest: Rest,
    token: Secret,
    link: BotLink,
    receipts: OpenReceipts,
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let url = keys.either("base_url");
    let token =
        keys.token(&keys.require(keys.either("token"), &[&url, &keys.variable(INFO.home_variable)]))?;
    let url = url.url().unwrap_or_else(|| API_URL.into());
    let proxy = keys.proxy(&url);
    let link = BotLink::new(keys.config.home.profile.clone(), INFO.title);
    let shown = json!({"base_url": net::without_password(&url)});
    Some(Setup {
        secrets: vec![token.clone()],
        polls: true,
        ..Setup::new(keys.home(), shown, move |clients| {
            let rest = Rest::new(clients.get(&proxy)?, url, INFO.title, vec![token.clone()]);
            Ok(Pushover { rest, token, link, receipts: OpenReceipts::default() })
        })
    })
}

fn priority(outgoing: &SendRequest) -> &'static str {
    match (outgoing.controls.alert.as_ref().map(|alert| alert.state), outgoing.controls.is_urgent) {
        (Some(AlertState::Firing), true) => EMERGENCY,
        (None, true) => HIGH,
        (Some(AlertState::Firing) | None, false) => USUAL,
        (Some(_), _) => QUIET,
    }
}

impl Pushover {
    fn post(&self, path: &[&str], fields: &[(&str, &str)]) -> RequestBuilder {
        let form = [&[("token", self.token.expose())], fields].concat();
        self.rest.request(Method::POST, &[&["1"], path].concat()).form(&form)
    }

    async fn call(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let (mut reply, retry_after) = self.rest.exchange(request).await?;
        if let Some(error) = reply.body["errors"][0].as_str().map(String::from) {
            reply.body["message"] = error.into();
        }
        // A token that is not valid gets a 400 like any bad request, but says nothing about the message.
        let is_token_invalid = reply.body["token"] == "invalid";
        let retry_after = retry_after.or((reply.status == 429).then_some(QUOTA_WAIT));
        let classified = self.rest.classify(reply, retry_after);
        if is_token_invalid { classified.map_err(Failure::about_credentials) } else { classified }
    }

    async fn notify(&self, outgoing: &SendRequest<'_>, text: &str) -> Result<String, Failure> {
        let user = &outgoing.place.chat.id;
        let title = one_line(&outgoing.origin.route, MAX_TITLE_CHARS);
        let priority = priority(outgoing);
        let [retry, expire] = [REPEAT_EVERY, REPEAT_FOR].map(|time| time.as_secs().to_string());
        let mut fields =
            vec![("user", &**user), ("title", &title), ("message", text), ("priority", priority)];
        if let Some(link) = outgoing.controls.link.as_ref().filter(|link| link.len() <= MAX_URL_CHARS) {
            fields.extend([("url", &**link), ("url_title", "Ack, snooze or resolve")]);
        }
        let paged_for = outgoing.controls.alert.as_ref().filter(|_| priority == EMERGENCY);
        if let Some(alert) = paged_for {
            fields.extend([("retry", &*retry), ("expire", &*expire), ("tags", &*alert.unique_key)]);
        }
        let reply = self.call(self.post(&["messages.json"], &fields)).await?;
        if let Some((alert, receipt)) = paged_for.zip(reply.id("receipt")) {
            self.receipts.add(receipt, alert.id, user);
        }
        Ok(reply.id("request").unwrap_or_default())
    }

    /// Stops the alert's pages from repeating. Someone who was being woken is told once that they need not get up.
    async fn stand_down(&self, outgoing: &SendRequest<'_>, alert: &AlertStanding) -> Result<String, Failure> {
        let cancel = self.post(&["receipts", "cancel_by_tag", &format!("{}.json", alert.unique_key)], &[]);
        match self.call(cancel).await.map_err(Failure::into_retryable) {
            Ok(_) => {}
            // A token that is not valid will be replaced, and the pages must stop then.
            Err(failure) if failure.is_about_credentials() => return Err(failure),
            Err(Failure::Refused { reason, .. }) => {
                tracing::warn!(
                    "Pushover: the pages of {} cannot be stopped, and may go on repeating: {reason}",
                    alert.id
                );
            }
            Err(failure) => return Err(failure),
        }
        let user = &outgoing.place.chat.id;
        let was_being_woken = self.receipts.has_any_for(alert.id, user);
        let id = match (alert.is_update, was_being_woken) {
            (true, false) => return Ok(String::new()),
            // A page that has waited until now would say that nobody has the alert.
            _ if !alert.is_resolution => {
                self.notify(outgoing, &head(&alert.news, MAX_MESSAGE_CHARS - 1)).await?
            }
            _ => self.notify(outgoing, &short_text(outgoing, MAX_MESSAGE_CHARS)).await?,
        };
        self.receipts.remove_all_for(alert.id, user);
        Ok(id)
    }
}

impl Platform for Pushover {
    fn limits(&self, _chat: &str) -> Limits {
        Limits::NONE
    }

    fn traits(&self) -> Features {
        Features {
            keeps_alerts: true,
            takes: Takes::AlertsAndUpdates,
            takes_digests: false,
            ..Features::default()
        }
    }

    /// Pushover is asked nothing while no page is open, so nothing is known of the connection then.
    fn connection(&self) -> Option<Connection> {
        self.receipts.may_have_any().then(|| self.link.connection())
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async {
            let sent = match &outgoing.controls.alert {
                Some(alert) if alert.state != AlertState::Firing => self.stand_down(outgoing, alert).await,
                // An ack has lapsed, and the alert's own reminder follows.
                Some(alert) if alert.is_update => Ok(String::new()),
                _ => self.notify(outgoing, &short_text(outgoing, MAX_MESSAGE_CHARS)).await,
            };
            sent.map_or_else(Into::into, |id| outgoing.sent_as(id))
        })
    }
}

impl Adapter for Pushover {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(async move {
            let limits = self.rest.request(Method::GET, &["1", "apps", "limits.json"]);
            let limits = match self.call(limits.query(&[("token", self.token.expose())])).await {
                Ok(reply) => reply.body,
                Err(failure) => {
                    return vec![failure.finding("Pushover cannot be used", "Check PUSHOVER_TOKEN in .env")];
                }
            };
            let mut findings =
                vec![Finding::ok(format!("{} messages are left this month", limits["remaining"]))];
            for key in chats {
                let validated = self.call(self.post(&["users", "validate.json"], &[("user", key)])).await;
                findings.push(match validated {
                    Ok(_) => Finding::ok(format!("{key} can be reached")),
                    Err(failure) => failure.finding(
                        &format!("{key} cannot be reached"),
                        "Copy the key from that person's Pushover app, which needs an active device",
                    ),
                });
            }
            findings
        })
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move { self.watch_receipts(&inbox).await })
    }
}
