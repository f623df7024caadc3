//! Sends through a group robot. Its limits are from developer.work.weixin.qq.com/document/path/91770.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::picture::Picture;
use hermes_actors::ports::SendRequest;
use reqwest::Method;
use serde_json::{Value, json};

use super::files::md5_hex;
use super::{INFO, linked, meaning_of};
use crate::platforms::common::errcode::{self, refusal};
use crate::platforms::common::group_robots::{GroupRobot, RobotKind, TokenPlace};
use crate::platforms::common::rest::Failure;
use crate::platforms::text::simple_markdown;

pub(super) const KIND: RobotKind =
    RobotKind { service: INFO.title, token_place: TokenPlace::QueryKey("key"), can_sign: false };

pub(super) const RATES: &[Rate] = &[Rate::new(20, 60)];
pub(super) const MAX_MARKDOWN_BYTES: usize = 4096;
const MAX_TEXT_BYTES: usize = 2048;
const MAX_PICTURE_BYTES: usize = 2 << 20;

/// A text with no styles needs no escapes, and goes as `text` if it is short enough for that.
pub(super) async fn send(robot: &GroupRobot, outgoing: &SendRequest<'_>) -> Result<(), Failure> {
    let part = linked(outgoing, MAX_MARKDOWN_BYTES);
    let text =
        if outgoing.may_ping { part.text().into() } else { simple_markdown::without_mentions(part.text()) };
    let (kind, content) = if part.is_plain() && text.len() <= MAX_TEXT_BYTES {
        ("text", text)
    } else {
        ("markdown", simple_markdown::render(&part, outgoing.may_ping))
    };
    post(robot, &json!({"msgtype": kind, kind: {"content": content}})).await
}

pub(super) async fn send_picture(robot: &GroupRobot, picture: &Picture) -> Result<(), Failure> {
    if picture.bytes.len() > MAX_PICTURE_BYTES || !["image/png", "image/jpeg"].contains(&picture.media_type) {
        return Err(refusal("a WeCom group robot takes only a PNG or a JPEG of up to 2 MB"));
    }
    let image = json!({"base64": BASE64_STANDARD.encode(&picture.bytes), "md5": md5_hex(&picture.bytes)});
    post(robot, &json!({"msgtype": "image", "image": image})).await
}

async fn post(robot: &GroupRobot, message: &Value) -> Result<(), Failure> {
    let reply = robot.rest.call(robot.rest.request(Method::POST, &[]).json(message)).await?;
    errcode::check(&robot.rest, reply.body, meaning_of).map(drop)
}
