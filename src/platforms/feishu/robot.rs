//! Sends through a group's custom robot (open.feishu.cn/document/client-docs/bot-v3/add-custom-bot).

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::{SendOutcome, SendRequest};
use jiff::Timestamp;
use reqwest::Method;
use ring::hmac;
use serde_json::json;

use super::{INFO, api, cards};
use crate::platforms::common::group_robots::{GroupRobot, RobotKind, TokenPlace};
use crate::platforms::common::rest::Failure;
use crate::platforms::text::last_line::with_link;

pub(super) const KIND: RobotKind =
    RobotKind { service: INFO.title, token_place: TokenPlace::PathAfter("/hook/"), can_sign: true };

pub(super) async fn send_card(
    robot: &GroupRobot,
    outgoing: &SendRequest<'_>,
    may_ping: bool,
) -> Result<SendOutcome, Failure> {
    // Nobody would hear a button, so an alert gets its link.
    let part = with_link(&outgoing.part, outgoing.controls.link.as_deref());
    let mut message = json!({"msg_type": "interactive", "card": cards::render(&part, &[], may_ping)});
    if let Some(secret) = &robot.signing_key {
        let now = Timestamp::now().as_second();
        message["timestamp"] = now.to_string().into();
        message["sign"] = signature(secret, now).into();
    }
    api::call(&robot.rest, robot.rest.request(Method::POST, &[]).json(&message), None).await?;
    // Feishu does not tell a robot the message's id, and the key is as unique.
    Ok(outgoing.sent_as(outgoing.key))
}

/// The time and the secret are the key, and the signed message is empty.
fn signature(secret: &Secret, seconds: i64) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, format!("{seconds}\n{}", secret.expose()).as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, b""))
}
