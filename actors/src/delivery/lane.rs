//! Sends one chat's messages in order, a part or a digest at a time: claim, send, settle.
//!
//! ```text
//! Claim ──▶ Send ──▶ Claim, which also settles that send
//!   ├─────▶ WaitForPermit ──▶ Claim
//!   ├─────▶ WaitUntil ──────▶ Claim
//!   └─────▶ Idle ───────────▶ Claim, or the end
//! ```

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::DeliveryDeps;
use super::batch::{Batch, Batcher};
use super::outcome::{Sending, settlements};
use super::pace::{Pace, Reserve};
use super::permits::{SendPermit, SendPermits};
use super::record::{Attempt, announce, fall_back_overdue};
use crate::model::event::{CRASH_LIMIT, Class};
use crate::model::message::digest::MAX_MESSAGES;
use crate::model::message::place::Chat;
use crate::model::route::target::TargetError;
use crate::model::time::{after, duration_between};
use crate::notices::Outage;
use crate::ports::{Limits, NextDelivery, Platform, SendOutcome, SendRequest};
use crate::runtime::{Phase, SWEEP_INTERVAL, ShuttingDown, WakeSignal};

const UNCONNECTED_BEFORE_NOTICE: Duration = Duration::from_secs(30);
/// A bot that is only just connecting is not down, so fallbacks wait this long.
const UNCONNECTED_BEFORE_FALLBACK: Duration = Duration::from_secs(3);
/// A lane that has sent this many times without a pause has a backlog, and its commits are hurried.
const SENDS_OF_A_BACKLOG: usize = 8;

pub(super) struct Lane {
    deps: Rc<DeliveryDeps>,
    permits: Rc<SendPermits>,
    chat: Chat,
    signal: WakeSignal,
    /// `None` if the profile has no such platform. Each message is then a dead letter.
    platform: Option<Arc<dyn Platform>>,
    limits: Limits,
    pace: Pace,
    /// The last batch was a digest, so the rest of that backlog is packed too.
    is_packing: bool,
    /// This is halved when a digest is refused, until the message at fault goes alone.
    most_in_digest: usize,
    sends_in_a_row: usize,
}

enum LaneState {
    /// Settles the last attempt, and claims the next batch if a send is allowed now. A busy lane does both in one commit.
    Claim {
        unsettled: Option<Attempt>,
        permit: Option<SendPermit>,
    },
    Send(Box<ClaimedBatch>),
    /// The bot is not connected, or the chat's pace or the bot's allows no send yet.
    WaitForPermit,
    /// The next message is not due before this time.
    WaitUntil(Timestamp),
    /// The lane is empty, and stays for a while to remember its pace.
    Idle,
    Ended,
}

enum BotConnection {
    Connected,
    Unconnected,
}

struct ClaimedBatch {
    batch: Batch,
    batcher: Arc<Batcher>,
    permit: SendPermit,
}

impl LaneState {
    const LOOK_AGAIN: Self = Self::Claim { unsettled: None, permit: None };
}

impl Lane {
    pub fn new(deps: Rc<DeliveryDeps>, permits: Rc<SendPermits>, chat: Chat, signal: WakeSignal) -> Self {
        let platform = deps.profiles.bot(&chat).map(|bot| bot.platform.clone());
        let limits = platform.as_ref().map_or(Limits::NONE, |platform| platform.limits(&chat.id));
        let pace = Pace::new(limits.per_chat, limits.per_bot);
        Self {
            deps,
            permits,
            chat,
            signal,
            platform,
            limits,
            pace,
            is_packing: false,
            most_in_digest: MAX_MESSAGES,
            sends_in_a_row: 0,
        }
    }

    /// The large futures are boxed, so that a lane which only waits takes little memory.
    pub async fn run(mut self) -> Result<(), ShuttingDown> {
        let mut state = LaneState::LOOK_AGAIN;
        loop {
            state = match state {
                LaneState::Claim { unsettled, permit } => Box::pin(self.claim(unsettled, permit)).await,
                LaneState::Send(claimed) => Box::pin(self.send(*claimed)).await,
                LaneState::WaitForPermit => self.wait_for_permit().await?,
                LaneState::WaitUntil(due) => self.wait_until(due).await?,
                LaneState::Idle => self.idle().await?,
                LaneState::Ended => return Ok(()),
            };
        }
    }

