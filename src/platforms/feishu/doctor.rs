//! What `hermes doctor` asks Feishu. It opens no socket, which would take events from the gateway, and sends no
//! message.

use reqwest::Method;

use super::app::App;
use super::{Feishu, Sender, api, lookups};
use crate::finding::{Finding, Level};

const ADD_BOT: &str = "Check the id, and add the bot under the group's Settings, Bots";

pub(super) async fn run(feishu: &Feishu, chats: &[String]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut is_app_accepted = false;
    if let Some(app) = &feishu.app {
        match app.identity().await {
            Ok(me) => {
                is_app_accepted = true;
                findings.push(Finding::ok(format!("the app's bot is {}", me.name)));
                findings.push(examine_connection(app).await);
            }
            Err(failure) => findings.push(failure.finding(
                "the app was not accepted",
                "Check FEISHU_APP_ID and FEISHU_APP_SECRET in .env, and that the app has the Bot feature. \
                 An app on Lark needs FEISHU_DOMAIN=lark",
            )),
        }
    }
    for name in feishu.robots.chats() {
        findings.push(only_a_message_can_show(&format!("the robot '{name}' works"), name));
    }
    for chat in chats {
        match feishu.sender_for(chat) {
            Ok(Sender::App(app)) if is_app_accepted => findings.push(examine_chat(app, chat).await),
            Ok(_) => {}
            Err(why) => findings.push(Finding::new(
                Level::Error,
                format!("nothing can post in {chat}: {why}"),
                "Correct the target, or the settings",
            )),
        }
    }
    findings
}

async fn examine_connection(app: &App) -> Finding {
    match app.socket_endpoint().await {
        Ok(_) => Finding::ok("the app may open the long connection"),
        Err(failure) => failure.finding(
            "the app may not open the long connection",
            "Only a custom app can. Check that it is one, and is published",
        ),
    }
}

async fn examine_chat(app: &App, chat: &str) -> Finding {
    let is_group = chat.starts_with("oc_") && !lookups::is_private(app, chat).await;
    if !is_group {
        return only_a_message_can_show(&format!("the bot reaches {chat}"), chat);
    }
    let what = format!("the bot cannot post in {chat}");
    match app.call(app.request(Method::GET, &["im", "v1", "chats", chat, "members", "is_in_chat"])).await {
        Ok(reply) if reply.body["data"]["is_in_chat"] == false => {
            Finding::new(Level::Error, format!("{what}: it is no member"), ADD_BOT)
        }
        Ok(_) => Finding::ok(format!("the bot is in group {chat}")),
        Err(failure) if api::blames_permission(&failure) => Finding::new(
            Level::Note,
            format!("{chat} cannot be checked without the permission im:chat:readonly"),
            "Add it under Permissions & Scopes, and publish a new version of the app",
        ),
        Err(failure) => failure.finding(&what, ADD_BOT),
    }
}

fn only_a_message_can_show(what: &str, chat: &str) -> Finding {
    Finding::new(
        Level::Note,
        format!("only a message can show whether {what}"),
        format!("Try it with: hermes send --to feishu:{chat} test"),
    )
}
