//! What a message of an alert gets only when it is sent: its buttons and link, and for an edit its text.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::alert::controls::Controls;
use crate::model::alert::words::with_line;
use crate::model::alert::{AlertState, AlertTag, PostUpdate};
use crate::model::message::digest::Fits;
use crate::model::message::document::Document;
use crate::model::oncall::Roster;
use crate::ports::{Claim, LedgerStore, StoreResult};

#[derive(Default)]
pub(super) struct AlertParts {
    pub controls: Controls,
    /// For an edit: the earlier message, with a line that says how its alert stands now.
    pub replacement: Option<Document>,
    pub is_about_one_alert: bool,
}

pub(super) struct AlertReader<'a> {
    pub roster: &'a Roster,
    pub zone: &'a TimeZone,
    pub now: Timestamp,
    pub fits: Fits<'a>,
}

impl AlertReader<'_> {
    /// A message about several alerts has no buttons. It shows their ids, and a reply to it acts on them all.
    pub fn parts(
        &self,
        ledger: &mut dyn LedgerStore,
        head: &Claim,
        is_digest: bool,
    ) -> StoreResult<AlertParts> {
        let options = &head.outgoing.message.manner;
        let mut parts = AlertParts::default();
        parts.controls.is_urgent = options.is_urgent;
        let has_controls = !is_digest && options.follows.is_none();
        let Some(tag @ AlertTag { ids, update, .. }) = options.alert.as_ref().filter(|_| has_controls) else {
            return Ok(parts);
        };
        let [id] = ids[..] else { return Ok(parts) };
        let Some(alert) = ledger.alert(id)? else { return Ok(parts) };
        let chat = &head.outgoing.place.chat;
        if let Some(PostUpdate::Edit(message_id)) = update
            && let Some(document) = ledger.alert_post_document(id, chat, message_id)?
        {
            let document = with_line(&document, &Document::plain(alert.status(self.zone)));
            parts.replacement = Some(document).filter(|document| (self.fits)(document));
        }
        parts.is_about_one_alert = true;
        parts.controls.alert = Some(alert.standing(self.zone, tag));
        parts.controls.is_urgent &= alert.state == AlertState::Firing;
        // Nothing would ever take the buttons off a reply that only gives the news.
        if update.is_none() || parts.replacement.is_some() {
            let reader = self.roster.reader_of_chat(chat);
            parts.controls.buttons = alert.buttons();
            parts.controls.link = alert.link(&reader, self.now);
        }
        Ok(parts)
    }
}

/// An ack withdraws the pages in the lanes. This catches one that was elsewhere then: in a group, with the model, in
/// flight at a crash, or a dead letter.
pub(super) fn why_page_is_stale(ledger: &mut dyn LedgerStore, head: &Claim) -> StoreResult<Option<String>> {
    let Some(id) = head.outgoing.message.manner.page_of().filter(|_| head.sent_bytes == 0) else {
        return Ok(None);
    };
    Ok(ledger.alert(id)?.and_then(|alert| alert.why_pages_are_withdrawn()))
}