    async fn claim(&mut self, unsettled: Option<Attempt>, permit: Option<SendPermit>) -> LaneState {
        self.sends_in_a_row =
            if unsettled.as_ref().is_some_and(Attempt::was_sent) { self.sends_in_a_row + 1 } else { 0 };
        let may_send = self.is_ready() && !self.deps.shutdown.has_reached(Phase::Halted);
        let permit = permit.or_else(|| self.permits.try_acquire()).filter(|_| may_send);
        let Some(permit) = permit else {
            if unsettled.is_some() {
                self.commit(unsettled, None).await;
            }
            return LaneState::WaitForPermit;
        };
        let batcher = Arc::new(self.batcher());
        self.signal.clear();
        match self.commit(unsettled, Some(batcher.clone())).await {
            Some(NextDelivery::Claimed(batch)) => {
                LaneState::Send(ClaimedBatch { batch: *batch, batcher, permit }.into())
            }
            Some(NextDelivery::NotBefore(due)) => LaneState::WaitUntil(due),
            Some(NextDelivery::Empty) | None => LaneState::Idle,
        }
    }

    async fn send(&mut self, ClaimedBatch { batch, batcher, mut permit }: ClaimedBatch) -> LaneState {
        if let Some(reply) = batch.head.outgoing.message.manner.picture.clone() {
            permit.count_send();
            self.pace.record_picture(self.deps.clock.steady_now());
            self.permits.uploads.start(&self.deps, &self.chat, batch, reply);
            return LaneState::LOOK_AGAIN;
        }
        let attempt = self.attempt(batch, &batcher, &mut permit).await;
        LaneState::Claim { unsettled: Some(attempt), permit: None }
    }

    async fn wait_for_permit(&self) -> Result<LaneState, ShuttingDown> {
        let shutdown = &self.deps.shutdown;
        shutdown.fail_from(Phase::Halted)?;
        // The lane may have been woken ahead of a commit, for an event that the ledger then refused.
        if !self.pace.remembers_sends() && self.is_empty().await {
            return Ok(LaneState::Ended);
        }
        if !self.is_ready() {
            let is_connected = shutdown.before(Phase::Flushing, Box::pin(self.wait_for_connection())).await?;
            if !is_connected {
                return Ok(LaneState::Ended);
            }
            shutdown.before(Phase::Flushing, sleep(self.pace.delay(self.deps.clock.steady_now()))).await?;
        }
        let permit = shutdown.before(Phase::Halted, self.permits.acquire()).await?;
        Ok(LaneState::Claim { unsettled: None, permit })
    }

    async fn wait_until(&self, due: Timestamp) -> Result<LaneState, ShuttingDown> {
        let next_fallback = self.fall_back(BotConnection::Connected).await;
        let wait = duration_between(self.deps.clock.now(), next_fallback.map_or(due, |it| it.min(due)));
        self.deps.shutdown.before(Phase::Flushing, self.signal.wait_up_to(wait)).await?;
        Ok(LaneState::LOOK_AGAIN)
    }

    async fn idle(&mut self) -> Result<LaneState, ShuttingDown> {
        if !self.pace.remembers_sends() {
            return Ok(LaneState::Ended);
        }
        self.pace.rest();
        self.is_packing = false;
        let is_woken = self.deps.shutdown.before(Phase::Flushing, self.signal.wait_while_idle()).await?;
        Ok(if is_woken { LaneState::LOOK_AGAIN } else { LaneState::Ended })
    }

    fn is_ready(&self) -> bool {
        let is_connected =
            self.platform.as_ref().is_none_or(|platform| platform.connected().now_or_never().is_some());
        is_connected && self.pace.delay(self.deps.clock.steady_now()).is_zero()
    }

    async fn is_empty(&self) -> bool {
        let chat = self.chat.clone();
        self.deps.ledger.transact_with_retry(move |ledger| ledger.is_lane_empty(&chat)).await
    }

