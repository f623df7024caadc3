//! Makes an event's work for each of its recipients.

use std::collections::HashSet;

use super::routing::Routing;
use super::target::{
    Fanout, Homes, Readers, Recipient, SendOptions, Target, TargetError, Threading, one_per_place,
};
use super::template::{Reader, Scope};
use super::{Content, Mode, Route, Threads, key_in};
use crate::model::alert::AlertTag;
use crate::model::alert::words::TEST_LINE;
use crate::model::event::{Message, RunSpec, State, WebhookRun, Work};
use crate::model::oncall::{Directory, Resolved};

/// Whether some work is for all of an event's recipients, or for a few of them again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    All,
    Replay,
}

impl Route {
    /// Returns where to replay one of an event's several messages. That is the target with this label. If the route
    /// no longer has that target, it is every recipient that the rules choose and that is not in `served`.
    pub(crate) fn recipients_for(
        &self,
        label: &str,
        served: &[String],
        routing: &Routing,
        scope: Scope,
        directory: Directory,
    ) -> Vec<Resolved> {
        let mut chosen = self.recipients(routing, scope, directory);
        if chosen.iter().any(|it| label_of(it) == label) {
            chosen.retain(|it| label_of(it) == label);
        } else if let Some(own) = self.all_targets().find(|target| target.label() == label) {
            chosen = vec![own.resolved(&self.profile, scope, directory.homes)];
        } else {
            // A place that is named twice has two labels, and was served under only one of them.
            let reached = chosen.iter().flatten().filter(|it| served.contains(&it.label));
            let reached: HashSet<_> = reached.map(|it| it.place.clone()).collect();
            chosen.retain(|resolved| match resolved {
                Ok(recipient) => !reached.contains(&recipient.place),
                Err((label, _)) => !served.contains(label),
            });
        }
        chosen
    }

    /// Makes the work for the recipients that the route's rules have chosen. One that does not resolve gets a dead
    /// copy, and the call fails if none resolves. It is not meant for a route that triggers a cron job.
    pub(crate) fn fan_out_routed(
        &self,
        content: Content,
        routing: &Routing,
        scope: Scope,
        directory: Directory,
    ) -> Result<Fanout, TargetError> {
        let mut options = self.send_options(scope, directory.homes);
        options.pictures.extend(self.planned_image(scope));
        match &routing.alert {
            // The alert's id and its lines are added when the event is stored.
            Some(facts) => {
                options.alert = Some(AlertTag { is_resolution: facts.is_resolved, ..AlertTag::default() })
            }
            None => options.footer = routing.test.map(|_| TEST_LINE.into()),
        }
        let investigation = match &content {
            Content::Draft(draft, _) => self.investigation_of(&draft.message, routing, scope, directory),
            Content::Finished(_) => None,
        };
        let mut fanout =
            self.fan_out_to(content, self.recipients(routing, scope, directory), options, Coverage::All)?;
        self.set_session_key(&mut fanout, routing, scope);
        if let Some(job) = investigation {
            fanout.add_investigation(job);
        }
        Ok(fanout)
    }

    /// Test events have a history of their own, so that a real event's run never reads a made-up one.
    fn set_session_key(&self, fanout: &mut Fanout, routing: &Routing, scope: Scope) {
        if let Work::Run(RunSpec::Agent(job)) = &mut fanout.own {
            let key = self.session_key.as_ref().and_then(|key| key_in(key, scope));
            let source = if routing.test.is_some() { "test" } else { "sender" };
            job.session_key = key.map(|key| format!("{source}\n{key}"));
        }
    }

    /// Makes the work of a replay. `only` is set if the event was for one of several recipients.
    pub(crate) fn fan_out_again(
        &self,
        content: Content,
        only: Option<Vec<Resolved>>,
        routing: &Routing,
        scope: Scope,
        directory: Directory,
    ) -> Result<Fanout, TargetError> {
        let mut options = self.send_options(scope, directory.homes);
        options.pictures.extend(self.planned_image(scope));
        if let Content::Finished(message) = &content {
            options.alert.clone_from(&message.manner.alert);
            options.pictures.extend(message.manner.pictures.iter().filter(|it| it.url.is_none()).cloned());
        }
        let mut fanout = match only {
            Some(only) => self.fan_out_to(content, only, options, Coverage::Replay)?,
            None => {
                self.fan_out_to(content, self.recipients(routing, scope, directory), options, Coverage::All)?
            }
        };
        self.set_session_key(&mut fanout, routing, scope);
        Ok(fanout)
    }

