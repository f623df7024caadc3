//! An alert's buttons, as an inline keyboard, and the answers to their presses.

use std::time::Duration;

use hermes_actors::inbox::{ChatInbox, PressAnswer};
use hermes_actors::model::alert::controls::Button;
use hermes_actors::model::text::head;
use hermes_actors::runtime::Address;
use serde_json::{Value, json};

use super::TelegramBot;
use super::updates::TelegramIdentity;
use crate::platforms::common::presses::press_button;

/// An answer holds 200 characters (core.telegram.org/bots/api#answercallbackquery). One is left for the ellipsis.
const ANSWER_CHARS: usize = 199;
/// Telegram refuses an answer that is much later than this.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns a message's `reply_markup`. An edit that has none removes the buttons.
pub(super) fn keyboard(buttons: &[Button]) -> Option<Value> {
    let key = |button: &Button| json!({"text": button.kind.label(), "callback_data": button.data()});
    let row: Value = buttons.iter().map(key).collect();
    // `json!` would copy the row.
    (!buttons.is_empty()).then(|| Value::from_iter([("inline_keyboard", vec![row])]))
}

/// Acts on a `callback_query`, and returns the request that answers it. Every press gets an answer, since the
/// button shows a spinner until then.
pub(super) async fn obey(me: &TelegramIdentity, inbox: &Address<ChatInbox>, query: &Value) -> Value {
    let answer = match me.presser(query) {
        Some(from) => press_button(inbox, from, query["data"].as_str().unwrap_or_default()).await,
        None => PressAnswer::NotForUs,
    };
    let mut request = json!({"callback_query_id": query["id"]});
    if let PressAnswer::Done(text) | PressAnswer::NotDone(text) = &answer {
        request["text"] = head(text, ANSWER_CHARS).into();
        // A refusal stays on the screen until it is dismissed, so that nobody takes it for an ack.
        request["show_alert"] = matches!(answer, PressAnswer::NotDone(_)).into();
    }
    request
}

/// The press has had its effect by now, so a failure costs only the notice on the presser's screen.
pub(super) async fn answer(bot: &TelegramBot, request: Value) {
    if let Err(failure) = bot.api.call("answerCallbackQuery", &request, ANSWER_TIMEOUT).await {
        tracing::debug!(profile = %bot.link.profile, "Telegram: a press got no answer: {}", failure.reason());
    }
}