    /// Returns false if the lane's messages were all dropped or muted before the bot connected.
    async fn wait_for_connection(&self) -> bool {
        let Some(platform) = &self.platform else { return true };
        if timeout(UNCONNECTED_BEFORE_FALLBACK, platform.connected()).await.is_ok() {
            return true;
        }
        tokio::select! {
            () = platform.connected() => true,
            () = self.serve_fallbacks_until_empty() => false,
        }
    }

    /// While the bot is not connected, this sends fallbacks when they are due, and tells the operator once.
    async fn serve_fallbacks_until_empty(&self) {
        let mut notice_due = Some(Instant::now() + UNCONNECTED_BEFORE_NOTICE - UNCONNECTED_BEFORE_FALLBACK);
        while !self.is_empty().await {
            if notice_due.take_if(|due| *due <= Instant::now()).is_some() {
                self.report_unconnected().await;
            }
            let until_fallback = self
                .fall_back(BotConnection::Unconnected)
                .await
                .map(|due| duration_between(self.deps.clock.now(), due));
            let until_notice = notice_due.map(|due| due.saturating_duration_since(Instant::now()));
            let wait = until_fallback.into_iter().chain(until_notice).min().unwrap_or(SWEEP_INTERVAL);
            self.signal.wait_up_to(wait).await;
        }
    }

    async fn report_unconnected(&self) {
        let notices = self.deps.notices.clone();
        let chat = self.chat.clone();
        let detail = "the bot is not connected; the gateway's log says why. Messages wait in order.";
        self.deps
            .ledger
            .transact_with_retry(move |ledger| {
                notices.report_failing(ledger, Outage::Lane(&chat, None), detail)
            })
            .await;
    }

    /// Sends the fallbacks that are due, and returns when the next one is.
    async fn fall_back(&self, link: BotConnection) -> Option<Timestamp> {
        let is_unconnected = matches!(link, BotConnection::Unconnected);
        let chat = self.chat.clone();
        self.deps
            .ledger
            .transact_with_retry(move |ledger| fall_back_overdue(ledger, &chat, is_unconnected))
            .await
    }

    fn batcher(&self) -> Batcher {
        let now = self.deps.clock.now();
        let steady_now = self.deps.clock.steady_now();
        let as_date = |steady: Timestamp| after(now, duration_between(steady_now, steady));
        let takes_digests = self.platform.as_ref().is_some_and(|platform| platform.traits().takes_digests);
        Batcher {
            chat: self.chat.clone(),
            platform: self.platform.clone(),
            limits: self.limits,
            capacity: if self.is_packing {
                Some(1)
            } else {
                self.pace.capacity(steady_now).filter(|_| takes_digests)
            },
            most_in_digest: self.most_in_digest,
            reserve: self
                .pace
                .reserve(steady_now)
                .map(|it| Reserve { alerts_from: as_date(it.alerts_from), ..it }),
            notices_from: self.pace.next_notice(steady_now).map(as_date),
            // The end of an upload wakes the lane, so any later time will do.
            pictures_from: if self.permits.uploads.is_busy_in(&self.chat) {
                Some(after(now, SWEEP_INTERVAL))
            } else {
                self.pace.next_picture(steady_now).map(as_date)
            },
            are_notices_first: self
                .pace
                .notices_turn_in_storm(steady_now)
                .is_some_and(|turn| turn <= steady_now),
            roster: self.deps.routes.roster(&self.chat.profile),
            zone: self.deps.profiles.zone(&self.chat.profile),
            now,
        }
    }

