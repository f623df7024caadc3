//! Sends through a group robot (open.dingtalk.com/document/orgapp/custom-robots-send-group-messages).

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::SendRequest;
use jiff::Timestamp;
use reqwest::Method;
use ring::hmac;
use serde_json::{Value, json};

use super::INFO;
use super::content::Content;
use crate::platforms::common::errcode::{self, Meaning};
use crate::platforms::common::group_robots::{GroupRobot, RobotKind, TokenPlace};
use crate::platforms::common::rest::Failure;
use crate::platforms::text::words::LazyRegex;

pub(super) const KIND: RobotKind =
    RobotKind { service: INFO.title, token_place: TokenPlace::QueryKey("access_token"), can_sign: true };

/// How long DingTalk blocks a robot that has sent too fast.
const BLOCK: Duration = Duration::from_secs(10 * 60);
const QUOTA_WAIT: Duration = Duration::from_secs(3600);
/// This keeps the lists of ids within the space that a part leaves in the body.
const MAX_MENTIONS: usize = 50;
/// A name with the letters before its `@`, so that an email address can be told from a mention.
static MENTION: LazyRegex = LazyRegex::new("[A-Za-z0-9]*@[A-Za-z0-9_-]{1,64}");

pub(super) async fn send(
    robot: &GroupRobot,
    content: &Content,
    outgoing: &SendRequest<'_>,
) -> Result<(), Failure> {
    let mut message = json!({"msgtype": content.kind(), content.kind(): content.parameters()});
    if outgoing.may_ping {
        message["at"] = mentions(outgoing.part.text());
    }
    let mut request = robot.rest.request(Method::POST, &[]).json(&message);
    if let Some(key) = &robot.signing_key {
        let millis = Timestamp::now().as_millisecond().to_string();
        request = request.query(&[("timestamp", &millis), ("sign", &signature(key, &millis))]);
    }
    errcode::check(&robot.rest, robot.rest.call(request).await?.body, meaning_of).map(drop)
}

fn signature(key: &Secret, millis: &str) -> String {
    let signed = format!("{millis}\n{}", key.expose());
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.expose().as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, signed.as_bytes()))
}

/// DingTalk pings only those whom `at` lists, whatever the text says.
fn mentions(text: &str) -> Value {
    let found = MENTION.split(text).into_iter().filter(|(_, is_match)| *is_match);
    let mut names: BTreeSet<_> = found.filter_map(|(name, _)| name.strip_prefix('@')).collect();
    let is_at_all = names.remove("all");
    // A user ID may be all digits too, so such a name goes into both lists.
    let is_mobile = |name: &&str| name.len() == 11 && name.chars().all(|c| c.is_ascii_digit());
    let users: Vec<_> = names.into_iter().take(MAX_MENTIONS).collect();
    let mobiles: Vec<_> = users.iter().copied().filter(is_mobile).collect();
    json!({"isAtAll": is_at_all, "atUserIds": users, "atMobiles": mobiles})
}

fn meaning_of(code: i64, words: &str) -> Meaning {
    match code {
        130_101 | 410_100 => {
            Meaning::Wait(BLOCK, "DingTalk blocks a robot for 10 minutes after 20 messages in a minute")
        }
        90_030 => Meaning::Wait(QUOTA_WAIT, "The organization has used up its quota of robot messages"),
        // A missing keyword is the fault of this message, and must not hold up the next.
        310_000 if words.contains("keyword") || words.contains("关键词") => Meaning::Refused,
        310_000 => {
            Meaning::NeedsFix("Check the robot's webhook_secret, its IP list, and this machine's clock")
        }
        300_001 | 300_005 | 400_101 | 400_102 => {
            Meaning::NeedsFix("Check the robot's webhook_url, and that the robot is switched on")
        }
        _ => Meaning::Refused,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_mentions_and_an_email_address_is_not() {
        assert_eq!(
            mentions("请@manager7 看 @13800138000, ops@example.com @all"),
            json!({"isAtAll": true, "atUserIds": ["13800138000", "manager7"], "atMobiles": ["13800138000"]})
        );
    }
}
