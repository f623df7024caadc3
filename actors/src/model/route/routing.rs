//! Decides by its content where an event goes, and what it means for its alert.

use super::Route;
use super::filter::{Filter, Subject};
use super::target::{Readers, Target, share_pages};
use super::template::Scope;
use crate::model::alert::escalation::PlannedStep;
use crate::model::alert::settings::AlertFacts;
use crate::model::alert::{AlertEvent, AlertPlan, AlertRecipient, AlertSource, AlertThread};
use crate::model::event::request::Headers;
use crate::model::event::{Message, Mirror};
use crate::model::oncall::{Directory, Resolved, Responder};
use crate::model::text::abridge;

/// A request with this header is a test. With the value `ESCALATE`, its alert escalates like a real one.
pub const TEST_HEADER: &str = "X-Hermes-Test";
pub const ESCALATE: &str = "escalate";
pub(crate) const NO_RULE: &str = "it matches no rule of deliver";
/// An open alert keeps this much of its last message, for reminders and pages.
const KEPT_MESSAGE_BYTES: usize = 3_000;
const TEST_EXPIRY: std::time::Duration = std::time::Duration::from_secs(3600);

/// One item of `deliver`. A route with a plain list of targets has one rule, with no condition.
#[derive(Clone, Debug)]
pub struct DeliveryRule {
    pub when: Option<Filter>,
    pub to: Vec<Destination>,
    pub continues: bool,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a route has few of these, and most are chats")]
pub enum Destination {
    Chat(Target),
    Responder { who: Responder, mirror: Mirror },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestKind {
    Plain,
    Escalating,
}

/// What the route's conditions make of one event.
#[derive(Clone, Debug, Default)]
pub struct Routing {
    /// The positions of the rules that match, from 0.
    pub rules: Vec<usize>,
    /// The positions of the steps of `escalate` that apply.
    pub steps: Vec<usize>,
    pub obeys_quiet_hours: bool,
    pub alert: Option<AlertFacts>,
    pub test: Option<TestKind>,
    /// The route has `investigate`, and the event meets its `when`.
    pub investigates: bool,
}

impl TestKind {
    fn of(headers: &Headers) -> Option<Self> {
        headers.get(TEST_HEADER).map(|value| if value == ESCALATE { Self::Escalating } else { Self::Plain })
    }
}

impl Destination {
    pub fn label(&self) -> String {
        match self {
            Self::Chat(target) => target.label(),
            Self::Responder { who, .. } => who.to_string(),
        }
    }

    fn resolve(&self, scope: Scope, directory: Directory) -> Vec<Resolved> {
        match self {
            Self::Chat(target) => vec![target.resolved(directory.profile, scope, directory.homes)],
            Self::Responder { who, mirror } => directory.recipients(who, *mirror),
        }
    }

    fn for_later(&self, scope: Scope, directory: Directory) -> AlertRecipient {
        match self {
            Self::Chat(target) => match target.resolved(directory.profile, scope, directory.homes) {
                Ok(recipient) => AlertRecipient::Chat(recipient),
                Err((label, error)) => AlertRecipient::Unusable { label, why: error.to_string() },
            },
            Self::Responder { who, mirror } => {
                AlertRecipient::Responder { who: who.clone(), mirror: *mirror }
            }
        }
    }

    pub fn is_read_by_people(&self) -> bool {
        !matches!(self, Self::Chat(target) if target.readers == Readers::Program)
    }
}

impl Route {
    /// Whether the route's chats depend on a condition, or on who is on call.
    pub fn is_routed(&self) -> bool {
        self.rules.len() > 1
            || self.rules.iter().any(|rule| rule.when.is_some())
            || self.destinations().any(|it| matches!(it, Destination::Responder { .. }))
    }

    pub fn tracks_alerts(&self) -> bool {
        self.alerting.fields.is_some()
    }

    /// Returns what any rule of `deliver` names.
    pub fn destinations(&self) -> impl Iterator<Item = &Destination> {
        self.rules.iter().flat_map(|rule| &rule.to)
    }

    /// Returns every condition that `routing` may judge.
    pub(crate) fn routing_filters(&self) -> impl Iterator<Item = &Filter> {
        let of_rules = self.rules.iter().filter_map(|rule| rule.when.as_ref());
        of_rules.chain(self.alerting.filters()).chain(&self.investigate.when)
    }

