//! The rules of an alert's life. Each function changes an alert, and says what has to be sent because of that.
//!
//! ```text
//! firing ──ack or snooze──▶ acked, snoozed ──time is up, a new member, a higher severity──▶ firing
//! any of them ──its sender, a person, or no event for a long time──▶ resolved, for good
//! ```

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::escalation::PlannedStep;
use super::{
    Alert, AlertChange, AlertDetails, AlertEntry, AlertEvent, AlertId, AlertIdentity, AlertSource,
    AlertState, OpenAlert, RepostReason, severity,
};
use crate::model::time::{after, duration_between, rounded};

/// The end of a mute wakes its alerts. They also look by themselves this often, in case the mute's row was lost.
const MUTE_RECHECK: Duration = Duration::from_secs(3600);
/// A silence never expires, so it looks this often whether its route still expects events.
const SILENCE_RECHECK: Duration = Duration::from_secs(3600);
/// A step that has left the plan is remembered, since its `when` may hold again. Past this many, those are forgotten.
const MAX_REMEMBERED_STEPS: usize = 100;

pub struct AlertCircumstances<'a> {
    pub now: Timestamp,
    pub zone: &'a TimeZone,
    pub is_muted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AlertAction {
    Ack,
    Snooze(Duration),
    Resolve { note: Option<String> },
}

/// Why an event is recorded and not posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldReason {
    Owned,
    Muted,
    QuietHours,
    /// Nobody was told that it fired, so nobody is told that it is resolved.
    NeverPosted,
}

#[derive(Debug, Default)]
pub struct Consequences {
    /// It is empty if nothing changed that a person would care about.
    pub entries: Vec<AlertEntry>,
    pub hold: Option<HoldReason>,
    pub repost: Option<RepostReason>,
    pub pages: Vec<PlannedStep>,
}

/// Begins an alert with an event that is not a resolve.
pub fn begin(
    id: AlertId,
    identity: AlertIdentity,
    event: &AlertEvent,
    circumstances: &AlertCircumstances,
) -> (Alert, Consequences) {
    let now = circumstances.now;
    let mut alert = Alert {
        id,
        identity,
        state: AlertState::Firing,
        title: String::new(),
        severity: String::new(),
        started_at: now,
        acked_at: None,
        resolved_at: None,
        last_event_at: now,
        unowned_since: now,
        owned_until: None,
        due_at: None,
        details: AlertDetails { events: 1, ..AlertDetails::default() },
    };
    take_facts(&mut alert, event);
    let mut consequences = Consequences::default();
    consequences.entries.push(AlertEntry::new(now, AlertChange::Fired, &event.severity));
    post_event_or_hold(&mut alert, circumstances, &mut consequences);
    schedule(&mut alert, circumstances);
    (alert, consequences)
}

/// An event for a resolved alert changes nothing. If it fires, it begins a new one.
pub fn on_event(alert: &mut Alert, event: &AlertEvent, circumstances: &AlertCircumstances) -> Consequences {
    let mut consequences = Consequences::default();
    if !alert.is_open() {
        return consequences;
    }
    let now = circumstances.now;
    alert.last_event_at = now;
    alert.details.events += 1;
    if event.is_resolved {
        let was_unseen = !open(alert).was_posted;
        consequences.hold = silence(alert, circumstances).or(was_unseen.then_some(HoldReason::NeverPosted));
        resolve(alert, None, None, now);
        consequences.entries.push(AlertEntry::new(now, AlertChange::Resolved, ""));
        return consequences;
    }

    consequences.entries.push(match worsening(alert, event) {
        Some(why) => {
            fire_again(alert, now);
            AlertEntry::new(now, AlertChange::Reopened, why)
        }
        None => {
            AlertEntry::new(now, AlertChange::Repeated, format!("{} events so far", alert.details.events))
        }
    });
    take_facts(alert, event);
    if alert.state.is_owned() {
        consequences.hold = Some(HoldReason::Owned);
    } else {
        post_event_or_hold(alert, circumstances, &mut consequences);
    }
    schedule(alert, circumstances);
    consequences
}

/// Says why people would not be sent the event, if it came now. `latest` is the last alert of its identity.
pub fn foresee_hold(
    latest: Option<Alert>,
    event: &AlertEvent,
    circumstances: &AlertCircumstances,
) -> Option<String> {
    match latest.filter(Alert::is_open) {
        Some(mut alert) => {
            on_event(&mut alert, event, circumstances).hold.map(|reason| alert.why_held(reason))
        }
        None => why_held_with_no_alert(event, circumstances).map(Into::into),
    }
}

