//! Records an attempt to send, with the mirrors, fallbacks and notices that follow from it.

use jiff::Timestamp;

use super::batch::Batch;
use super::{DeliveryDeps, phones};
use crate::alerts::posts;
use crate::ledger::Transaction;
use crate::ledger_steps::chat_moves::follow_move;
use crate::ledger_steps::pictures;
use crate::model::alert::AlertChange;
use crate::model::event::{Class, Kind, Mirror, Outgoing, State};
use crate::model::message::place::Chat;
use crate::model::names::EventId;
use crate::model::session::recall::MirrorSource;
use crate::model::session::{Change, Entry, labelled};
use crate::model::time::moment::today;
use crate::model::time::{after, duration_between};
use crate::notices::{Notices, Outage};
use crate::ports::{Claim, Receipt, Settlement, StoreResult};
use crate::profile::Profiles;

/// One or two failures are not worth a notice.
const FAILURES_BEFORE_NOTICE: u32 = 3;

/// An attempt that the ledger has yet to hear of.
pub(super) struct Attempt {
    /// The message that was sent, or each message of a digest.
    pub settled: Vec<(Claim, Settlement)>,
    /// The platform said that the chat has this new id.
    pub moved_to: Option<String>,
    /// What was sent can later be edited to say who has its alert.
    pub is_editable: bool,
    pub ended_at: Timestamp,
}

/// What recording one message's settlement found.
pub(super) struct Recorded {
    /// The state in which the message's event ended, if it did.
    ended: Option<State>,
    /// The id of the cron job whose brief has just died.
    undelivered_job: Option<String>,
}

impl Attempt {
    /// The batch's first message cannot be sent, and becomes a dead letter. The rest of its digest stays in the lane.
    pub fn not_made(Batch { head, packed, .. }: Batch, reason: String, now: Timestamp) -> Self {
        let mut settled = vec![(head, Settlement::Dead { reason, in_doubt: false })];
        settled.extend(packed.into_iter().map(|claim| (claim, Settlement::Released { in_doubt: false })));
        Self { settled, moved_to: None, is_editable: false, ended_at: now }
    }

    pub fn was_sent(&self) -> bool {
        matches!(self.settled.first(), Some((_, Settlement::Sent(_))))
    }

    pub fn record(
        &self,
        ledger: &mut Transaction,
        notices: &Notices,
        profiles: &Profiles,
        chat: &Chat,
    ) -> StoreResult<Vec<Recorded>> {
        let mut recorded = Vec::new();
        for (index, (claim, settlement)) in self.settled.iter().enumerate() {
            let redated = self.redated(settlement, ledger.now());
            let settled = settle(ledger, notices, claim, redated.as_ref().unwrap_or(settlement))?;
            if let (Settlement::Sent(receipt), Some(_), Some(bot)) =
                (settlement, settled.ended, profiles.bot(chat))
            {
                pictures::queue_under(ledger, claim, receipt, bot.platform.traits_in(&chat.id))?;
            }
            let may_be_billed = matches!(
                settlement,
                Settlement::Sent(_)
                    | Settlement::Retry { in_doubt: true, .. }
                    | Settlement::Dead { in_doubt: true, .. }
            );
            // A digest is one call, however many messages it holds.
            if index == 0
                && may_be_billed
                && profiles.bot(chat).is_some_and(|bot| bot.platform.traits().metering.is_some())
            {
                let today = today(ledger.now(), &profiles.zone(&chat.profile));
                phones::count_towards_cap(&mut **ledger, claim, today)?;
            }
            recorded.push(settled);
            posts::after_attempt(ledger, profiles, claim, settlement, self.is_editable)?;
        }
        if let Some(new_id) = &self.moved_to {
            follow_move(ledger, chat, new_id)?;
        }
        Ok(recorded)
    }

    /// Counts a retry's wait from now, since the clock may have been set after the attempt ended.
    fn redated(&self, settlement: &Settlement, now: Timestamp) -> Option<Settlement> {
        let Settlement::Retry { not_before, holds_lane, in_doubt, reason } = settlement else { return None };
        Some(Settlement::Retry {
            not_before: after(now, duration_between(self.ended_at, *not_before)),
            holds_lane: *holds_lane,
            in_doubt: *in_doubt,
            reason: reason.clone(),
        })
    }
}

fn settle(
    ledger: &mut Transaction,
    notices: &Notices,
    claim: &Claim,
    settlement: &Settlement,
) -> StoreResult<Recorded> {
    let Claim { event, origin, outgoing, .. } = claim;
    let chat = &outgoing.place.chat;
    let ended = ledger.settle(claim, settlement)?;
    let mut undelivered_job = None;
    match settlement {
        Settlement::Sent(receipt) if ended.is_some() => {
            enqueue_mirror(ledger, claim, receipt)?;
            notices.report_recovered(ledger, Outage::Lane(chat, Some(&origin.route)))?;
            notices.report_recovered(ledger, Outage::DeadLetters(origin, Some(chat)))?;
            notices.report_recovered(ledger, Outage::DeadLetters(origin, None))?;
            if ledger.has_room_in_backlog()? {
                notices.report_recovered(ledger, Outage::Backlog(origin))?;
            }
        }
        Settlement::Retry { reason, .. }
            if claim.failures + 1 >= FAILURES_BEFORE_NOTICE && origin.kind != Kind::Notice =>
        {
            let detail = format!("{reason}. Messages wait in order.");
            notices.report_failing(ledger, Outage::Lane(chat, Some(&origin.route)), &detail)?;
        }
        Settlement::Dead { reason, .. } => {
            if ended.is_some() {
                notices.report_dead(ledger, *event, origin, Some(chat), reason)?;
                copy_to_fallback(ledger, *event, outgoing, "refused this")?;
            }
            if origin.kind == Kind::Cron {
                undelivered_job = ledger.cron_job_of(*event)?;
            }
        }
        _ => {}
    }
    Ok(Recorded { ended, undelivered_job })
}

