//! Sends one chat's messages in order, a part at a time: claim, send, settle.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::outcome::settlement;
use crate::model::event::{CRASH_LIMIT, Class, Kind, Mirror, State};
use crate::model::pacing::{Window, until};
use crate::model::place::Chat;
use crate::model::recall::Source;
use crate::model::route::TargetError;
use crate::model::session::{Change, Entry, labelled};
use crate::notices::Trouble;
use crate::pipeline::Pipeline;
use crate::ports::{
    Claim, LedgerStore, Limits, NextDelivery, Platform, SendOutcome, Settlement, StoreResult,
};
use crate::runtime::{Bell, Phase};
use crate::scheduler::job_of;

/// A blip is not worth a notice.
const FAILURES_BEFORE_NOTICE: u32 = 3;
const UNCONNECTED_BEFORE_NOTICE: Duration = Duration::from_secs(30);
const PACING_MEMORY: Duration = Duration::from_secs(60);

pub(super) async fn run(shared: Rc<Shared>, chat: Chat, bell: Bell) {
    // A profile that is not served now keeps its messages for when it is.
    if shared.pipeline.profile(&chat.profile).is_none() {
        return;
    }
    let platform = shared.pipeline.channel(&chat).map(|channel| channel.platform.clone());
    let limits = platform.as_ref().map_or(Limits::NONE, |platform| platform.limits(&chat.id));
    Lane { shared, chat, bell, platform, limits, window: Window::default() }.run().await;
}

struct Lane {
    shared: Rc<Shared>,
    chat: Chat,
    bell: Bell,
    platform: Option<Arc<dyn Platform>>,
    limits: Limits,
    window: Window,
}

/// An attempt that the ledger has yet to hear of.
struct Attempt {
    claim: Claim,
    settlement: Settlement,
    moved_to: Option<String>,
}

impl Lane {
    /// Returns `None` when a shutdown cut a wait short.
    async fn run(mut self) -> Option<()> {
        let pipeline = self.shared.pipeline.clone();
        let phases = &pipeline.phases;
        let mut attempt = None;
        loop {
            // A busy lane settles one part and claims the next in a single commit.
            let may_send = self.is_ready() && !phases.has_reached(Phase::Halted);
            match self.commit(attempt.take(), may_send).await {
                Some(NextDelivery::Claimed(claim)) => attempt = Some(self.attempt(*claim).await),
                Some(NextDelivery::NotBefore(due)) => {
                    let _ = phases
                        .before(Phase::Flushing, timeout(until(due, pipeline.now()), self.bell.rung()))
                        .await?;
                }
                Some(NextDelivery::Empty) => {
                    phases.before(Phase::Flushing, self.bell.rings_soon()).await?.then_some(())?
                }
                None if phases.has_reached(Phase::Halted) => return None,
                None => phases.before(Phase::Flushing, self.until_ready()).await?,
            }
        }
    }

    fn pacing_delay(&self) -> Duration {
        let now = self.shared.pipeline.now();
        self.limits.per_chat.iter().map(|&rate| self.window.delay(rate, now)).max().unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        let is_connected =
            self.platform.as_ref().is_none_or(|platform| platform.connected().now_or_never().is_some());
        is_connected && self.pacing_delay().is_zero()
    }

    async fn until_ready(&mut self) {
        if let Some(platform) = &self.platform
            && timeout(UNCONNECTED_BEFORE_NOTICE, platform.connected()).await.is_err()
        {
            let (pipeline, chat) = (self.shared.pipeline.clone(), self.chat.clone());
            let detail = "the bot is not connected; the gateway's log says why. Messages wait in order.";
            let report = move |ledger: &mut dyn LedgerStore| {
                pipeline.report_failing(ledger, Trouble::Lane(&chat), detail)
            };
            self.shared.pipeline.ledger.insist(report).await;
            platform.connected().await;
        }
        sleep(self.pacing_delay()).await;
        // If the clock was set back, the window would otherwise hold the lane for as long.
        self.window.forget_after(self.shared.pipeline.now());
    }

    /// Records `attempt`, and claims the next delivery if asked to.
    async fn commit(&self, attempt: Option<Attempt>, claim_next: bool) -> Option<NextDelivery> {
        if attempt.is_none() && !claim_next {
            return None;
        }
        let (pipeline, chat) = (self.shared.pipeline.clone(), self.chat.clone());
        let attempt = attempt.map(Arc::new);
        let recorded = attempt.clone();
        let work = move |ledger: &mut dyn LedgerStore| {
            let ended = recorded.as_ref().map(|attempt| record(&pipeline, ledger, attempt)).transpose()?;
            Ok((ended.flatten(), claim_next.then(|| ledger.claim_delivery(&chat)).transpose()?))
        };
        let (ended, next) = self.shared.pipeline.ledger.insist(work).await;
        if let Some(attempt) = attempt {
            self.announce(&attempt, ended);
            self.note_in_job(&attempt).await;
        }
        next
    }

    async fn note_in_job(&self, Attempt { claim, settlement, .. }: &Attempt) {
        let pipeline = &self.shared.pipeline;
        if let (Settlement::Dead { reason, .. }, Some(id), Some(profile)) =
            (settlement, job_of(&claim.origin), pipeline.profile(&self.chat.profile))
        {
            let (id, reason) = (id.to_owned(), format!("{}: {reason}", claim.outgoing.place));
            pipeline.change_job(profile, move |jobs| jobs.record_undelivered(&id, &reason)).await;
        }
    }

