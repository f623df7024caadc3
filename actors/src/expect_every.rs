//! A route's `expect_every`: an alert fires when its events stop, and is resolved when they return.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::alerts::events::Observation;
use crate::alerts::messages;
use crate::ledger::{Ledger, Transaction, Wakeup};
use crate::model::alert::settings::AlertFacts;
use crate::model::alert::{AlertEvent, AlertRecipient, AlertSource, AlertTag, AlertThread};
use crate::model::event::request::Headers;
use crate::model::event::{Kind, Message, NewEvent, Origin, Work};
use crate::model::oncall::{Directory, Roster};
use crate::model::random::fresh_id;
use crate::model::route::Route;
use crate::model::route::filter::Subject;
use crate::model::route::routing::Routing;
use crate::model::route::target::{Fanout, Readers, Recipient, one_per_place};
use crate::model::route::template::Scope;
use crate::model::time::moment::format_local;
use crate::model::time::{after, duration_between, rounded};
use crate::notices::Notices;
use crate::ports::{LastSeen, StoreResult};
use crate::profile::Profiles;
use crate::routes::Routes;

/// The event types of the two messages.
const QUIET: &str = "quiet";
const RETURNED: &str = "returned";
const SEVERITY: &str = "critical";

#[derive(Clone)]
pub(crate) struct SilenceWatch {
    pub ledger: Ledger,
    pub profiles: Profiles,
    pub routes: Arc<Routes>,
    pub notices: Notices,
}

/// A route, and who hears about it.
struct WatchedRoute {
    route: Arc<Route>,
    audience: Vec<Recipient>,
    profiles: Profiles,
    roster: Arc<Roster>,
}

impl SilenceWatch {
    /// Records that the route had an event. Any verified event but a test counts, also one that the route ignores.
    pub async fn note_event(&self, route: &Arc<Route>) {
        let watched = self.with_audience(route.clone()).await;
        self.ledger.transact_in_background(move |ledger| {
            let name = &watched.route.name;
            let now = ledger.now();
            let before = ledger.set_last_seen(name, LastSeen { at: now, is_quiet: false })?;
            if let Some(LastSeen { at, is_quiet: true }) = before {
                let text = format!(
                    "✅ Route '{name}' has events again, after {}.",
                    rounded(duration_between(at, now))
                );
                watched.tell(ledger, RETURNED, &text)?;
                ledger.wake(Wakeup::Routes);
            }
            Ok(())
        });
    }

    /// Reports the routes that have just gone silent, and returns when the next one would.
    pub async fn report_silent(&self, routes: Vec<Arc<Route>>) -> Option<Timestamp> {
        let mut watched = Vec::new();
        for route in routes {
            watched.push(self.with_audience(route).await);
        }
        let check = self.ledger.transact_with_retry(move |ledger| {
            let names: Vec<_> = watched.iter().map(|it| it.route.name.as_str()).collect();
            let mut deadlines = Vec::new();
            for (watched, last_seen) in watched.iter().zip(ledger.expect_only(&names)?) {
                deadlines.extend(watched.check(ledger, last_seen)?);
            }
            Ok(deadlines.into_iter().min())
        });
        check.await
    }

    /// The audience is found before a transaction begins, since that may read the file of the cron jobs.
    async fn with_audience(&self, route: Arc<Route>) -> WatchedRoute {
        let mut audience = self.profiles.audience_of(&route).await;
        if audience.is_empty() {
            audience.extend(self.notices.last_resort(&route).map(Recipient::of_notices));
        }
        let roster = self.routes.roster(&route.profile);
        WatchedRoute { route, audience, profiles: self.profiles.clone(), roster }
    }
}

