//! Reads the keys that say which of a route's events belong together: `coalesce`, `thread_key` and `session_key`.

use std::time::Duration;

use hermes_actors::model::event::group::{Coalesce, Waits};
use hermes_actors::model::route::template::Template;
use hermes_actors::model::route::{Mode, Threads};

use super::RouteKeys;
use crate::config::node::Node;

const DEFAULT_WINDOW: Duration = Duration::from_secs(30);
const DEFAULT_LONGEST_WAIT: Duration = Duration::from_secs(300);
const LEAST_SECONDS: f64 = 0.001;

/// Reads a grouping key, which is a field's dotted path or a template.
pub(super) fn key(node: &Node) -> Option<Template> {
    let written = node.verbatim().filter(|it| !it.trim().is_empty())?;
    let source = if written.contains('{') { written } else { format!("{{{}}}", written.trim()) };
    Some(compile_checked(node, &source))
}

/// For a short template, in which a brace is always meant to name a field.
pub(super) fn compile_checked(node: &Node, source: &str) -> Template {
    let template = Template::compile(source);
    if template.has_literal_brace() {
        node.warn("a part of this is not filled in, and is the same for every event. Name each field as in {alerts.0.name}");
    }
    template
}

pub(super) fn coalesce(node: &Node, mode: &Mode) -> Option<Coalesce> {
    if !node.is_used() {
        return None;
    }
    if matches!(mode, Mode::Cron { .. }) {
        return node.error("a route cannot have both cron_job and coalesce. Remove one of them");
    }
    if !node.is_map() || !node.get("key").is_used() {
        return node.error(
            "expected a key that says which events belong together, as in coalesce: {key: repository.name}",
        );
    }
    node.expect_keys(&["key", "window_seconds", "max_wait_seconds"]);
    let waits = Waits {
        window: node.get("window_seconds").seconds(LEAST_SECONDS).unwrap_or(DEFAULT_WINDOW),
        longest: node.get("max_wait_seconds").seconds(LEAST_SECONDS).unwrap_or(DEFAULT_LONGEST_WAIT),
    };
    Some(Coalesce { key: key(&node.get("key"))?, waits })
}

/// Reads how events share a thread. A `thread_key` that is blank or `false` switches off the preset's key.
pub(super) fn threads(keys: &RouteKeys) -> Option<Threads> {
    let node = keys.get("thread_key");
    let on_update = keys.get("on_update");
    let edits = on_update.word(&["reply", "edit"]) == Some("edit");
    if !node.is_used() {
        for dependent in [on_update, keys.own.get("thread_ends_on")] {
            if dependent.is_used() {
                dependent.warn("this key has no effect without thread_key");
            }
        }
        return None;
    }
    Some(Threads {
        keys: node.items().iter().filter_map(key).collect(),
        edits,
        ends_on: keys.get("thread_ends_on").list(),
    })
}

pub(super) fn session_key(node: &Node, mode: &Mode) -> Option<Template> {
    if !node.is_used() {
        return None;
    }
    if !matches!(mode, Mode::Agent { .. }) {
        node.warn("this key has no effect, since the route runs no prompt of its own. Remove deliver_only or cron_job");
        return None;
    }
    key(node)
}