pub(crate) fn why_held_with_no_alert(
    event: &AlertEvent,
    circumstances: &AlertCircumstances,
) -> Option<&'static str> {
    let is_quiet =
        event.plan.quiet_hours.is_some_and(|hours| hours.contains(circumstances.now, circumstances.zone));
    if circumstances.is_muted {
        Some("its labels are muted")
    } else {
        is_quiet.then_some("it came in quiet hours")
    }
}

/// An action on a resolved alert changes nothing, nor does a second ack by the same person.
pub fn on_action(
    alert: &mut Alert,
    action: &AlertAction,
    by: &str,
    circumstances: &AlertCircumstances,
) -> Consequences {
    let is_repeated_ack = *action == AlertAction::Ack
        && alert.state == AlertState::Acked
        && alert.details.by.as_deref() == Some(by);
    if !alert.is_open() || is_repeated_ack {
        return Consequences::default();
    }
    let now = circumstances.now;
    let entry = match action {
        AlertAction::Ack => {
            let until = open(alert).plan.ack_timeout.map(|timeout| after(now, timeout));
            alert.acked_at.get_or_insert(now);
            own(alert, AlertState::Acked, by, until);
            AlertEntry::new(now, AlertChange::Acked, "")
        }
        AlertAction::Snooze(length) => {
            own(alert, AlertState::Snoozed, by, Some(after(now, *length)));
            AlertEntry::new(now, AlertChange::Snoozed, format!("for {}", rounded(*length)))
        }
        AlertAction::Resolve { note } => {
            resolve(alert, Some(by), note.clone(), now);
            AlertEntry::new(now, AlertChange::Resolved, note.clone().unwrap_or_default())
        }
    };
    schedule(alert, circumstances);
    Consequences { entries: vec![AlertEntry { by: Some(by.into()), ..entry }], ..Consequences::default() }
}

/// Does what is due. It is harmless to call this early.
pub fn on_timer(alert: &mut Alert, circumstances: &AlertCircumstances) -> Consequences {
    let now = circumstances.now;
    let mut consequences = Consequences::default();
    if expiry(alert).is_some_and(|at| at <= now) {
        let detail = format!("no event for {}", rounded(duration_between(alert.last_event_at, now)));
        resolve(alert, None, None, now);
        alert.details.has_expired = true;
        consequences.entries.push(AlertEntry::new(now, AlertChange::Expired, detail));
    }
    if alert.state.is_owned() && alert.owned_until.is_some_and(|until| until <= now) {
        let (reason, detail) = match alert.state {
            AlertState::Acked => (RepostReason::AckLapsed, "the ack has lapsed"),
            _ => (RepostReason::SnoozeEnded, "the snooze has ended"),
        };
        fire_again(alert, now);
        open(alert).owed_post = Some(reason);
        consequences.entries.push(AlertEntry::new(now, AlertChange::Reopened, detail));
    }
    if alert.state == AlertState::Firing {
        match silence(alert, circumstances) {
            Some(reason) => hold(alert, reason, now, &mut consequences),
            None => {
                consequences.repost = mark_posted(alert, now);
                consequences.pages = take_due_steps(alert, now);
            }
        }
    }
    schedule(alert, circumstances);
    consequences
}

/// A mute that covered the alert has ended. If it fires, the next `on_timer` posts it.
pub fn on_unmute(alert: &mut Alert, now: Timestamp) {
    if alert.state == AlertState::Firing {
        open(alert).owed_post.get_or_insert(RepostReason::MuteEnded);
        alert.due_at = Some(now);
    }
}

pub(crate) fn silence(alert: &Alert, circumstances: &AlertCircumstances) -> Option<HoldReason> {
    let quiet_hours = alert.plan().and_then(|plan| plan.quiet_hours);
    if circumstances.is_muted {
        Some(HoldReason::Muted)
    } else if quiet_hours.is_some_and(|hours| hours.contains(circumstances.now, circumstances.zone)) {
        Some(HoldReason::QuietHours)
    } else {
        None
    }
}

fn open(alert: &mut Alert) -> &mut OpenAlert {
    alert.details.open.get_or_insert_default()
}

fn take_facts(alert: &mut Alert, event: &AlertEvent) {
    alert.title.clone_from(&event.title);
    alert.severity.clone_from(&event.severity);
    alert.details.labels.clone_from(&event.labels);
    alert.details.is_untrusted |= event.is_untrusted;
    let open = open(alert);
    open.members.clone_from(&event.members);
    open.varying_labels.clone_from(&event.varying_labels);
    open.plan.clone_from(&event.plan);
}

