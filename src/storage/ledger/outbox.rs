//! Queues messages, and records each attempt to send one. `settlement::effect` says what an attempt changes.

use hermes_actors::model::event::{Class, Outgoing, State};
use hermes_actors::model::message::lane_order::NOTICES_PER_CHAT;
use hermes_actors::model::message::place::{Chat, Place};
use hermes_actors::model::message::settlement;
use hermes_actors::model::message::settlement::MessageChange;
use hermes_actors::model::names::EventId;
use hermes_actors::model::time::after;
use hermes_actors::ports::{Claim, Delivered, OutboxStore, Settlement, StoreResult};

use super::rows::chat_key;
use super::{SqlLedger, backlog, events, mutes, receipts, threads, timeline, word_lists};
use crate::storage::db::{Sql, to_json};

/// The word of a `Repeat` if a chat has or may have had the event `?1` before, and otherwise NULL.
const EARLIER_DELIVERY: &str = "(SELECT CASE
    WHEN EXISTS (SELECT 1 FROM steps WHERE event = ?1 AND stage = 'delivered') THEN 'certain'
    WHEN in_doubt OR EXISTS (SELECT 1 FROM messages JOIN receipts ON message = messages.id WHERE event = ?1)
    THEN 'possible'
    END FROM events WHERE id = ?1)";

impl OutboxStore for SqlLedger {
    fn settle(&mut self, claim: &Claim, settlement: &Settlement) -> StoreResult<Option<State>> {
        let sql = "UPDATE outbox SET in_flight = FALSE, not_before = 0 WHERE message = ?1";
        let is_wanted = self.db.run(sql, [claim.delivery])? > 0;
        let effect = settlement::effect(claim, settlement, is_wanted);
        for key in effect.ended_threads {
            threads::end(self, &claim.origin, &claim.outgoing.place, key)?;
        }
        if let Settlement::Sent(receipt) = settlement {
            // A message that was dropped while it was in flight may have been removed too.
            if is_wanted || self.db.exists("SELECT 1 FROM messages WHERE id = ?1", [claim.delivery])? {
                receipts::add(self, claim, receipt)?;
            }
            if let Some(key) = effect.continued_thread {
                threads::begin_or_continue(self, claim, receipt, key)?;
            }
        }
        if let Some((stage, detail)) = &effect.step {
            timeline::add_if_kept(self, claim.event, stage.word(), detail, None)?;
        }
        change_message(self, claim, effect.message)
    }

    fn delivered(&mut self, chat: &Chat, message_id: &str) -> StoreResult<Vec<Delivered>> {
        receipts::delivered(self, chat, message_id)
    }
}

/// If the change ends the message's event, returns its state.
fn change_message(
    ledger: &mut SqlLedger,
    claim: &Claim,
    change: MessageChange,
) -> StoreResult<Option<State>> {
    let message = claim.delivery;
    match change {
        MessageChange::None => {}
        MessageChange::Advance { sent_bytes } => {
            let sql = "UPDATE outbox SET sent_bytes = ?2, repeat = all_repeat, crashes = 0, failures = 0,
                           failing_since = NULL, tried_key = NULL WHERE message = ?1";
            ledger.db.write(sql, (message, sent_bytes))?;
        }
        MessageChange::Wait { until, holds_lane, in_doubt, may_be_muted } => {
            let sql = "UPDATE outbox SET not_before = ?2, failures = failures + 1,
                           repeat = coalesce(repeat, CASE WHEN ?3 THEN 'possible' END),
                           failing_since = coalesce(failing_since, ?4)
                       WHERE message = ?1";
            ledger.db.write(sql, (message, until, in_doubt, ledger.now))?;
            if holds_lane {
                let (profile, platform, chat) = chat_key(&claim.outgoing.place.chat);
                ledger.absent.forget();
                let sql = "INSERT INTO holds VALUES (?1, ?2, ?3, ?4)
                           ON CONFLICT (profile, platform, chat) DO UPDATE SET until = excluded.until";
                ledger.db.write(sql, (profile, platform, chat, until))?;
            }
            if may_be_muted && mutes::is_muted(ledger, &claim.origin)? {
                mutes::count_event(ledger, &claim.origin)?;
                events::withdraw(ledger, claim.event, State::Muted, mutes::REASON)?;
            }
        }
        MessageChange::Rewrite(rewritten) => {
            word_lists::forget(ledger, claim.event)?;
            ledger
                .db
                .write("UPDATE messages SET json = ?2 WHERE id = ?1", (message, to_json(&rewritten)?))?;
        }
        MessageChange::MarkPossibleRepeat => {
            ledger.db.write(
                "UPDATE outbox SET repeat = coalesce(repeat, 'possible') WHERE message = ?1",
                [message],
            )?;
        }
        MessageChange::End { state, detail, in_doubt } => {
            if in_doubt {
                events::mark_in_doubt(ledger, claim.event)?;
            }
            ledger.db.write("DELETE FROM outbox WHERE message = ?1", [message])?;
            backlog::count(ledger, claim.event, -1)?;
            events::end(ledger, claim.event, state, &detail)?;
            return Ok(Some(state));
        }
    }
    Ok(None)
}

