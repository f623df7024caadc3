//! What an attempt to send means for a delivery.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::pacing::{after, backoff, until};
use crate::model::text::rounded;
use crate::ports::{Claim, SendOutcome, Settlement};

/// A weekend.
const GIVE_UP_AFTER: Duration = Duration::from_secs(48 * 3600);
/// So that a gateway that was switched off for days does not give up at its first failure.
const MIN_ATTEMPTS: u32 = 10;
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// Each of these attempts may put a copy in the chat.
const MAX_BACKOFF_IN_DOUBT: Duration = Duration::from_secs(600);
const MIN_RETRY_AFTER: Duration = Duration::from_millis(100);

/// `part` is the range of the document that was sent, and `jitter` is from 0 to 1.
pub(super) fn settlement(
    claim: &Claim,
    part: Range<usize>,
    outcome: SendOutcome,
    now: Timestamp,
    jitter: f64,
) -> Settlement {
    let document = &claim.outgoing.message.document;
    let failures = claim.failures.saturating_add(1);
    let retry = |delay: Duration, holds_lane, in_doubt, reason: String| {
        let failing_for = until(now, claim.failing_since.unwrap_or(now));
        if failing_for >= GIVE_UP_AFTER && failures >= MIN_ATTEMPTS {
            let reason = format!("gave up after {failures} attempts in {}: {reason}", rounded(failing_for));
            return Settlement::Dead { reason, in_doubt };
        }
        let reason = format!("{reason}; next attempt in {}", rounded(delay));
        Settlement::Retry { not_before: after(now, delay), holds_lane, in_doubt, reason }
    };
    match outcome {
        SendOutcome::Sent { chat, message_id } => Settlement::Sent {
            chat,
            message_id,
            up_to: part.end,
            is_last: document.text()[part.end..].trim().is_empty(),
        },
        SendOutcome::Retry { after: Some(delay), reason } => {
            retry(delay.clamp(MIN_RETRY_AFTER, GIVE_UP_AFTER), true, false, reason)
        }
        SendOutcome::Retry { after: None, reason } => {
            retry(backoff(failures, MAX_BACKOFF, jitter), false, false, reason)
        }
        SendOutcome::Unknown { reason } => retry(
            backoff(failures, MAX_BACKOFF_IN_DOUBT, jitter),
            false,
            true,
            format!("outcome unknown: {reason}"),
        ),
        SendOutcome::MarkupRefused { reason } if !document.slice(part.clone()).is_plain() => {
            Settlement::Rewritten {
                document: document.flattened_from(part.start),
                reason: format!("{reason}; sending it as plain text"),
            }
        }
        SendOutcome::Moved { to } if to != claim.outgoing.place.chat.id => Settlement::Released,
        SendOutcome::Moved { .. } => {
            Settlement::Dead { reason: "the chat moved to itself".into(), in_doubt: false }
        }
        SendOutcome::Refused { reason } | SendOutcome::MarkupRefused { reason } => {
            Settlement::Dead { reason, in_doubt: false }
        }
    }
}