/// The mirror is committed with the receipt and written later, so it cannot be lost and cannot fail the delivery.
fn enqueue_mirror(ledger: &mut Transaction, claim: &Claim, receipt: &Receipt) -> StoreResult<()> {
    let Claim { event, origin, outgoing, .. } = claim;
    if outgoing.mirror == Mirror::Off {
        return Ok(());
    }
    let change = Change::Mirror {
        text: labelled(origin, &outgoing.message),
        creates_session: outgoing.mirror == Mirror::CreatingSession,
    };
    let entry = Entry {
        untrusted: outgoing.message.untrusted,
        source: Some(MirrorSource { event: event.0, delivery_id: origin.delivery_id.clone() }),
        ..Entry::for_everyone(receipt.place.clone(), change, ledger.now())
    };
    ledger.write_to_session(&entry, Some(*event))
}

/// In a lane that is down, copies to their fallbacks the messages that have waited long enough. They also stay in
/// the lane. Returns when the next message's fallback is due.
pub(super) fn fall_back_overdue(
    ledger: &mut Transaction,
    chat: &Chat,
    is_unconnected: bool,
) -> StoreResult<Option<Timestamp>> {
    let (overdue, next_due) = ledger.take_overdue(chat, is_unconnected)?;
    for (event, outgoing) in &overdue {
        copy_to_fallback(ledger, *event, outgoing, "cannot be reached")?;
    }
    Ok(next_due)
}

fn copy_to_fallback(
    ledger: &mut Transaction,
    event: EventId,
    outgoing: &Outgoing,
    why: &str,
) -> StoreResult<()> {
    let Some((fallback, _)) = &outgoing.message.manner.fallback else { return Ok(()) };
    if fallback.place == outgoing.place {
        return Ok(());
    }
    let mut message = outgoing.message.clone();
    message.manner.target = Some(fallback.label.clone());
    let work = fallback.standing_in(format!("{} {why}", outgoing.place)).alert(message);
    if let Some(ticket) = ledger.copy(event, &fallback.label, &work)? {
        ledger.wake_for(&ticket);
    }
    Ok(())
}

/// Once an attempt is committed, tells the log, the metrics, waiting requests and cron jobs.
pub(super) async fn announce(deps: &DeliveryDeps, attempt: &Attempt, recorded: Vec<Recorded>) {
    for ((claim, settlement), Recorded { ended, undelivered_job }) in attempt.settled.iter().zip(recorded) {
        log_and_count(deps, claim, settlement, ended);
        if let Some(state) = ended {
            deps.watchers.tell_ended(claim.event, state);
        }
        if let Some(job_id) = undelivered_job
            && let Settlement::Dead { reason, .. } = settlement
            && let Some(profile) = deps.profiles.get(&claim.origin.profile)
        {
            let reason = format!("{}: {reason}", claim.outgoing.place);
            profile.change_job(move |jobs| jobs.record_undelivered(&job_id, &reason)).await;
        }
    }
    deps.watchers.tell_subscribers();
}

fn log_and_count(deps: &DeliveryDeps, claim: &Claim, settlement: &Settlement, ended: Option<State>) {
    let Claim { event, origin, outgoing, accepted_at, .. } = claim;
    let platform = &outgoing.place.chat.platform;
    let now = deps.clock.now();
    if let Settlement::Retry { reason, .. } | Settlement::Rewritten { reason, .. } = settlement {
        tracing::warn!(%event, "Sending to {} failed: {reason}", outgoing.place);
        deps.metrics.count_failed_attempt(platform, false, now);
    }
    match ended {
        Some(State::Dead) => {
            deps.metrics.count_failed_attempt(platform, true, now);
            // These are the messages that an alert's timeline lists as unreached.
            if outgoing.message.manner.posts_an_alert() {
                deps.metrics.count_alert_action(AlertChange::Unreached);
            }
        }
        Some(State::Delivered) => {
            // Answers and notices stay out of the figure for how long an event takes.
            let is_alert =
                matches!(outgoing.class, Class::Page | Class::Alert) && origin.kind != Kind::Notice;
            deps.metrics.count_delivered(
                platform,
                is_alert.then(|| duration_between(*accepted_at, now)),
                now,
            );
            tracing::info!(%event, "Delivered to {}", outgoing.place);
        }
        _ => {}
    }
}