    /// A condition that cannot be judged is read in the way that tells more people.
    pub fn routing(&self, subject: &Subject) -> Routing {
        let completed = self.alerting.fields.as_ref().and_then(|fields| fields.with_worst_severity(subject));
        let subject = &Subject { payload: completed.as_ref().unwrap_or(subject.payload), ..*subject };
        let may_hold =
            |when: &Option<Filter>| when.as_ref().is_none_or(|it| it.holds(subject) != Some(false));
        let mut rules = Vec::new();
        for (position, rule) in self.rules.iter().enumerate().filter(|(_, rule)| may_hold(&rule.when)) {
            rules.push(position);
            if !rule.continues {
                break;
            }
        }
        let scope = Scope { route: &self.name, event_type: subject.event_type, payload: subject.payload };
        let alerting = &self.alerting;
        let steps = alerting.steps.iter().enumerate().filter(|(_, step)| may_hold(&step.when));
        let quiet_when = alerting.quiet_hours.as_ref().map(|(_, when)| when.as_ref());
        Routing {
            rules,
            steps: steps.map(|(position, _)| position).collect(),
            obeys_quiet_hours: quiet_when
                .is_some_and(|when| when.is_none_or(|it| it.holds(subject) == Some(true))),
            alert: alerting.fields.as_ref().and_then(|fields| fields.read(scope, subject)),
            test: TestKind::of(subject.headers),
            investigates: self.investigate.is_on && may_hold(&self.investigate.when),
        }
    }

    fn chosen<'r>(&'r self, routing: &'r Routing) -> impl Iterator<Item = &'r Destination> {
        routing.rules.iter().filter_map(|&position| self.rules.get(position)).flat_map(|rule| &rule.to)
    }

    /// Returns the chats of the rules that match, with each person's chats in the place of that person.
    pub fn recipients(&self, routing: &Routing, scope: Scope, directory: Directory) -> Vec<Resolved> {
        let mut recipients: Vec<_> =
            self.chosen(routing).flat_map(|destination| destination.resolve(scope, directory)).collect();
        share_pages(&mut recipients);
        recipients
    }

    /// Returns the escalation that the event's alert would have.
    pub fn planned_steps(&self, routing: &Routing, scope: Scope, directory: Directory) -> Vec<PlannedStep> {
        let planned = |&position: &usize| {
            let step = self.alerting.steps.get(position)?;
            let to = step.to.iter().map(|destination| destination.for_later(scope, directory)).collect();
            let earlier_twins =
                self.alerting.steps[..position].iter().filter(|it| it.is_twin_of(step)).count();
            Some(PlannedStep {
                number: position + 1,
                earlier_twins,
                after: step.after,
                repeat: step.repeat,
                to,
            })
        };
        routing.steps.iter().filter_map(planned).collect()
    }

    /// Returns `None` if the event belongs to no alert. `message` is the event in words, if no model is needed for that.
    pub fn alert_event(
        &self,
        routing: &Routing,
        message: Option<&Message>,
        scope: Scope,
        directory: Directory,
    ) -> Option<AlertEvent> {
        let AlertFacts { key, is_resolved, title, severity, labels, varying_labels, members } =
            routing.alert.clone()?;
        let alerting = &self.alerting;
        let readers = self.chosen(routing).filter(|destination| destination.is_read_by_people());
        let mut plan = AlertPlan {
            audience: readers.map(|destination| destination.for_later(scope, directory)).collect(),
            steps: self.planned_steps(routing, scope, directory),
            quiet_hours: alerting.quiet_hours.as_ref().filter(|_| routing.obeys_quiet_hours).map(|it| it.0),
            ack_timeout: alerting.ack_timeout,
            expire_after: alerting.expire_after,
            message: message.filter(|_| !is_resolved).map(shortened),
            thread: match self.threading(scope) {
                Some(threading) => AlertThread::Key(threading.key),
                None if alerting.shares_thread => AlertThread::Own,
                None => AlertThread::None,
            },
            may_ping: self.allows_mentions,
            fallback: self.send_options(scope, directory.homes).fallback,
            public_url: alerting.public_url.clone(),
        };
        if routing.test == Some(TestKind::Plain) {
            plan.steps.clear();
            plan.expire_after = Some(TEST_EXPIRY);
        }
        let source = if routing.test.is_some() { AlertSource::Test } else { AlertSource::Sender };
        if source == AlertSource::Test {
            // A test must not wait for the morning, nor reply to a real alert's message or edit it.
            plan.quiet_hours = None;
            plan.thread = AlertThread::Own;
        }
        let is_untrusted = self.untrusted;
        Some(AlertEvent {
            key,
            source,
            is_resolved,
            title,
            severity,
            labels,
            varying_labels,
            members,
            is_untrusted,
            plan,
        })
    }
}

fn shortened(message: &Message) -> Message {
    if message.text.len() <= KEPT_MESSAGE_BYTES {
        return message.clone();
    }
    Message::plain(abridge(&message.document.plain_text(), KEPT_MESSAGE_BYTES).into_owned())
}