    /// In one transaction, records `attempt` if there is one, and claims the next batch if there is a batcher.
    async fn commit(
        &self,
        attempt: Option<Attempt>,
        batcher: Option<Arc<Batcher>>,
    ) -> Option<NextDelivery<Batch>> {
        let attempt = attempt.map(Arc::new);
        let to_record = attempt.clone();
        let notices = self.deps.notices.clone();
        let profiles = self.deps.profiles.clone();
        let chat = self.chat.clone();
        let has_backlog = self.sends_in_a_row >= SENDS_OF_A_BACKLOG;
        let ledger = if has_backlog { &self.deps.ledger.hurried() } else { &self.deps.ledger };
        let committed = ledger.transact_with_retry(move |ledger| {
            let recorded = match &to_record {
                Some(attempt) => attempt.record(ledger, &notices, &profiles, &chat)?,
                None => Vec::new(),
            };
            let next = batcher.as_ref().map(|batcher| batcher.claim(&mut **ledger)).transpose()?;
            Ok((recorded, next))
        });
        let (recorded, next) = committed.await;
        if let Some(attempt) = attempt {
            announce(&self.deps, &attempt, recorded).await;
        }
        next
    }

    async fn attempt(&mut self, batch: Batch, batcher: &Batcher, permit: &mut SendPermit) -> Attempt {
        let Some(platform) = self.platform.clone() else {
            let Chat { platform, profile, .. } = self.chat.clone();
            return Attempt::not_made(
                batch,
                TargetError::NoPlatform { platform, profile }.to_string(),
                batcher.now,
            );
        };
        if batch.head.crashes >= CRASH_LIMIT {
            let reason = format!("the gateway crashed {CRASH_LIMIT} times while sending it");
            return Attempt::not_made(batch, reason, batcher.now);
        }
        if let Some(reason) = batch.over_cap.clone() {
            return Attempt::not_made(batch, reason, batcher.now);
        }
        let Some(range) = batcher.range(&batch) else {
            return Attempt::not_made(batch, "the message is empty".into(), batcher.now);
        };
        permit.count_send();
        let can_edit = platform.traits_in(&self.chat.id).can_edit;
        let relation = batch.relation(&range, can_edit);
        let request = batch.request(range.clone(), relation);
        let outcome = self.deps.lease.while_held(send_if_it_fits(&*platform, &request)).await;
        let ended_at = self.deps.clock.now();
        self.adjust_pace(&outcome, &batch);
        let moved_to = if let SendOutcome::Moved { to } = &outcome { Some(to.clone()) } else { None };
        let is_editable = can_edit && batch.is_alerts_last_part(&range);
        let is_metered = platform.traits().metering.is_some();
        let sending = Sending { batch: &batch, range, relation, claimed_at: batcher.now, is_metered };
        let settlements = settlements(&sending, outcome, ended_at, fastrand::f64());
        let claims = [batch.head].into_iter().chain(batch.packed);
        Attempt { settled: claims.zip(settlements).collect(), moved_to, is_editable, ended_at }
    }

    fn adjust_pace(&mut self, outcome: &SendOutcome, batch: &Batch) {
        let now = self.deps.clock.steady_now();
        let messages = batch.claims().count();
        let asked_to_wait = if let SendOutcome::Retry { after, .. } = outcome { *after } else { None };
        self.pace.record(asked_to_wait, now);
        match batch.head.outgoing.class {
            Class::Notice | Class::Update | Class::FollowUp => self.pace.record_notice(now),
            Class::Page | Class::Alert => {
                self.is_packing |= messages > 1;
                if matches!(outcome, SendOutcome::Sent { .. }) {
                    self.pace.record_delivered_alert(now);
                }
            }
            Class::Answer | Class::Picture => {}
        }
        match outcome {
            SendOutcome::Sent { .. } => {
                self.most_in_digest = self.most_in_digest.saturating_mul(4).min(MAX_MESSAGES)
            }
            SendOutcome::Refused { .. } | SendOutcome::MarkupRefused { .. } if messages > 1 => {
                self.most_in_digest = messages / 2;
            }
            _ => {}
        }
    }
}

/// A link's address can be longer than a whole message, and then no split makes it fit. After `MarkupRefused`, the
/// rest of the message is sent as plain text, which can be split anywhere.
async fn send_if_it_fits(platform: &dyn Platform, request: &SendRequest<'_>) -> SendOutcome {
    if !request.part.is_plain() && !platform.fits(&request.part) {
        return SendOutcome::MarkupRefused { reason: "its formatting is too long for one message".into() };
    }
    platform.send(request).await
}
