//! Receives Slack's events through Socket Mode. Slack resends an envelope until it is acknowledged, so each is
//! acknowledged only once it is stored. A press is acknowledged at once, or its presser sees a warning.

use std::time::Duration;

use hermes_actors::inbox::{ChatInbox, Receive};
use hermes_actors::model::secret::Secret;
use hermes_actors::runtime::Address;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::events::SlackIdentity;
use super::people::UserDirectory;
use super::{SlackBot, buttons, error_code};
use crate::platforms::common::link::{BETWEEN_CONNECTIONS, WAIT_AFTER_REFUSAL, store};
use crate::platforms::common::presses::ANSWERS_AT_ONCE;
use crate::platforms::common::side_queue::SideQueue;
use crate::platforms::common::socket::{ConnectionFailure, Socket};

/// Slack waits three seconds for an acknowledgement.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn run(bot: &SlackBot, inbox: &Address<ChatInbox>) {
    let Some(app_token) = &bot.app_token else { return };
    let answers = SideQueue::default();
    tokio::join!(
        stay_connected(bot, app_token, inbox, &answers),
        answers.serve(ANSWERS_AT_ONCE, |message| buttons::answer(bot, message)),
    );
}

async fn stay_connected(
    bot: &SlackBot,
    app_token: &Secret,
    inbox: &Address<ChatInbox>,
    answers: &SideQueue<Value>,
) {
    loop {
        let began = Instant::now();
        if let Err(ConnectionFailure { reason, advice, wait }) =
            connection(bot, app_token, inbox, answers).await
        {
            bot.link.down(&reason, advice, wait).await;
        }
        sleep_until(began + BETWEEN_CONNECTIONS).await;
    }
}

/// Runs one connection. Returns `Ok` when Slack asks for a new connection, as it does every few hours.
async fn connection(
    bot: &SlackBot,
    app_token: &Secret,
    inbox: &Address<ChatInbox>,
    answers: &SideQueue<Value>,
) -> Result<(), ConnectionFailure> {
    let auth = bot.call(bot.request("auth.test", &bot.token)).await;
    let auth = auth.map_err(|failure| {
        ConnectionFailure::of(
            &failure,
            "Check SLACK_BOT_TOKEN in .env and restart the gateway. Alerts wait until then",
        )
    })?;
    let opened = bot.call(bot.request("apps.connections.open", app_token)).await;
    let opened = opened.map_err(|failure| {
        ConnectionFailure::of(
            &failure,
            "Check SLACK_APP_TOKEN in .env and restart the gateway. Alerts still go out",
        )
    })?;
    let profile = bot.link.profile.clone();
    let user = auth.id("user_id").unwrap_or_default();
    let me = SlackIdentity { profile, user, answers_in_thread: bot.answers_in_thread };
    let mut socket = Socket::open(&bot.rest.client, &opened.id("url").unwrap_or_default()).await?;
    let directory = UserDirectory::default();
    loop {
        let frame = socket.next().await?;
        match (frame["type"].as_str(), frame["reason"].as_str()) {
            (Some("hello"), _) => bot.link.up(&format!("@{}", auth.id("user").unwrap_or_default())),
            (Some("disconnect"), Some("link_disabled")) => {
                let reason = "Socket Mode was switched off".into();
                return Err(ConnectionFailure {
                    reason,
                    advice: "Switch it on in the app's settings",
                    wait: WAIT_AFTER_REFUSAL,
                });
            }
            (Some("disconnect"), _) => return Ok(()),
            _ => {}
        }
        let mut acknowledgement = json!({"envelope_id": frame["envelope_id"]});
        if frame["type"] == "interactive" {
            // The press counts even if the connection has just failed.
            let acknowledged = socket.send(&acknowledgement).await;
            if let Some(refusal) = buttons::obey(bot, inbox, &directory, &frame["payload"]).await {
                answers.push(refusal);
            }
            acknowledged?;
            continue;
        }
        let people = directory.look_up(bot, &me.people_in(&frame)).await;
        match me.read(&frame, &people) {
            Some(message)
                if frame["type"] == "slash_commands" && is_outside(bot, &message.place.chat.id).await =>
            {
                acknowledgement["payload"] =
                    json!({"text": "I cannot write here, so I did nothing. Add me with /invite first."})
            }
            Some(message) => {
                store(inbox, Receive(message)).await;
            }
            None => {}
        }
        if frame["envelope_id"].is_string() {
            socket.send(&acknowledgement).await?;
        }
    }
}

/// Whether the bot is not in the channel. A slash command can be typed there too, but the bot could not answer
/// it.
async fn is_outside(bot: &SlackBot, channel: &str) -> bool {
    let info =
        bot.request("conversations.info", &bot.token).query(&[("channel", channel)]).timeout(LOOKUP_TIMEOUT);
    match bot.call(info).await {
        Ok(info) => info.body["channel"]["is_member"] == false,
        Err(failure) => error_code(&failure) == Some("channel_not_found"),
    }
}
