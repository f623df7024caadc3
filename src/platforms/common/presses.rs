//! Hands the press of a button to the inbox.

use hermes_actors::inbox::{ChatInbox, Press, PressAnswer, Pressed};
use hermes_actors::model::alert::controls::Button;
use hermes_actors::model::session::access::Incoming;
use hermes_actors::runtime::Address;

use super::link::store;

/// How many presses a bot answers at a time.
pub const ANSWERS_AT_ONCE: usize = 8;

/// `data` comes from the presser's client, so it may be anything. Returns once the press is committed.
pub async fn press_button(inbox: &Address<ChatInbox>, from: Incoming, data: &str) -> PressAnswer {
    let Some(Button { kind, alert, fingerprint }) = Button::from_data(data) else {
        return PressAnswer::NotForUs;
    };
    let answer = store(inbox, Press { from, kind, on: Pressed::Alert(alert, fingerprint) }).await;
    answer.unwrap_or_else(|| PressAnswer::NotDone("That failed. The gateway's log says why.".into()))
}
