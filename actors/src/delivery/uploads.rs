//! Sends pictures. A lane claims one when it has nothing else to send, and goes on while the upload runs beside it.
//!
//! A picture that fails is given up soon. It is never a dead letter, and it counts toward no outage.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::DeliveryDeps;
use super::batch::Batch;
use crate::ledger::{Transaction, Wakeup};
use crate::ledger_steps::pictures::note_given_up;
use crate::model::alert::controls::Controls;
use crate::model::message::place::Chat;
use crate::model::pacing::backoff;
use crate::model::picture::{Picture, PictureReply};
use crate::model::time::{after, rounded};
use crate::ports::{Claim, Receipt, Relation, SendOutcome, SendRequest, Settlement, StoreResult};
use crate::runtime::Phase;

/// Each upload holds its picture in memory.
const UPLOADS_PER_BOT: usize = 4;
const MAX_ATTEMPTS: u32 = 6;
/// A picture is given up if the platform asks for a longer wait, since the chat's later pictures wait behind it.
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(120);

/// One bot's uploads.
pub(super) struct Uploads {
    /// The chats that have an upload under way. Each has one at a time, so its pictures stay in order.
    chats: RefCell<HashSet<Chat>>,
    slots: Semaphore,
}

/// Lets the chat's lane claim its next picture, however the upload ends.
struct UploadGuard {
    deps: Rc<DeliveryDeps>,
    uploads: Rc<Uploads>,
    chat: Chat,
}

impl Drop for UploadGuard {
    fn drop(&mut self) {
        self.uploads.chats.borrow_mut().remove(&self.chat);
        self.deps.ledger.wake(Wakeup::Lane(self.chat.clone()));
    }
}

impl Uploads {
    pub fn new() -> Self {
        Self { chats: RefCell::default(), slots: Semaphore::new(UPLOADS_PER_BOT) }
    }

    pub fn is_busy_in(&self, chat: &Chat) -> bool {
        self.chats.borrow().contains(chat)
    }

    /// Returns at once. An upload that a shutdown cuts short stays in flight, and is made again after the start.
    pub fn start(self: &Rc<Self>, deps: &Rc<DeliveryDeps>, chat: &Chat, batch: Batch, reply: PictureReply) {
        self.chats.borrow_mut().insert(chat.clone());
        let guard = UploadGuard { deps: deps.clone(), uploads: self.clone(), chat: chat.clone() };
        actix::spawn(deps.shutdown.lanes.track_future(async move {
            let UploadGuard { deps, uploads, .. } = &guard;
            let Ok(outcome) = deps.shutdown.before(Phase::Halted, uploads.send(deps, &batch, &reply)).await
            else {
                return;
            };
            let claim = batch.head;
            let jitter = fastrand::f64();
            let settle = move |ledger: &mut Transaction| {
                record(ledger, &claim, &reply, &settlement(&claim, &reply, &outcome, ledger.now(), jitter))
            };
            deps.ledger.transact_with_retry(settle).await;
            deps.watchers.tell_subscribers();
        }));
    }

    async fn send(&self, deps: &DeliveryDeps, batch: &Batch, reply: &PictureReply) -> SendOutcome {
        let refused = |reason: &str| SendOutcome::Refused { reason: reason.into() };
        let claim = &batch.head;
        let Some(bot) = deps.profiles.bot(&claim.outgoing.place.chat) else {
            return refused("its platform is no longer set up");
        };
        if claim.crashes >= MAX_ATTEMPTS {
            return refused("the gateway stopped each time that it was sent");
        }
        let _slot = self.slots.acquire().await;
        let id = reply.id.clone();
        let stored = deps.ledger.transact_with_retry(move |ledger| ledger.attachment_bytes(&id)).await;
        let Some(Ok(picture)) = stored.map(Picture::read) else {
            return refused("the picture is no longer in the ledger");
        };
        let request = SendRequest {
            part: claim.outgoing.message.document.clone(),
            controls: Controls::default(),
            ..batch.request(0..0, Some(Relation::RepliesTo(&reply.replies_to)))
        };
        deps.lease.while_held(async { bot.platform.send_picture(&request, &picture).await }).await
    }
}

/// A wait that the platform asks for does not hold the lane, since uploads often have limits of their own.
fn settlement(
    claim: &Claim,
    reply: &PictureReply,
    outcome: &SendOutcome,
    now: Timestamp,
    jitter: f64,
) -> Settlement {
    let attempts = claim.failures.saturating_add(1);
    let given_up = |reason: String| Settlement::Dead { reason, in_doubt: false };
    let retry = |asked: Option<Duration>, in_doubt, reason: &str| {
        let delay = asked.unwrap_or_else(|| backoff(attempts, LONGEST_RETRY_WAIT, jitter));
        if attempts >= MAX_ATTEMPTS || delay > LONGEST_RETRY_WAIT {
            return given_up(format!("gave up at attempt {attempts}: {reason}"));
        }
        let reason = format!("{reason}; next attempt in {}", rounded(delay));
        Settlement::Retry { not_before: after(now, delay), holds_lane: false, in_doubt, reason }
    };
    match outcome {
        SendOutcome::Sent { place, message_id } => Settlement::Sent(Receipt {
            place: place.clone(),
            message_id: message_id.clone(),
            under: Some(reply.replies_to.clone()),
            is_edit: false,
            together: 1,
            mark: None,
            up_to: claim.outgoing.message.document.text().len(),
            is_last: true,
        }),
        SendOutcome::Retry { after, reason } => retry(*after, false, reason),
        SendOutcome::Unknown { reason } => retry(None, true, &format!("outcome unknown: {reason}")),
        SendOutcome::Refused { reason } | SendOutcome::MarkupRefused { reason } => given_up(reason.clone()),
        SendOutcome::Moved { .. } => given_up("the chat has moved since it got the text".into()),
    }
}

fn record(
    ledger: &mut Transaction,
    claim: &Claim,
    reply: &PictureReply,
    settlement: &Settlement,
) -> StoreResult<()> {
    if let Settlement::Dead { reason, .. } = settlement {
        // The message is released first, or the record would say that it may have arrived.
        ledger.settle(claim, &Settlement::Released { in_doubt: false })?;
        ledger.abandon(claim.event, reason)?;
        return note_given_up(ledger, reply, &claim.outgoing.place, reason);
    }
    ledger.settle(claim, settlement)?;
    // A reply to the picture then acts on its alerts, as a reply to the text does.
    if let (Settlement::Sent(receipt), Some(tag)) = (settlement, &claim.outgoing.message.manner.alert)
        && !receipt.message_id.is_empty()
    {
        for &alert in &tag.ids {
            ledger.add_alert_post(alert, claim, receipt, false)?;
        }
    }
    Ok(())
}
