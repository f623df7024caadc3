//! A profile's people, and who of them is on call when.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::event::{Mirror, OnModelFailure};
use super::message::place::{Chat, Place};
use super::names::ProfileName;
use super::route::target::{Homes, Readers, Recipient, TargetError};
use super::time::after;
use super::time::moment::format_local;

/// One person may have this many shifts in a row before `now_and_next` stops looking for the next person.
const MAX_SHIFTS_IN_A_ROW: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub people: BTreeMap<String, Vec<Contact>>,
    pub schedules: BTreeMap<String, Rotation>,
    /// Where two overlap, the later one in this list wins.
    pub overrides: Vec<ShiftOverride>,
}

/// One way to reach a person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact {
    pub platform: String,
    /// The person's id there, by which their messages are recognised.
    pub id: String,
    /// The chat that reaches them.
    pub chat: String,
    pub gets_pages: bool,
    pub can_answer: bool,
}

#[derive(Clone, Debug)]
pub struct Rotation {
    pub people: Vec<String>,
    pub rotate: Duration,
    /// Shifts are counted on the wall clock from here, so the hand-over keeps its hour when the clocks change.
    pub from: DateTime,
    pub zone: TimeZone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShiftOverride {
    pub schedule: String,
    pub person: String,
    pub from: Timestamp,
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Shift {
    pub person: String,
    pub until: Timestamp,
    pub is_override: bool,
}

/// A target that is written as `person:NAME` or `oncall:SCHEDULE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Responder {
    Person(String),
    OnCall(String),
}

/// A recipient, or the label of a target that cannot be used, with the cause.
pub type Resolved = Result<Recipient, (String, TargetError)>;

/// All that is needed to turn a target into chats at one moment.
#[derive(Clone, Copy)]
pub struct Directory<'a> {
    pub profile: &'a ProfileName,
    pub homes: Homes<'a>,
    pub roster: &'a Roster,
    pub now: Timestamp,
}

impl Rotation {
    /// Whole days are counted on the wall clock, as shifts are. An override for a shift then ends at its hand-over.
    pub fn end_of_override(&self, from: Timestamp, length: Duration) -> Timestamp {
        let on_wall_clock =
            || self.zone.to_timestamp(self.zone.to_datetime(from).checked_add(length).ok()?).ok();
        let is_whole_days = length.as_secs().is_multiple_of(86_400);
        is_whole_days.then(on_wall_clock).flatten().unwrap_or_else(|| after(from, length))
    }

    fn handover(&self, shift: i64) -> Option<Timestamp> {
        let seconds = i64::try_from(self.rotate.as_secs()).ok()?.checked_mul(shift)?;
        self.zone.to_timestamp(self.from.checked_add(SignedDuration::from_secs(seconds)).ok()?).ok()
    }

    /// Until the rotation begins, its first person is on call.
    fn shift_at(&self, now: Timestamp) -> Option<Shift> {
        let elapsed = self.zone.to_datetime(now).duration_since(self.from).as_secs();
        let mut shift = elapsed.checked_div(i64::try_from(self.rotate.as_secs()).ok()?)?.max(0);
        // The wall clock skips or repeats an hour twice a year, so the estimate may be off.
        while shift > 0 && self.handover(shift)? > now {
            shift -= 1;
        }
        while self.handover(shift + 1)? <= now {
            shift += 1;
        }
        let person = self.people.get(usize::try_from(shift).ok()?.checked_rem(self.people.len())?)?;
        Some(Shift { person: person.clone(), until: self.handover(shift + 1)?, is_override: false })
    }
}

impl Roster {
    /// An override for someone who is no longer listed counts for nothing.
    fn shift_at(&self, schedule: &str, now: Timestamp) -> Option<Shift> {
        let mut shift = self.schedules.get(schedule)?.shift_at(now)?;
        let usable = |it: &&ShiftOverride| it.schedule == schedule && self.people.contains_key(&it.person);
        for ShiftOverride { person, from, until, .. } in self.overrides.iter().filter(usable) {
            if now < *from {
                shift.until = shift.until.min(*from);
            } else if now < *until {
                shift = Shift { person: person.clone(), until: *until, is_override: true };
            }
        }
        Some(shift)
    }

    /// Returns who is on call, until another person is, and that person's first shift.
    pub fn now_and_next(&self, schedule: &str, now: Timestamp) -> Option<(Shift, Option<Shift>)> {
        let first = self.shift_at(schedule, now)?;
        let mut until = first.until;
        for _ in 0..MAX_SHIFTS_IN_A_ROW {
            let Some(next) = self.shift_at(schedule, until) else { break };
            if next.person != first.person {
                return Some((Shift { until, ..first }, Some(next)));
            }
            until = next.until;
        }
        Some((first, None))
    }

    /// Returns a line for each schedule.
    pub fn describe(&self, now: Timestamp) -> Vec<String> {
        let line = |(name, rotation): (&String, &Rotation)| {
            let (shift, next) = self.now_and_next(name, now)?;
            let covering = if shift.is_override { " (override)" } else { "" };
            let then = next.map(|next| {
                format!(" until {}, then {}", format_local(shift.until, &rotation.zone), next.person)
            });
            Some(format!("{name}: {}{covering}{}", shift.person, then.unwrap_or_default()))
        };
        self.schedules.iter().filter_map(line).collect()
    }

