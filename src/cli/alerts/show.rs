//! Prints alerts for a terminal.

use hermes_actors::model::alert::{AlertEntry, AlertSource, AlertState};
use hermes_actors::model::text::one_line;
use hermes_actors::model::time::{duration_between, rounded};
use jiff::Timestamp;

use crate::cli::output;
use crate::reports::{AlertStory, AlertSummary, ListedAlert};

const TITLE_CHARS_IN_TABLE: usize = 70;
/// This is more than a note, which is the longest text of an alert.
pub(super) const LINE_CHARS: usize = 2000;

pub(super) fn title(alert: &AlertSummary) -> String {
    let mark = if alert.source == AlertSource::Test { "[test] " } else { "" };
    format!("{mark}{}", one_line(&alert.title, LINE_CHARS))
}

pub(super) fn route(alert: &AlertSummary) -> String {
    match alert.profile.as_str() {
        "default" => alert.route.clone(),
        profile => format!("{profile}/{}", alert.route),
    }
}

/// Returns how long the alert lasted, or has lasted so far.
pub(super) fn duration(alert: &AlertSummary) -> String {
    rounded(duration_between(alert.started_at, alert.resolved_at.unwrap_or_else(Timestamp::now)))
}

/// Returns the state, and who put the alert in it.
pub(super) fn state_and_person(alert: &AlertSummary) -> String {
    let state = alert.state.word();
    match &alert.by {
        Some(by) => format!("{state} by {by}"),
        None if alert.held_by_quiet_hours => format!("{state} (held by quiet hours)"),
        None if alert.expired => format!("{state} (expired)"),
        None => state.into(),
    }
}

/// Like `state_and_person`, with the end of a snooze.
pub(super) fn standing(alert: &AlertSummary) -> String {
    match alert.owned_until.filter(|_| alert.state == AlertState::Snoozed) {
        Some(until) => format!("{} until {}", state_and_person(alert), output::time(until)),
        None => state_and_person(alert),
    }
}

pub(super) fn labels(alert: &AlertSummary) -> String {
    let pairs: Vec<_> = alert.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    pairs.join(", ")
}

pub(super) fn table(alerts: &[ListedAlert]) {
    let rows = alerts.iter().map(|ListedAlert { summary: alert, muted_until }| {
        let muted = if muted_until.is_some() { " (muted)" } else { "" };
        [
            alert.id.to_string(),
            output::time(alert.started_at),
            duration(alert),
            route(alert),
            one_line(&alert.severity, TITLE_CHARS_IN_TABLE),
            state_and_person(alert) + muted,
            one_line(&title(alert), TITLE_CHARS_IN_TABLE),
        ]
    });
    output::table(["ID", "STARTED", "LASTED", "ROUTE", "SEVERITY", "STATE", "TITLE"], rows);
}

pub(super) fn story(AlertStory { listed, history, timeline }: &AlertStory) {
    let alert = &listed.summary;
    let time = |at: Option<Timestamp>| at.map(output::time).unwrap_or_default();
    let facts = [
        ("Alert", format!("{} ({})", title(alert), alert.id)),
        ("State", standing(alert)),
        ("Note", alert.note.clone().unwrap_or_default()),
        ("Severity", alert.severity.clone()),
        ("Route", format!("{} (profile {})", alert.route, alert.profile)),
        ("Labels", labels(alert)),
        ("Started", output::time(alert.started_at)),
        ("Lasted", duration(alert)),
        ("Events", format!("{}, the last at {}", alert.events, output::time(alert.last_event_at))),
        ("Ack lapses", time(alert.owned_until.filter(|_| alert.state == AlertState::Acked))),
        ("Muted until", time(listed.muted_until)),
        ("Next escalation", time(alert.next_escalation_at)),
        ("History", history.clone().unwrap_or_default()),
    ];
    for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        say!("{:<17}{}", format!("{name}:"), one_line(value, LINE_CHARS));
    }
    say!();
    let rows = timeline.iter().map(|AlertEntry { at, change, by, detail, event }| {
        [
            output::time(*at),
            change.word().into(),
            by.clone().unwrap_or_default(),
            event.map(|event| event.to_string()).unwrap_or_default(),
            one_line(detail, LINE_CHARS),
        ]
    });
    output::table(["TIME", "WHAT", "BY", "EVENT", "DETAIL"], rows);
}