impl WatchedRoute {
    /// Returns the time by which the route needs an event, unless it has been reported as silent.
    fn check(&self, ledger: &mut Transaction, last_seen: LastSeen) -> StoreResult<Option<Timestamp>> {
        let Route { name, profile, expect_every, .. } = &*self.route;
        let (Some(period), Some(profile)) = (*expect_every, self.profiles.get(profile)) else {
            return Ok(None);
        };
        if last_seen.is_quiet {
            return Ok(None);
        }
        let deadline = after(last_seen.at, period);
        if ledger.now() < deadline {
            return Ok(Some(deadline));
        }
        ledger.set_last_seen(name, LastSeen { is_quiet: true, ..last_seen })?;
        let since = format_local(last_seen.at, &profile.zone);
        let text = format!(
            "⚠️ Route '{name}' has had no event since {since}. It expects one every {}.",
            rounded(period)
        );
        self.tell(ledger, QUIET, &text)?;
        Ok(None)
    }

    fn tell(&self, ledger: &mut Transaction, event_type: &str, text: &str) -> StoreResult<()> {
        let line = text.to_owned();
        ledger.log_after_commit(move || tracing::warn!("{line}"));
        let profile = &self.route.profile;
        let message = Message::plain(text.into());
        let routed = self.profiles.with_directory(profile, &self.roster, ledger.now(), |directory| {
            let event = self.alert_event(event_type, &message, directory)?;
            let chats = messages::look_up(&event.plan.audience, directory);
            let recipients = one_per_place(chats.into_iter().filter_map(|(_, resolved)| resolved.ok()));
            Some((event, recipients))
        });
        let Some((event, recipients)) = routed else { return Ok(()) };
        let origin = || Origin {
            kind: Kind::Notice,
            profile: profile.clone(),
            route: self.route.name.clone(),
            delivery_id: format!("{} {event_type}", fresh_id()),
        };

        // A muted route's silence is told all the same, since a mute is of its events.
        let mut observation = Observation::of(ledger, &self.profiles, &origin(), &event, false)?;
        let tag = AlertTag { is_resolution: event.is_resolved, ..AlertTag::default() };
        let mut message = message;
        message.manner.alert = Some(tag);
        let mut fanout = Fanout::to(&recipients, |recipient| recipient.alert(message.clone()));
        if let Some(observation) = &mut observation {
            observation.tag(&mut fanout);
        }
        for work in fanout.all_works().filter(|work| matches!(work, Work::Send(_))).cloned() {
            let event_type = event_type.into();
            ledger.accept_and_wake(&NewEvent {
                origin: origin(),
                event_type,
                payload: "{}".into(),
                work,
                rate_limit: None,
            })?;
        }
        let chats: Vec<_> = recipients.into_iter().map(|recipient| recipient.place.chat).collect();
        observation.map_or(Ok(()), |observation| observation.save(ledger, &self.profiles, None, &chats))
    }

    /// The route's conditions see an event that has only a severity. Quiet hours do not apply, since any alert may be missing.
    fn alert_event(&self, event_type: &str, message: &Message, directory: Directory) -> Option<AlertEvent> {
        let route = &self.route;
        let fields = route.alerting.fields.as_ref();
        let payload = &fields.map_or(Value::Null, |fields| fields.payload_with_severity(SEVERITY));
        let subject =
            Subject { event_type: QUIET, headers: &Headers::default(), payload, lists: &HashMap::new() };
        let facts = AlertFacts {
            is_resolved: event_type == RETURNED,
            title: format!("Route '{}' is silent", route.name),
            severity: SEVERITY.into(),
            ..AlertFacts::default()
        };
        let routing = Routing { alert: Some(facts), obeys_quiet_hours: false, ..route.routing(&subject) };
        let scope = Scope { route: &route.name, event_type: QUIET, payload };
        let mut event = route.alert_event(&routing, Some(message), scope, directory)?;
        event.source = AlertSource::Silence;
        event.is_untrusted = false;
        event.plan.thread = AlertThread::Own;
        event.plan.expire_after = None;
        event.plan.audience.retain(|recipient| !matches!(recipient, AlertRecipient::Unusable { .. }));
        if event.plan.audience.is_empty() || !route.is_routed() {
            let read_by_people = |it: &Recipient| Recipient { readers: Readers::People, ..it.clone() };
            event.plan.audience =
                self.audience.iter().map(read_by_people).map(AlertRecipient::Chat).collect();
        }
        Some(event)
    }
}
