//! Classifies Feishu's replies. Each has a `code`, which says more than its HTTP status does.
//!
//! The codes are from open.feishu.cn/document: `server-docs/im-v1/message/create` and `reply`,
//! `server-docs/api-call-guide/generic-error-code`, and `client-docs/bot-v3/add-custom-bot`.

use std::time::Duration;

use hermes_actors::model::secret::Secret;
use reqwest::RequestBuilder;

use crate::platforms::common::rest::{Failure, Reply, Rest};

/// The app's, a chat's or a robot's rate was exceeded.
const RATE_LIMITS: &[i64] = &[99_991_400, 230_020, 11_232];
/// The server that hands out sockets is busy or has failed (`ws/const.py` in lark-oapi).
const SERVER_FAULTS: &[i64] = &[1, 1_000_040_343];
/// An earlier request for this message is still being worked on.
const STILL_SENDING: i64 = 230_049;
const MISSING_PERMISSION: i64 = 99_991_672;
/// The tenant token is missing, invalid or expired.
const TOKEN_ERRORS: &[i64] = &[99_991_661, 99_991_663, 99_991_664, 99_991_665];
/// The message is too long, its card is invalid, or a robot could not read it.
const CARD_ERRORS: &[i64] = &[230_025, 230_099, 9_499, 11_246];
/// A thread or its first message is gone, or takes no replies.
const PARENT_ERRORS: &[i64] = &[230_011, 230_019, 230_050, 230_054, 230_071, 230_072];
/// Errors about the settings, each with what to do. Messages wait until the operator has done it.
const SETUP_ERRORS: &[(i64, &str)] = &[
    (MISSING_PERMISSION, "Add the permission, and publish a new version of the app"),
    (230_006, "Add the Bot feature to the app, and publish a new version"),
    (19_001, "Check the robot's address"),
    (19_021, "Check the robot's secret, and this machine's clock"),
    (19_022, "Add this machine's address to the robot's IP allow-list"),
];
/// Refusals of one message, each with what to do.
const ADVICE: &[(i64, &str)] = &[
    (230_002, "Add the bot to the group"),
    (230_013, "Add the person to the app's availability, and publish a new version"),
    (19_024, "Put one of the robot's keywords in the message, or use a signature instead of keywords"),
];

/// Makes one call. `token` is masked in errors, as are the secrets that `rest` knows.
pub(super) async fn call(
    rest: &Rest,
    request: RequestBuilder,
    token: Option<&Secret>,
) -> Result<Reply, Failure> {
    let (reply, retry_after) = rest.exchange(request).await?;
    classify(rest, reply, retry_after, token)
}

pub(super) fn classify(
    rest: &Rest,
    mut reply: Reply,
    retry_after: Option<Duration>,
    token: Option<&Secret>,
) -> Result<Reply, Failure> {
    for field in ["msg", "message", "error"] {
        if let Some((token, words)) = token.zip(reply.body[field].as_str()) {
            reply.body[field] = token.mask_in(words).into();
        }
    }
    match reply.body["code"].as_i64() {
        Some(0) if reply.is_success() => Ok(reply),
        Some(code) => Err(failure(rest, code, reply, retry_after)),
        None => {
            rest.classify(reply, retry_after)?;
            Err(Failure::Unconfirmed("Feishu's reply could not be read".into()))
        }
    }
}

fn failure(rest: &Rest, code: i64, reply: Reply, retry_after: Option<Duration>) -> Failure {
    let advice_in = |table: &'static [(i64, &str)]| table.iter().find(|it| it.0 == code).map(|it| it.1);
    let mut reason = format!("{code} {}", rest.masked(reply.body["msg"].as_str().unwrap_or_default()));
    if let Some(advice) = advice_in(SETUP_ERRORS).or(advice_in(ADVICE)) {
        reason = format!("{}. {advice}", reason.trim_end_matches('.'));
    }
    if RATE_LIMITS.contains(&code) || reply.status == 429 {
        let reset = reply.header("x-ogw-ratelimit-reset").and_then(|seconds| seconds.parse().ok());
        Failure::Unreached { reason, retry_after: reset.map(Duration::from_secs).or(retry_after) }
    } else if code == STILL_SENDING || reply.may_have_taken_effect() {
        Failure::Unconfirmed(reason)
    } else if SERVER_FAULTS.contains(&code) || matches!(reply.status, 408 | 500..) {
        Failure::Unreached { reason, retry_after }
    } else if TOKEN_ERRORS.contains(&code) || advice_in(SETUP_ERRORS).is_some() {
        Failure::Refused { reason, reply: reply.into() }.about_credentials()
    } else {
        Failure::Refused { reason, reply: reply.into() }
    }
}

fn is_among(failure: &Failure, codes: &[i64]) -> bool {
    failure.refusal().and_then(|reply| reply.body["code"].as_i64()).is_some_and(|code| codes.contains(&code))
}

pub(super) fn blames_token(failure: &Failure) -> bool {
    is_among(failure, TOKEN_ERRORS)
}

pub(super) fn blames_permission(failure: &Failure) -> bool {
    is_among(failure, &[MISSING_PERMISSION])
}

pub(super) fn blames_card(failure: &Failure) -> bool {
    is_among(failure, CARD_ERRORS)
}

pub(super) fn blames_parent(failure: &Failure) -> bool {
    is_among(failure, PARENT_ERRORS)
}