    pub fn name_of_user(&self, platform: &str, user: &str) -> Option<&str> {
        self.name_with(|contact| contact.platform == platform && contact.id == user)
    }

    /// Returns the name of the person whose chat this is, or words to use in place of a name.
    pub fn reader_of_chat(&self, chat: &Chat) -> String {
        let name = self.name_with(|contact| contact.platform == chat.platform && contact.chat == chat.id);
        name.map_or_else(|| format!("someone on {}", chat.platform), Into::into)
    }

    fn name_with(&self, is_wanted: impl Fn(&Contact) -> bool) -> Option<&str> {
        self.people
            .iter()
            .find(|(_, contacts)| contacts.iter().any(&is_wanted))
            .map(|(name, _)| name.as_str())
    }
}

impl Directory<'_> {
    pub fn person(&self, who: &Responder) -> Option<String> {
        match who {
            Responder::Person(name) => Some(name.clone()),
            Responder::OnCall(schedule) => Some(self.roster.shift_at(schedule, self.now)?.person),
        }
    }

    /// Returns a recipient for each of the person's contacts that gets pages. The list is never empty.
    pub fn recipients(&self, who: &Responder, mirror: Mirror) -> Vec<Resolved> {
        let contacts = self.person(who).and_then(|name| self.roster.people.get(&name));
        let paged = contacts.into_iter().flatten().filter(|contact| contact.gets_pages);
        let recipients: Vec<_> = paged.map(|contact| self.recipient(contact, mirror)).collect();
        if recipients.is_empty() {
            return vec![Err((who.to_string(), TargetError::Nobody(who.to_string())))];
        }
        recipients
    }

    fn recipient(&self, contact: &Contact, mirror: Mirror) -> Resolved {
        let place = Place::new(self.profile, &contact.platform, &contact.chat, None);
        let label = place.to_string();
        (self.homes)(&contact.platform).map_err(|error| (label.clone(), error))?;
        Ok(Recipient {
            label,
            place,
            mirror: if contact.can_answer { mirror } else { Mirror::Off },
            on_failure: OnModelFailure::Deliver,
            because: None,
            readers: Readers::Responder,
        })
    }
}

impl Responder {
    pub fn parse(target: &str) -> Option<Self> {
        let (kind, name) = target.split_once(':').unwrap_or((target, ""));
        match kind.trim().to_lowercase().as_str() {
            "person" => Some(Self::Person(name.trim().into())),
            "oncall" => Some(Self::OnCall(name.trim().into())),
            _ => None,
        }
    }
}

impl fmt::Display for Responder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(name) => write!(out, "person:{name}"),
            Self::OnCall(schedule) => write!(out, "oncall:{schedule}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn roster() -> Roster {
        let rotation = Rotation {
            people: vec!["a".into(), "b".into()],
            rotate: Duration::from_secs(7 * 86_400),
            from: "2026-03-23T09:00".parse().unwrap(),
            zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
        };
        Roster {
            people: ["a", "b", "c"].map(|name| (name.into(), Vec::new())).into(),
            schedules: [("primary".into(), rotation)].into(),
            overrides: Vec::new(),
        }
    }

    fn shift(roster: &Roster, now: &str) -> (String, Timestamp) {
        let (shift, _) = roster.now_and_next("primary", at(now)).unwrap();
        (shift.person, shift.until)
    }

    #[test]
    fn the_handover_keeps_its_hour_when_the_clocks_change() {
        let roster = roster();
        assert_eq!(shift(&roster, "2026-01-01T00:00Z"), ("a".into(), at("2026-03-30T07:00Z")));
        assert_eq!(shift(&roster, "2026-03-30T06:59Z"), ("a".into(), at("2026-03-30T07:00Z")));
        assert_eq!(shift(&roster, "2026-03-30T07:00Z"), ("b".into(), at("2026-04-06T07:00Z")));
        assert_eq!(shift(&roster, "2026-10-26T07:30Z"), ("a".into(), at("2026-10-26T08:00Z")));
    }

    #[test]
    fn an_override_covers_its_time_and_the_later_of_two_wins() {
        let mut roster = roster();
        let cover = |person: &str, from, until| ShiftOverride {
            schedule: "primary".into(),
            person: person.into(),
            from: at(from),
            until: at(until),
        };
        roster.overrides = vec![
            cover("c", "2026-03-24T10:00Z", "2026-03-24T16:00Z"),
            cover("b", "2026-03-24T12:00Z", "2026-03-24T13:00Z"),
            cover("gone", "2026-03-24T00:00Z", "2026-03-25T00:00Z"),
        ];
        assert_eq!(shift(&roster, "2026-03-24T09:00Z"), ("a".into(), at("2026-03-24T10:00Z")));
        assert_eq!(shift(&roster, "2026-03-24T10:00Z"), ("c".into(), at("2026-03-24T12:00Z")));
        assert_eq!(shift(&roster, "2026-03-24T12:30Z"), ("b".into(), at("2026-03-24T13:00Z")));
        assert_eq!(shift(&roster, "2026-03-24T16:00Z"), ("a".into(), at("2026-03-30T07:00Z")));
    }
}
