//! Discord's messages in the core's terms.

use hermes_actors::model::access::{Incoming, Replied};
use hermes_actors::model::place::Place;
use serde_json::Value;

use crate::platforms::kit::words::{addressed, with_attachment};

/// A plain message and a reply. The other types are Discord's own remarks.
const WRITTEN_TYPES: [u64; 2] = [0, 19];

pub(super) fn is_from_a_person(message: &Value) -> bool {
    message["author"]["bot"] != true
        && message["webhook_id"].is_null()
        && WRITTEN_TYPES.iter().any(|it| message["type"] == *it)
}

/// `me` is the bot's id, and `role` that of its own role.
pub(super) fn read(
    message: &Value,
    place: Place,
    me: &str,
    role: Option<&str>,
    opens_threads: bool,
) -> Option<Incoming> {
    let (id, author, replied) = (message["id"].as_str()?, &message["author"], &message["referenced_message"]);
    let names = [format!("<@{me}>"), format!("<@!{me}>"), format!("<@&{}>", role.unwrap_or(me))];
    let (text, is_called) = addressed(message["content"].as_str()?, &names.each_ref().map(String::as_str));
    let reply_to = message["message_reference"]["message_id"]
        .as_str()
        .map(|id| Replied { message_id: id.into(), text: replied["content"].as_str().map(Into::into) });
    let in_group = message["guild_id"].is_string();
    let names = [&message["member"]["nick"], &author["global_name"], &author["username"]];
    Some(Incoming {
        id: format!("{me}:{id}"),
        in_group,
        sender_id: author["id"].as_str()?.into(),
        sender_name: names.into_iter().find_map(Value::as_str).unwrap_or_default().into(),
        text: with_attachment(text, message["attachments"].get(0).is_some()),
        addresses_bot: is_called || replied["author"]["id"] == me,
        sender_roles: message["member"]["roles"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect(),
        opens_thread: (opens_threads
            && in_group
            && is_called
            && place.thread.is_none()
            && reply_to.is_none())
        .then(|| id.into()),
        reply_to,
        place,
    })
}
