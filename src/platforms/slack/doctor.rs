//! What `hermes doctor` asks Slack. It opens no socket and sends no message.

use super::SlackBot;
use crate::finding::{Finding, Level};

const ADD_SCOPE: &str = "Add it under OAuth & Permissions, and install the app again";
const SCOPES_TO_RECEIVE: [&str; 4] =
    ["app_mentions:read", "channels:history", "groups:history", "im:history"];
/// Optional scopes, each with what is lost without it.
const HELPFUL_SCOPES: [(&str, &str); 3] = [
    ("files:read", "the bot cannot read the files that people send"),
    ("users:read", "people are shown by their ids, and not by their names"),
    ("mpim:read", "/hermes cannot tell whether the bot is in a group chat"),
];

pub(super) async fn run(bot: &SlackBot, chats: &[String]) -> Vec<Finding> {
    let me = match bot.call(bot.request("auth.test", &bot.token)).await {
        Ok(me) => me,
        Err(failure) => {
            return vec![failure.finding(
                "the bot token was not accepted",
                "Put the Bot User OAuth Token in .env as SLACK_BOT_TOKEN",
            )];
        }
    };
    let [user, team] = ["user", "team"].map(|field| me.id(field).unwrap_or_default());
    let mut findings = vec![Finding::ok(format!("the token is that of @{user} in {team}"))];
    let lacks = |scope: &str| {
        me.header("x-oauth-scopes").is_some_and(|all| !all.split(',').any(|it| it.trim() == scope))
    };
    if lacks("chat:write") {
        findings.push(Finding::new(Level::Error, "the token lacks the scope chat:write", ADD_SCOPE));
    }
    if let Some(app_token) = &bot.app_token {
        let missing = SCOPES_TO_RECEIVE.into_iter().filter(|scope| lacks(scope));
        findings.extend(missing.map(|scope| {
            Finding::new(
                Level::Warning,
                format!("without the scope {scope}, some messages go unheard"),
                ADD_SCOPE,
            )
        }));
        let helpful = HELPFUL_SCOPES.into_iter().filter(|(scope, _)| lacks(scope));
        findings.extend(helpful.map(|(scope, loss)| {
            Finding::new(Level::Note, format!("without the scope {scope}, {loss}"), ADD_SCOPE)
        }));
        findings.push(match bot.call(bot.request("apps.connections.open", app_token)).await {
            Ok(_) => Finding::ok("the app token opens Socket Mode"),
            Err(failure) => failure.finding(
                "the app token was not accepted",
                "Put an app-level token with connections:write in .env as SLACK_APP_TOKEN",
            ),
        });
    }
    for chat in chats.iter().filter(|chat| chat.starts_with(['C', 'G'])) {
        findings.push(examine_channel(bot, &user, chat).await);
    }
    findings
}

async fn examine_channel(bot: &SlackBot, user: &str, chat: &str) -> Finding {
    let what = format!("the bot cannot post in {chat}");
    match bot.call(bot.request("conversations.info", &bot.token).query(&[("channel", chat)])).await {
        Ok(info) if info.body["channel"]["is_archived"] == true => {
            Finding::new(Level::Error, format!("{what}: it is archived"), "Choose another")
        }
        Ok(info) if info.body["channel"]["is_member"] == false => Finding::new(
            Level::Error,
            format!("{what}: it is no member"),
            format!("Write /invite @{user} there"),
        ),
        Ok(_) => Finding::ok(format!("the bot is in channel {chat}")),
        Err(failure) if failure.is_about_credentials() => {
            Finding::new(Level::Note, format!("{chat} cannot be checked: {}", failure.reason()), ADD_SCOPE)
        }
        Err(failure) => failure.finding(&what, &format!("Check the id, and write /invite @{user} there")),
    }
}