    fn announce(&self, Attempt { claim, settlement, .. }: &Attempt, ended: Option<State>) {
        let (pipeline, event, place) = (&self.shared.pipeline, claim.event, &claim.outgoing.place);
        if let Settlement::Retry { reason, .. } | Settlement::Rewritten { reason, .. } = settlement {
            tracing::warn!(%event, "Sending to {place} failed: {reason}");
            pipeline.metrics.count_failed_attempt(&self.chat.platform, false, pipeline.now());
        }
        if ended == Some(State::Dead) {
            pipeline.metrics.count_failed_attempt(&self.chat.platform, true, pipeline.now());
        }
        if ended == Some(State::Delivered) {
            let took =
                (claim.outgoing.class == Class::Alert).then(|| until(pipeline.now(), claim.accepted_at));
            pipeline.metrics.count_delivered(&self.chat.platform, took, pipeline.now());
            tracing::info!(%event, "Delivered to {place}");
            if claim.outgoing.mirror != Mirror::Off {
                pipeline.offer_owed(&self.chat.profile);
            }
        }
        if let Some(state) = ended
            && let Some(watcher) = self.shared.watchers.borrow_mut().remove(&event)
        {
            let _ = watcher.send(state);
        }
        pipeline.settled.send_replace(());
    }

    async fn attempt(&mut self, claim: Claim) -> Attempt {
        let unsent = |claim, settlement| Attempt { claim, settlement, moved_to: None };
        let dead = |reason: String| Settlement::Dead { reason, in_doubt: false };
        let Some(platform) = self.platform.clone() else {
            let Chat { platform, profile, .. } = self.chat.clone();
            return unsent(claim, dead(TargetError::NoPlatform { platform, profile }.to_string()));
        };
        if claim.crashes >= CRASH_LIMIT {
            return unsent(claim, dead(format!("the gateway crashed {CRASH_LIMIT} times while sending it")));
        }
        let document = &claim.outgoing.message.document;
        let Some(range) = document.next_part(claim.sent_bytes, self.limits.part_units) else {
            return unsent(claim, dead("the message is empty".into()));
        };
        let pipeline = self.shared.pipeline.clone();
        if pipeline.phases.before(Phase::Halted, self.take_turn()).await.is_none() {
            return unsent(claim, Settlement::Released);
        }
        let mut part = document.slice(range.clone());
        if let Some(repeat) = claim.repeat {
            part = part.under(repeat.line());
        }
        let outcome = platform.send(&claim.outgoing.place, &part).await;
        if !self.limits.per_chat.is_empty() {
            // Counted from the answer, which is never earlier than the platform's own count.
            self.window.record(pipeline.now(), PACING_MEMORY);
        }
        let moved_to = if let SendOutcome::Moved { to } = &outcome { Some(to.clone()) } else { None };
        Attempt {
            settlement: settlement(&claim, range, outcome, pipeline.now(), fastrand::f64()),
            claim,
            moved_to,
        }
    }

    /// Waits for the bot's own rate, which all its chats share.
    async fn take_turn(&self) {
        let Some(rate) = self.limits.per_bot else { return };
        loop {
            let delay = {
                let (now, mut windows) = (self.shared.pipeline.now(), self.shared.bot_windows.borrow_mut());
                let window =
                    windows.entry((self.chat.profile.clone(), self.chat.platform.clone())).or_default();
                window.forget_after(now);
                match window.delay(rate, now) {
                    Duration::ZERO => return window.record(now, rate.period),
                    delay => delay,
                }
            };
            sleep(delay).await;
        }
    }
}

/// Settles the attempt, with the mirror and the notices that follow from it.
fn record(
    pipeline: &Pipeline,
    ledger: &mut dyn LedgerStore,
    attempt: &Attempt,
) -> StoreResult<Option<State>> {
    let Attempt { claim, settlement, moved_to } = attempt;
    let (origin, outgoing, chat) = (&claim.origin, &claim.outgoing, &claim.outgoing.place.chat);
    let ended = ledger.settle(claim, settlement)?;
    match settlement {
        Settlement::Sent { chat: real_id, .. } if ended.is_some() => {
            if outgoing.mirror != Mirror::Off {
                let text = labelled(origin, &outgoing.message);
                let change =
                    Change::Mirror { text, creates_session: outgoing.mirror == Mirror::CreatingSession };
                let entry = Entry {
                    untrusted: outgoing.message.untrusted,
                    source: Some(Source { event: claim.event.0, delivery_id: origin.delivery_id.clone() }),
                    ..Entry::for_everyone(outgoing.place.in_chat(real_id), change, pipeline.now())
                };
                ledger.owe(&entry, Some(claim.event))?;
            }
            pipeline.report_recovered(ledger, Trouble::Lane(chat))?;
            pipeline.report_recovered(ledger, Trouble::DeadLetters(origin, Some(chat)))?;
            pipeline.report_recovered(ledger, Trouble::DeadLetters(origin, None))?;
        }
        Settlement::Retry { reason, .. }
            if claim.failures + 1 >= FAILURES_BEFORE_NOTICE && origin.kind != Kind::Notice =>
        {
            pipeline.report_failing(
                ledger,
                Trouble::Lane(chat),
                &format!("{reason}. Messages wait in order."),
            )?;
        }
        Settlement::Dead { reason, .. } if ended.is_some() => {
            pipeline.report_dead(ledger, claim.event, origin, Some(chat), reason)?;
        }
        _ => {}
    }
    if let Some(to) = moved_to {
        pipeline.follow_move(ledger, chat, to)?;
    }
    Ok(ended)
}