/// What is known of an event's earlier messages.
#[derive(Clone, Copy)]
pub(super) enum Past {
    None,
    Unknown,
}

/// Puts a message at the end of the lane of `place`.
pub(super) fn add(
    ledger: &mut SqlLedger,
    event: EventId,
    outgoing: &Outgoing,
    place: &Place,
    past: Past,
) -> StoreResult<()> {
    let class = outgoing.class.word();
    let sql = "INSERT INTO messages (event, class, mirror, thread, json) VALUES (?1, ?2, ?3, ?4, ?5)";
    let params = (event, class, outgoing.mirror.word(), &place.thread, to_json(&outgoing.message)?);
    ledger.db.write(sql, params)?;

    let (profile, platform, chat) = chat_key(&place.chat);
    let fallback_at = outgoing.message.manner.fallback.as_ref().map(|(_, wait)| after(ledger.now, *wait));
    let message = ledger.db.dialect().last_id;
    let repeat = match past {
        Past::None => "NULL",
        Past::Unknown => EARLIER_DELIVERY,
    };
    let sql = format!(
        "INSERT INTO outbox (message, profile, platform, chat, class, repeat, all_repeat, fallback_at, page_of)
         VALUES ({message}, ?2, ?3, ?4, ?5, {repeat}, {repeat}, ?6, ?7)"
    );
    let page_of = outgoing.message.manner.page_of();
    ledger.db.write(&sql, (event, profile, platform, chat, class, fallback_at, page_of))?;
    backlog::count(ledger, event, 1)?;
    let is_disposable =
        matches!(outgoing.class, Class::Notice | Class::Update | Class::FollowUp | Class::Picture);
    if is_disposable && !outgoing.message.manner.must_arrive {
        drop_old_notices(ledger, &place.chat, outgoing.class)?;
    }
    Ok(())
}

fn drop_old_notices(ledger: &mut SqlLedger, chat: &Chat, class: Class) -> StoreResult<()> {
    let sql = "SELECT event FROM outbox JOIN messages ON messages.id = message
               WHERE profile = ?1 AND platform = ?2 AND chat = ?3 AND outbox.class = ?4 AND NOT in_flight
               ORDER BY message DESC";
    let (profile, platform, chat) = chat_key(chat);
    let params = (profile, platform, chat, class.word());
    let newest_first = ledger.db.list(sql, params, 2 * NOTICES_PER_CHAT, |row| row.get("event"))?;
    for event in newest_first.into_iter().skip(NOTICES_PER_CHAT) {
        events::withdraw(ledger, event, State::Dropped, "newer notices wait for the same chat")?;
    }
    Ok(())
}
