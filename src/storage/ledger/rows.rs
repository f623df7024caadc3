//! Groups of columns that several tables have.

use hermes_actors::model::event::{Class, Kind, Mirror, Origin, Outgoing};
use hermes_actors::model::message::place::{Chat, Place};
use hermes_actors::model::names::ProfileName;
use hermes_actors::ports::StoreResult;

use crate::storage::db::Row;

/// For a query on `events`: when the event last came in or was replayed.
pub const ACCEPTED_AT: &str =
    "(SELECT max(at) FROM steps WHERE steps.event = events.id AND stage IN ('received', 'replayed'))";

/// The values of the columns `profile`, `platform` and `chat`.
pub fn chat_key(chat: &Chat) -> (&str, &str, &str) {
    (chat.profile.as_str(), &chat.platform, &chat.id)
}

/// The values of an event's columns `platform`, `chat` and `thread`.
pub fn place_columns(place: Option<&Place>) -> (Option<&str>, Option<&str>, Option<&str>) {
    match place {
        Some(Place { chat, thread, .. }) => (Some(&chat.platform), Some(&chat.id), thread.as_deref()),
        None => (None, None, None),
    }
}

pub fn profile(row: &Row) -> StoreResult<ProfileName> {
    row.parsed("profile", |name| name.parse().ok())
}

pub fn origin(row: &Row) -> StoreResult<Origin> {
    Ok(Origin {
        kind: row.parsed("kind", Kind::from_word)?,
        profile: profile(row)?,
        route: row.get("route")?,
        delivery_id: row.get("delivery_id")?,
    })
}

pub fn place(row: &Row) -> StoreResult<Place> {
    let platform: String = row.get("platform")?;
    let chat: String = row.get("chat")?;
    let thread: Option<String> = row.get("thread")?;
    Ok(Place::new(&profile(row)?, &platform, &chat, thread.as_deref()))
}

pub fn outgoing(row: &Row) -> StoreResult<Outgoing> {
    Ok(Outgoing {
        place: place(row)?,
        class: row.parsed("class", Class::from_word)?,
        mirror: row.parsed("mirror", Mirror::from_word)?,
        message: row.json("json")?,
    })
}