    pub(crate) fn fan_out_to(
        &self,
        content: Content,
        resolved: Vec<Resolved>,
        mut options: Box<SendOptions>,
        coverage: Coverage,
    ) -> Result<Fanout, TargetError> {
        let mut recipients = Vec::<Recipient>::new();
        let mut unreached = Vec::new();
        for resolved in resolved {
            match resolved {
                Ok(recipient) => recipients.push(recipient),
                Err(failure) => unreached.push(failure),
            }
        }
        if coverage == Coverage::All
            && let Some((fallback, _)) = &options.fallback
        {
            let not_set_up = unreached.iter().find(|(_, error)| !error.is_in_payload());
            // An event that names no usable target at all is a dead letter, which `dead_end` passes on.
            let missed = not_set_up.or(unreached.first().filter(|_| !recipients.is_empty()));
            if let Some((label, error)) = missed {
                recipients.push(fallback.standing_in(error.as_cause(label)));
            }
        }
        let recipients = one_per_place(recipients);
        if recipients.is_empty()
            && let Some((_, error)) = unreached.first()
        {
            return Err(error.clone());
        }
        if coverage == Coverage::Replay || !unreached.is_empty() {
            options.target = recipients.first().map(|recipient| recipient.label.clone());
        }
        // A group that is sent again may hold other thread keys than that of its newest event.
        let is_group =
            matches!(&content, Content::Draft(_, 2..) | Content::Finished(Message { events: Some(_), .. }));
        if is_group {
            options.thread = None;
        }
        let mut fanout = self.work(content, recipients, options);
        for (label, error) in unreached {
            fanout.copies.push((label, Work::End(State::Dead, error.to_string())));
        }
        Ok(fanout)
    }

    pub(crate) fn work(
        &self,
        content: Content,
        recipients: Vec<Recipient>,
        options: Box<SendOptions>,
    ) -> Fanout {
        let (draft, events) = match content {
            Content::Draft(draft, events) => (draft, events),
            Content::Finished(message) => return self.alerts(message, None, &recipients, options),
        };
        let (Mode::Agent { deadline }, Some(Recipient { place, mirror, on_failure, .. })) =
            (&self.mode, recipients.first().cloned())
        else {
            return self.alerts(draft.message, draft.for_programs, &recipients, options);
        };
        let needs_list = recipients.len() > 1
            || options.alert.is_some()
            || options.footer.is_some()
            || recipients.iter().any(|it| it.because.is_some() || it.readers == Readers::Responder);
        let job = WebhookRun {
            route: self.name.clone(),
            prompt: draft.message.text,
            place,
            mirror,
            on_failure,
            deadline: *deadline,
            paced: self.rate_limit.is_none(),
            untrusted: draft.untrusted,
            kit: self.kit.clone(),
            recipients: if needs_list { recipients } else { Vec::new() },
            manner: options,
            events,
            session_key: None,
        };
        Work::Run(RunSpec::Agent(job.into())).into()
    }

    fn alerts(
        &self,
        message: Message,
        for_programs: Option<Box<Message>>,
        recipients: &[Recipient],
        options: Box<SendOptions>,
    ) -> Fanout {
        Fanout::to(recipients, |recipient| {
            let own = for_programs.as_deref().filter(|_| recipient.readers == Readers::Program);
            let message = own.unwrap_or(&message).clone();
            let untrusted = self.untrusted || message.untrusted;
            recipient.alert(Message { untrusted, manner: options.clone(), ..message })
        })
    }

    pub(super) fn threading(&self, scope: Scope) -> Option<Threading> {
        let Threads { keys, edits, ends_on } = self.threads.as_ref()?;
        Some(Threading {
            key: keys.iter().find_map(|key| key_in(key, scope))?,
            edits: *edits,
            is_last: ends_on.iter().any(|it| it == scope.event_type),
            is_of_alert: false,
        })
    }

    pub(crate) fn send_options(&self, scope: Scope, homes: Homes) -> Box<SendOptions> {
        let fallback = self.fallback.as_ref();
        Box::new(SendOptions {
            may_ping: self.allows_mentions,
            stays_single: !self.digests_backlog,
            thread: self.threading(scope),
            fallback: fallback.and_then(|(target, after)| {
                Some((target.resolve(&self.profile, scope, homes).ok()?, *after))
            }),
            ..SendOptions::default()
        })
    }

    /// Whether the event would wait for others of its group.
    pub fn would_group(&self, scope: Scope) -> bool {
        self.coalesce.as_ref().is_some_and(|coalesce| key_in(&coalesce.key, scope).is_some())
    }

    /// Makes the work wait for other events, if the route coalesces. Events for different chats never share a
    /// group.
    pub fn grouped(&self, fanout: Fanout, scope: Scope) -> Fanout {
        let Some(coalesce) = &self.coalesce else { return fanout };
        let Some(key) = key_in(&coalesce.key, scope) else { return fanout };
        let mut lines = vec![key];
        let templates = self.targets.iter().flat_map(Target::templates);
        lines.extend(templates.map(|it| it.fill(scope, Reader::Address).text()));
        lines.extend(self.session_key.iter().filter_map(|key| key_in(key, scope)));
        if self.is_routed() {
            let deliveries = fanout.all_works().filter(|work| work.investigation().is_none());
            lines.extend(deliveries.flat_map(Work::places).map(|place| place.to_string()));
            // A group is sent as its newest event would be, which must not turn a page into a plain message.
            lines
                .extend(fanout.all_works().flat_map(Work::paged_places).map(|place| format!("page {place}")));
        }
        Work::Join { key: lines.join("\n"), waits: coalesce.waits, then: fanout.into() }.into()
    }
}

fn label_of(resolved: &Resolved) -> &String {
    match resolved {
        Ok(Recipient { label, .. }) | Err((label, _)) => label,
    }
}
