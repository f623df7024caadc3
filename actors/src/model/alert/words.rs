//! What people read about an alert.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::life::HoldReason;
use super::{Alert, AlertSource, AlertState, RepostReason};
use crate::model::event::Message;
use crate::model::message::document::Document;
use crate::model::text::one_line;
use crate::model::time::moment::{format_local, today};
use crate::model::time::{duration_between, rounded};

pub const TEST_LINE: &str = "🧪 This is a test.";
/// A new alert says how often it fired within this time.
pub const LATELY: Duration = Duration::from_secs(7 * 86_400);
pub const MAX_NAME_CHARS: usize = 64;
pub const MAX_NOTE_CHARS: usize = 1000;
const NOTE_CHARS_IN_A_LINE: usize = 200;

impl Alert {
    /// Returns the title with the id.
    pub fn name(&self) -> String {
        format!("{} ({})", self.title, self.id)
    }

    pub fn duration(&self, now: Timestamp) -> Duration {
        duration_between(self.started_at, self.resolved_at.unwrap_or(now))
    }

    /// Says who has the alert, or how it ended. This line goes under each of its messages.
    pub fn status(&self, zone: &TimeZone) -> String {
        let by = self.details.by.as_deref().unwrap_or_default();
        let lasted = rounded(self.duration(self.last_event_at));
        match (self.state, self.owned_until) {
            (AlertState::Firing, _) => "🔥 Still firing, and nobody has it".into(),
            (AlertState::Snoozed, Some(until)) => {
                format!("💤 Snoozed by {by} until {}", format_local(until, zone))
            }
            (AlertState::Acked | AlertState::Snoozed, _) => format!("👀 Acked by {by}"),
            (AlertState::Resolved, _) if self.details.has_expired => {
                "⌛ Expired, since its events stopped".into()
            }
            (AlertState::Resolved, _) if by.is_empty() => format!("✅ Resolved after {lasted}"),
            (AlertState::Resolved, _) => {
                format!("✅ Resolved by {by} after {lasted}{}", self.note_in_a_line())
            }
        }
    }

    /// Says how long a resolved alert lasted and how it ended, with its whole note.
    pub(crate) fn ending(&self) -> String {
        let note = self.details.note.as_ref().map(|note| format!(": {}", one_line(note, MAX_NOTE_CHARS)));
        format!(
            "{}, {}{}",
            rounded(self.duration(self.last_event_at)),
            self.ended_by(),
            note.unwrap_or_default()
        )
    }

    fn ended_by(&self) -> String {
        match &self.details.by {
            Some(by) => format!("resolved by {by}"),
            None if self.details.has_expired => "expired".into(),
            None => "resolved by itself".into(),
        }
    }

    /// Like `status`, for a message of its own.
    pub fn news(&self, zone: &TimeZone) -> String {
        self.marked_if_test(format!("{}\n{}", self.name(), self.status(zone)))
    }

    /// Returns the alert's line in a list.
    pub fn summary(&self, now: Timestamp) -> String {
        let severity =
            if self.severity.is_empty() { String::new() } else { format!(" · {}", self.severity) };
        let by = self.details.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let test = if self.identity.source == AlertSource::Test { " · a test" } else { "" };
        let held = if self.is_held_by_quiet_hours() { ", held by quiet hours" } else { "" };
        let age = rounded(self.duration(now));
        format!("{} {}{severity} · {age} · {}{by}{held}{test}", self.id, self.title, self.state.word())
    }

    /// Returns the lines that end a message about the alert. `remark` says what is new.
    pub(crate) fn footer(&self, remark: Option<&str>) -> String {
        let remark = remark.map(|remark| format!(" · {remark}")).unwrap_or_default();
        self.marked_if_test(format!("Alert {}{remark}", self.id))
    }

    /// Returns a message that the gateway sends by itself: a heading, and then what the last event said.
    pub(crate) fn message_under(&self, heading: &str) -> Message {
        let body = self.plan().and_then(|plan| plan.message.clone()).unwrap_or_else(|| {
            let labels: Vec<_> =
                self.details.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let lines = [self.severity.clone(), labels.join(", ")];
            Message::plain(
                format!("Route {}\n{}", self.identity.route, lines.join("\n").trim()).trim().into(),
            )
        });
        Message { untrusted: self.details.is_untrusted, ..body.under(&format!("{heading}: {}", self.title)) }
    }

    fn marked_if_test(&self, text: String) -> String {
        if self.identity.source == AlertSource::Test { format!("{text}\n{TEST_LINE}") } else { text }
    }

    fn note_in_a_line(&self) -> String {
        let note = self.details.note.as_ref();
        note.map(|note| format!(": {}", one_line(note, NOTE_CHARS_IN_A_LINE))).unwrap_or_default()
    }

    /// Returns `None` while the alert fires.
    pub(crate) fn why_pages_are_withdrawn(&self) -> Option<String> {
        let is_firing = self.state == AlertState::Firing;
        (!is_firing).then(|| format!("withdrawn, since its alert {} is {}", self.id, self.state.word()))
    }

    pub(crate) fn why_held(&self, reason: HoldReason) -> String {
        let why = match reason {
            HoldReason::Owned => {
                format!("is {} by {}", self.state.word(), self.details.by.as_deref().unwrap_or_default())
            }
            HoldReason::Muted => "is muted".into(),
            HoldReason::QuietHours => "is held by quiet hours".into(),
            HoldReason::NeverPosted => "ended before anyone was told of it".into(),
        };
        format!("its alert {} {why}", self.id)
    }
}

impl RepostReason {
    pub(crate) fn heading(self) -> &'static str {
        match self {
            Self::AckLapsed => "⏰ Still open, and its ack has lapsed",
            Self::SnoozeEnded => "⏰ Still open after its snooze",
            Self::MuteEnded => "🔔 Still open after the mute",
            Self::QuietHoursEnded => "🔔 Still open after quiet hours",
        }
    }
}

/// Returns the part with `line` at its end. The line that marks a test stays last.
pub fn with_line(part: &Document, line: &Document) -> Document {
    let above_test_line = part.text().strip_suffix(TEST_LINE);
    let mut whole = part.slice(0..above_test_line.unwrap_or(part.text()).trim_end().len());
    whole.append(line);
    if above_test_line.is_some() {
        whole.append(&Document::plain(TEST_LINE));
    }
    whole
}

/// `times_lately` counts the new alert too.
pub fn history(last: &Alert, times_lately: usize, now: Timestamp, zone: &TimeZone) -> String {
    let began = today(last.started_at, zone);
    let day = match (today(now, zone) - began).get_days() {
        ..=0 => "today".into(),
        1 => "yesterday".into(),
        2..7 => began.strftime("%A").to_string(),
        _ => began.to_string(),
    };
    let ending = last.ended_by() + &last.note_in_a_line();
    let count =
        if times_lately > 1 { format!("{} time in 7 days. ", ordinal(times_lately)) } else { String::new() };
    format!("{count}Last: {day}, {}, {ending}", rounded(last.duration(now)))
}

fn ordinal(number: usize) -> String {
    let ending = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}
