//! Makes the investigation of a route's event.

use super::Route;
use super::routing::Routing;
use super::target::{Readers, Recipient, one_per_place};
use super::template::{Reader, Scope};
use crate::model::agent::finding;
use crate::model::agent::investigation::Investigation;
use crate::model::event::Message;
use crate::model::oncall::Directory;
use crate::model::text::one_line;

pub(crate) const DEFAULT_PROMPT: &str = "Look into this alert.";
const TITLE_CHARS: usize = 80;

impl Route {
    /// Whether the event calls for an investigation. Whether its alert has had one already is decided when the event
    /// is stored.
    pub fn wants_investigation(&self, routing: &Routing, scope: Scope) -> bool {
        let is_firing = || match &routing.alert {
            Some(facts) => !facts.is_resolved,
            None => !self.tracks_alerts() && self.threading(scope).is_none_or(|thread| !thread.is_last),
        };
        routing.investigates && is_firing()
    }

    pub(crate) fn investigation_of(
        &self,
        message: &Message,
        routing: &Routing,
        scope: Scope,
        directory: Directory,
    ) -> Option<Investigation> {
        if !self.wants_investigation(routing, scope) {
            return None;
        }
        let resolved = self.recipients(routing, scope, directory).into_iter().flatten();
        let recipients = one_per_place(resolved.filter(|recipient| recipient.readers != Readers::Program));
        let job = Investigation {
            is_test: routing.test.is_some(),
            ..self.investigation(message, recipients, scope)
        };
        Some(job).filter(|job| !job.recipients.is_empty())
    }

    pub(crate) fn investigation(
        &self,
        message: &Message,
        recipients: Vec<Recipient>,
        scope: Scope,
    ) -> Investigation {
        let settings = &self.investigate;
        let filled =
            settings.prompt.as_ref().map(|prompt| prompt.fill(scope, Reader::Model).text_and_values());
        let filled = filled.filter(|(text, _)| !text.trim().is_empty());
        let (prompt, values) = filled.unwrap_or_else(|| (DEFAULT_PROMPT.into(), Vec::new()));
        let text = message.document.plain_text();
        Investigation {
            profile: self.profile.clone(),
            route: self.name.clone(),
            event: None,
            may_read_event: true,
            replies_elsewhere: Vec::new(),
            alerts: Vec::new(),
            title: one_line(text.trim().lines().next().unwrap_or_default(), TITLE_CHARS),
            prompt,
            untrusted: (self.untrusted || message.untrusted).then_some(values),
            alert_text: finding::alert_text(message),
            recipients,
            options: settings.options.clone(),
            deadline: settings.deadline,
            limit: settings.limit,
            is_test: false,
            asked_in: None,
        }
    }
}
