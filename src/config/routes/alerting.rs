//! Reads a route's `alert`, `escalate` and `quiet_hours`.

use std::time::Duration;

use hermes_actors::model::alert::escalation::EscalationStep;
use hermes_actors::model::alert::quiet_hours::QuietHours;
use hermes_actors::model::alert::settings::{AlertFields, Alerting, DEFAULT_ACK_TIMEOUT, DEFAULT_EXPIRY};
use hermes_actors::model::event::Mirror;
use hermes_actors::model::route::Mode;
use hermes_actors::model::route::filter::Filter;
use hermes_actors::model::route::template::Template;

use super::targets::{TargetReader, expect_only_keys};
use super::{filters, storms};
use crate::config::node::Node;

const ALERT_KEYS: &[&str] = &[
    "when",
    "key",
    "title",
    "severity",
    "labels",
    "members",
    "resolved_when",
    "ack_timeout",
    "expire_after",
];
const MAX_STEPS: usize = 20;
const NEEDS_ALERT: &str =
    "this needs alerts to act on. Add alert: {key: …} to the route, or use an alerting preset";

pub(super) fn read(reader: &TargetReader, mirror: Mirror, public_url: Option<String>) -> Alerting {
    let route = &reader.keys.own;
    let own = route.get("alert");
    let key = |name: &str| own.get(name).or(reader.keys.preset.get("alert").get(name));
    let fields = is_on(reader).then(|| fields(reader, &key)).flatten();
    let escalate = route.get("escalate");
    let quiet = route.get("quiet_hours");
    if !is_on(reader) {
        if escalate.is_used() && !route.get("expect_every").is_used() {
            escalate.error::<()>(NEEDS_ALERT);
        }
        if quiet.is_used() {
            quiet.error::<()>(NEEDS_ALERT);
        }
    }
    let thread_key = route.get("thread_key");
    Alerting {
        fields,
        steps: steps(reader, &escalate, mirror),
        quiet_hours: quiet_hours(reader, &quiet),
        ack_timeout: length_or_never(&key("ack_timeout"), DEFAULT_ACK_TIMEOUT),
        expire_after: key("expire_after").duration().or(Some(DEFAULT_EXPIRY)),
        shares_thread: !thread_key.is_set() || thread_key.is_used(),
        public_url,
    }
}

/// A route that runs a cron job has no message of its own, so a preset gives it no alerts.
fn is_on(reader: &TargetReader) -> bool {
    let own = reader.keys.own.get("alert");
    let is_wanted = match own.raw() {
        None => reader.keys.preset.get("alert").is_used(),
        Some(_) => own.turns_feature_on(),
    };
    if is_wanted && matches!(reader.mode, Mode::Cron { .. }) {
        if own.is_set() {
            own.error::<()>("a route cannot have both cron_job and alert. Remove one of them");
        }
        return false;
    }
    is_wanted
}

fn fields<'n>(reader: &TargetReader, key: &dyn Fn(&str) -> Node<'n>) -> Option<AlertFields> {
    let own = reader.keys.own.get("alert");
    if own.is_map() {
        own.expect_keys(ALERT_KEYS);
    }
    let keys: Vec<_> = key("key").items().iter().filter_map(storms::key).collect();
    if keys.is_empty() {
        return own
            .error("expected a key that says which events are one alert, as in alert: {key: \"{name}\"}");
    }
    let resolved_when = filters::when(&key("resolved_when"), reader.home);
    if resolved_when.is_none() {
        own.note(
            "there is no resolved_when, so an alert ends only when someone resolves it, or when it expires",
        );
    }
    let members = path(&key("members"));
    if members.as_ref().is_some_and(|path| path.matches('*').count() > 1 || path.starts_with('*')) {
        return key("members")
            .error("expected a list and a field of its items, such as alerts.*.fingerprint");
    }
    Some(AlertFields {
        when: filters::when(&key("when"), reader.home),
        keys,
        titles: templates(&key("title")),
        severities: templates(&key("severity")),
        labels: path(&key("labels")),
        members,
        resolved_when,
    })
}

/// A title or a severity may be a constant, so only text with a dot and no space is taken for a field's path.
fn templates(node: &Node) -> Vec<Template> {
    let template = |item: &Node| {
        let written = item.verbatim()?;
        let is_path = written.contains('.') && !written.contains([' ', '{']);
        if is_path { storms::key(item) } else { Some(storms::compile_checked(item, &written)) }
    };
    node.items().iter().filter_map(template).collect()
}

fn path(node: &Node) -> Option<String> {
    let written = node.verbatim().filter(|_| node.is_used())?;
    filters::warn_of_json_path(node, written.trim());
    Some(written.trim().trim_matches(['{', '}']).into())
}

fn length_or_never(node: &Node, default: Duration) -> Option<Duration> {
    match node.text().map(|text| text.to_lowercase()).as_deref() {
        None => Some(default),
        Some("never" | "false" | "off") => None,
        Some(_) => node.duration(),
    }
}

fn steps(reader: &TargetReader, escalate: &Node, mirror: Mirror) -> Vec<EscalationStep> {
    let items = if escalate.is_used() { escalate.items() } else { Vec::new() };
    if items.len() > MAX_STEPS {
        escalate.error::<()>(format!("a route has at most {MAX_STEPS} steps. Remove some of them"));
    }
    items.iter().filter_map(|item| step(reader, item, mirror)).collect()
}

fn step(reader: &TargetReader, item: &Node, mirror: Mirror) -> Option<EscalationStep> {
    if !item.is_map() {
        return item.error("expected a step, such as {after: 10m, to: \"person:dev2\"}");
    }
    expect_only_keys(item, &["after", "to", "when", "repeat"]);
    let key = item.get("after");
    let after = match key.text().as_deref() {
        None => key.error("expected how long the alert may go unacked, such as after: 10m"),
        Some("0" | "0s" | "0m") => Some(Duration::ZERO),
        Some(_) => key.duration(),
    };
    let key = item.get("repeat");
    let repeat = match key.raw().and_then(|value| value.as_bool()) {
        Some(true) if after == Some(Duration::ZERO) => key.error("expected how often, such as repeat: 15m"),
        Some(repeats) => after.filter(|_| repeats),
        None => key.duration(),
    };
    let when = filters::when(&item.get("when"), reader.home);
    let to = reader.destinations_in(&item.get("to"), mirror);
    Some(EscalationStep { after: after?, repeat, when, to: to? })
}

fn quiet_hours(reader: &TargetReader, node: &Node) -> Option<(QuietHours, Option<Filter>)> {
    if !node.is_used() {
        return None;
    }
    let between = if node.is_map() { node.get("between") } else { node.clone() };
    if node.is_map() {
        expect_only_keys(node, &["between", "when"]);
    }
    let hours = QuietHours::parse(&between.text().unwrap_or_default());
    let hours =
        hours.or_else(|| between.error("expected two times of day, such as between: \"22:00-07:00\""))?;
    Some((hours, filters::when(&node.get("when"), reader.home)))
}
