//! Explains events to people: what became of one, and what would. The commands and the API share it.

pub mod preview;
pub mod story;
pub mod trial;

use hermes_actors::model::place::Place;

/// What to do about a mirror that finds no session.
pub fn session_advice(place: &Place) -> String {
    let first = match place.chat.platform.as_str() {
        crate::platforms::local::NAME => format!("Say something with: hermes chat --chat {}", place.chat.id),
        _ => format!("Write anything to the bot in {place}"),
    };
    format!("{first}, or give the route mirror_creates_session: true. Later deliveries are then mirrored")
}
