//! Keeps an alert's messages in step with its state, in every chat that has one.

use std::collections::HashMap;

use jiff::tz::TimeZone;

use super::{messages, saving};
use crate::ledger::{Transaction, Wakeup};
use crate::model::alert::{Alert, AlertChange, AlertEntry, AlertState, AlertTag, PostUpdate};
use crate::model::event::{Class, Kind, Message, Mirror, Outgoing, Work};
use crate::model::message::place::{Chat, Place};
use crate::model::session::{Change, Entry};
use crate::ports::{AlertPost, Claim, Settlement, StoreResult};
use crate::profile::Profiles;

/// Each edit takes a send from its chat's pace, so of an alert with many repeats only the newest are edited.
const EDITS_PER_CHAT: usize = 10;

/// Which chats hear of an alert's new state. Their messages are edited, and a chat that has none to edit gets a short reply.
pub(super) enum Announcement {
    /// These chats are told in another way, and get only the edits.
    Everywhere { except: Vec<Chat> },
    /// These chats get nothing.
    OnlyOutside(Vec<Chat>),
    /// Nobody is to be disturbed, or a message of the alert's own follows.
    EditsOnly,
}

/// Also withdraws the alert's pages, unless it fires.
pub(super) fn show_new_state(
    ledger: &mut Transaction,
    profiles: &Profiles,
    alert: &Alert,
    announcement: &Announcement,
) -> StoreResult<()> {
    withdraw_pages(ledger, profiles, alert)?;
    let mut by_chat = HashMap::<_, Vec<_>>::new();
    for post in ledger.alert_posts(alert.id)? {
        by_chat.entry(post.place.chat.clone()).or_default().push(post);
    }
    for (chat, posts) in by_chat {
        if let Some(newest) = posts.first().filter(|_| keeps_alerts(profiles, &chat)) {
            update(ledger, profiles, alert, &newest.place, PostUpdate::Reply(newest.message_id.clone()))?;
            continue;
        }
        let may_reply = match announcement {
            Announcement::OnlyOutside(chats) if chats.contains(&chat) => continue,
            Announcement::OnlyOutside(_) => true,
            Announcement::Everywhere { except } => !except.contains(&chat),
            Announcement::EditsOnly => false,
        };
        let editable: Vec<_> = posts.iter().filter(|post| post.is_editable).take(EDITS_PER_CHAT).collect();
        for post in &editable {
            update(ledger, profiles, alert, &post.place, PostUpdate::Edit(post.message_id.clone()))?;
        }
        if let Some(newest) = posts.first().filter(|_| may_reply && editable.is_empty()) {
            update(ledger, profiles, alert, &newest.place, PostUpdate::Reply(newest.message_id.clone()))?;
        }
    }
    Ok(())
}

fn keeps_alerts(profiles: &Profiles, chat: &Chat) -> bool {
    profiles.bot(chat).is_some_and(|bot| bot.platform.traits().keeps_alerts)
}

/// What an edit says is decided when it is sent, so that a late one cannot show an old state.
fn update(
    ledger: &mut Transaction,
    profiles: &Profiles,
    alert: &Alert,
    place: &Place,
    update: PostUpdate,
) -> StoreResult<()> {
    let zone = &profiles.zone(&alert.identity.profile);
    let mut message = Message { untrusted: alert.details.is_untrusted, ..Message::plain(alert.news(zone)) };
    message.manner.stays_single = matches!(update, PostUpdate::Edit(_));
    message.manner.must_arrive = keeps_alerts(profiles, &place.chat);
    message.manner.alert =
        Some(AlertTag { ids: vec![alert.id], is_resolution: !alert.is_open(), update: Some(update) });
    let outgoing = Outgoing { place: place.clone(), class: Class::Update, mirror: Mirror::Off, message };
    messages::enqueue(ledger, alert, Kind::Notice, alert.state.word(), Work::Send(outgoing))?;
    Ok(())
}

/// A page to a platform that keeps alerts stays, since an attempt may have arrived. It then carries the new state.
fn withdraw_pages(ledger: &mut Transaction, profiles: &Profiles, alert: &Alert) -> StoreResult<()> {
    let Some(reason) = alert.why_pages_are_withdrawn() else { return Ok(()) };
    for (page, chat) in
        ledger.waiting_pages(alert.id)?.into_iter().filter(|(_, chat)| !keeps_alerts(profiles, chat))
    {
        ledger.withdraw_page(page, &reason)?;
        ledger.wake(Wakeup::Lane(chat));
    }
    Ok(())
}

/// Writes the alert's state into the session of each place that its messages were mirrored to.
pub(super) fn mirror_new_state(ledger: &mut Transaction, alert: &Alert, zone: &TimeZone) -> StoreResult<()> {
    let mut places = Vec::new();
    for AlertPost { place, mirror, .. } in ledger.alert_posts(alert.id)? {
        if mirror == Mirror::Off || places.contains(&place) {
            continue;
        }
        let text = format!("[Alert update: {}]\n{}", alert.identity.route, alert.news(zone));
        let change = Change::Mirror { text, creates_session: mirror == Mirror::CreatingSession };
        let entry = Entry::for_everyone(place.clone(), change, ledger.now());
        ledger.write_to_session(&Entry { untrusted: alert.details.is_untrusted, ..entry }, None)?;
        places.push(place);
    }
    Ok(())
}

/// Follows an attempt to send a message of an alert. The alert may have changed since the message was queued.
pub(crate) fn after_attempt(
    ledger: &mut Transaction,
    profiles: &Profiles,
    claim: &Claim,
    settlement: &Settlement,
    is_editable: bool,
) -> StoreResult<()> {
    let options = &claim.outgoing.message.manner;
    let Some(tag) = &options.alert else { return Ok(()) };
    for &id in &tag.ids {
        match settlement {
            Settlement::Sent(receipt) if receipt.is_edit && tag.update.is_some() => {}
            Settlement::Sent(receipt) => {
                // A message that says how things stand already needs no such line.
                let is_editable = is_editable && !tag.is_resolution && tag.update.is_none();
                ledger.add_alert_post(id, claim, receipt, is_editable)?;
                ledger.link_alert_to_chat(id, &receipt.place.chat)?;
                let is_kept =
                    keeps_alerts(profiles, &receipt.place.chat) && !tag.is_resolution && tag.update.is_none();
                if (is_editable || is_kept)
                    && ledger.alert_state(id)? != Some(AlertState::Firing)
                    && let Some(alert) = ledger.alert(id)?
                {
                    let how = if is_kept { PostUpdate::Reply } else { PostUpdate::Edit };
                    update(ledger, profiles, &alert, &receipt.place, how(receipt.message_id.clone()))?;
                }
            }
            Settlement::Dead { reason, .. } if options.posts_an_alert() => {
                let Some(mut alert) = ledger.alert(id)? else { continue };
                let detail = format!("{}: {reason}", claim.outgoing.place);
                let entry = AlertEntry::new(ledger.now(), AlertChange::Unreached, detail);
                saving::save(ledger, &mut alert, &[AlertEntry { event: Some(claim.event), ..entry }])?;
            }
            _ if options.is_urgent => {
                if let Some(alert) = ledger.alert(id)? {
                    withdraw_pages(ledger, profiles, &alert)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}
