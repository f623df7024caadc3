//! What the ledger does for a picture: queues it once its text is delivered, and records that it was given up.

use crate::ledger::Transaction;
use crate::model::event::{RunSpec, Stage, Work};
use crate::model::message::place::Place;
use crate::model::picture::{PictureFetch, PictureReply};
use crate::ports::{Claim, Features, Receipt, StoreResult};

/// `receipt` is that of the text's last part.
pub(crate) fn queue_under(
    ledger: &mut Transaction,
    claim: &Claim,
    receipt: &Receipt,
    features: Features,
) -> StoreResult<()> {
    let pictures = &claim.outgoing.message.manner.pictures;
    if pictures.is_empty() {
        return Ok(());
    }
    if let Some(why) = why_passed_over(receipt, features) {
        return ledger.note(claim.event, Stage::Picture, &format!("passed over, since {why}"));
    }
    for (index, picture) in pictures.iter().enumerate() {
        let then = picture.under(claim, receipt, features.threads_hang);
        let work = match picture.url.clone() {
            Some(url) => {
                let fetch = PictureFetch { route: claim.origin.route.clone(), url, then };
                Work::Run(RunSpec::Picture(fetch.into()))
            }
            None => Work::Send(then),
        };
        // The message's id keeps the label apart from those of the event's other chats, its finding and its replays.
        let label = format!("picture {}.{}", claim.delivery, index + 1);
        if let Some(ticket) = ledger.add_follow_up(claim.event, &label, &work)? {
            ledger.wake_for(&ticket);
        }
    }
    Ok(())
}

fn why_passed_over(receipt: &Receipt, features: Features) -> Option<String> {
    if !features.takes_pictures {
        Some(format!("{} takes no pictures", receipt.place.chat.platform))
    } else if receipt.together > 1 {
        Some("the text went in a digest".into())
    } else if receipt.is_edit {
        Some("the text went as an edit, which adds no message".into())
    } else {
        None
    }
}

/// Says in the record of the picture's text why `place` does not get the picture.
pub(crate) fn note_given_up(
    ledger: &mut Transaction,
    reply: &PictureReply,
    place: &Place,
    why: &str,
) -> StoreResult<()> {
    ledger.note_failure(reply.text_event, Stage::Picture, &format!("not sent to {place}: {why}"))
}