/// Returns why the event takes an ack or a snooze back, if it does.
fn worsening(alert: &Alert, event: &AlertEvent) -> Option<String> {
    let open = alert.details.open.as_ref().filter(|_| alert.state.is_owned())?;
    if severity::rank(&event.severity) > severity::rank(&open.severity_when_owned) {
        Some(format!(
            "its severity rose to {}",
            if event.severity.is_empty() { "unknown" } else { &event.severity }
        ))
    } else if !event.members.is_subset(&open.members) {
        Some("a new member is firing".into())
    } else {
        None
    }
}

fn own(alert: &mut Alert, state: AlertState, by: &str, until: Option<Timestamp>) {
    alert.state = state;
    alert.owned_until = until;
    alert.details.by = Some(by.into());
    let severity = alert.severity.clone();
    let open = open(alert);
    open.severity_when_owned = severity;
    open.owed_post = None;
}

fn fire_again(alert: &mut Alert, now: Timestamp) {
    alert.state = AlertState::Firing;
    alert.owned_until = None;
    alert.details.by = None;
    restart_escalation(alert, now);
}

fn restart_escalation(alert: &mut Alert, now: Timestamp) {
    alert.unowned_since = now;
    open(alert).paged.clear();
}

fn resolve(alert: &mut Alert, by: Option<&str>, note: Option<String>, now: Timestamp) {
    alert.state = AlertState::Resolved;
    alert.resolved_at = Some(now);
    alert.owned_until = None;
    alert.due_at = None;
    alert.details.by = by.map(Into::into);
    alert.details.note = note;
    alert.details.open = None;
}

fn post_event_or_hold(
    alert: &mut Alert,
    circumstances: &AlertCircumstances,
    consequences: &mut Consequences,
) {
    consequences.hold = silence(alert, circumstances);
    match consequences.hold {
        Some(reason) => hold(alert, reason, circumstances.now, consequences),
        // The event's own message is the post that was owed.
        None => drop(mark_posted(alert, circumstances.now)),
    }
}

fn hold(alert: &mut Alert, reason: HoldReason, now: Timestamp, consequences: &mut Consequences) {
    let (repost, detail) = match reason {
        HoldReason::QuietHours => (RepostReason::QuietHoursEnded, "by quiet hours"),
        _ => (RepostReason::MuteEnded, "by a mute"),
    };
    if open(alert).owed_post.replace(repost) != Some(repost) {
        consequences.entries.push(AlertEntry::new(now, AlertChange::Held, detail));
    }
}

/// Returns why a post was owed. Escalation then starts afresh, or all its steps would be overdue at once.
fn mark_posted(alert: &mut Alert, now: Timestamp) -> Option<RepostReason> {
    open(alert).was_posted = true;
    let reason = open(alert).owed_post.take()?;
    restart_escalation(alert, now);
    Some(reason)
}

/// A step that repeats runs once, however many of its turns were missed while no gateway ran.
fn take_due_steps(alert: &mut Alert, now: Timestamp) -> Vec<PlannedStep> {
    let unowned_for = duration_between(alert.unowned_since, now);
    let OpenAlert { plan, paged, .. } = open(alert);
    let is_due = |step: &&PlannedStep| {
        step.next_after(paged.get(&step.key()).copied()).is_some_and(|at| at <= unowned_for)
    };
    let due: Vec<_> = plan.steps.iter().filter(is_due).cloned().collect();
    if paged.len() >= MAX_REMEMBERED_STEPS {
        paged.retain(|key, _| plan.steps.iter().any(|step| step.key() == *key));
    }
    paged.extend(due.iter().map(|step| (step.key(), unowned_for)));
    due
}

/// Returns when the next step of the escalation runs, if nothing changes.
pub fn next_escalation(alert: &Alert) -> Option<Timestamp> {
    let open = alert.details.open.as_ref()?;
    if alert.state != AlertState::Firing || open.owed_post.is_some() {
        return None;
    }
    let waits =
        open.plan.steps.iter().filter_map(|step| step.next_after(open.paged.get(&step.key()).copied()));
    Some(after(alert.unowned_since, waits.min()?))
}

fn expiry(alert: &Alert) -> Option<Timestamp> {
    Some(after(alert.last_event_at, alert.plan()?.expire_after?))
}

fn schedule(alert: &mut Alert, circumstances: &AlertCircumstances) {
    let AlertCircumstances { now, zone, is_muted } = *circumstances;
    let mut times = vec![expiry(alert), alert.owned_until, next_escalation(alert)];
    if alert.state == AlertState::Firing {
        times.push(alert.plan().and_then(|plan| plan.quiet_hours?.next_change(now, zone)));
        times.push(is_muted.then(|| after(now, MUTE_RECHECK)));
    }
    times.push(
        (alert.is_open() && alert.identity.source == AlertSource::Silence)
            .then(|| after(now, SILENCE_RECHECK)),
    );
    alert.due_at = times.into_iter().flatten().min();
}

#[cfg(test)]
mod tests;
