//! The files in `assets`, by name.

macro_rules! files {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),+] };
}

pub(super) const FILES: &[(&str, &str)] = files![
    "address.js",
    "api.js",
    "base.css",
    "chats.js",
    "diagram.js",
    "dom.js",
    "event-filters.js",
    "event.js",
    "events.js",
    "health.js",
    "icon.svg",
    "index.html",
    "live.js",
    "local-chat.js",
    "main.js",
    "memory.js",
    "message.js",
    "pages.css",
    "pipeline.css",
    "pipeline.js",
    "plots.js",
    "preview.js",
    "route.js",
    "routes.js",
    "session.js",
    "sign-in.js",
    "timeline.js",
    "widgets.css",
    "widgets.js",
    "words.js",
];
