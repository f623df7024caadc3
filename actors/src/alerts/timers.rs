//! Runs one route's timers, and sends the reminders and pages that they call for.

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;

use super::ack_wait::AckWait;
use super::messages::{self, Purpose};
use super::muting::MuteState;
use super::posts::{self, Announcement};
use super::{AlertDeps, replanning, saving};
use crate::ledger::Transaction;
use crate::ledger_steps::investigations;
use crate::model::alert::label_mute::LabelView;
use crate::model::alert::life::{self, AlertAction, AlertCircumstances};
use crate::model::alert::{Alert, AlertChange, AlertEntry, AlertId, AlertRecipient, AlertSource};
use crate::model::oncall::{Directory, Roster};
use crate::model::route::Route;
use crate::model::time::{duration_between, rounded};
use crate::notices::{Notices, Outage};
use crate::ports::{AlertRoute, StoreResult};
use crate::profile::Profiles;
use crate::runtime::{Phase, SWEEP_INTERVAL, ShuttingDown, WakeSignal};

/// All other work waits for the commit that holds this many alerts.
const ALERTS_AT_ONCE: usize = 25;

/// It ends when no timer is due before the next sweeps.
pub(super) async fn keep_running(
    deps: Rc<AlertDeps>,
    route: AlertRoute,
    signal: WakeSignal,
    ack_wait: AckWait,
) -> Result<(), ShuttingDown> {
    // Until the routes are set, nobody would seem to be on call.
    deps.shutdown.before(Phase::Draining, deps.routes.wait_until_set()).await?;
    deps.shutdown.before(Phase::Draining, ack_wait.wait(&deps, &route)).await?;
    let ledger = deps.ledger.hurried();
    loop {
        deps.shutdown.fail_from(Phase::Draining)?;
        signal.clear();
        let round = TimerRound {
            route: route.clone(),
            profiles: deps.profiles.clone(),
            settings: deps.routes.get(&route.profile, &route.route),
            roster: deps.routes.roster(&route.profile),
            notices: deps.notices.clone(),
        };
        let (changes, next_due) = ledger.transact_with_retry(move |ledger| round.run(ledger)).await;
        changes.into_iter().for_each(|change| deps.metrics.count_alert_action(change));
        let wait = next_due.map(|due| duration_between(deps.clock.now(), due));
        let Some(wait) = wait.filter(|wait| *wait < 2 * SWEEP_INTERVAL) else { return Ok(()) };
        deps.shutdown.before(Phase::Draining, signal.wait_up_to(wait.min(SWEEP_INTERVAL))).await?;
    }
}

struct TimerRound {
    route: AlertRoute,
    profiles: Profiles,
    /// `None` if the route is gone.
    settings: Option<Arc<Route>>,
    roster: Arc<Roster>,
    notices: Notices,
}

impl TimerRound {
    /// Returns what it has done, and when to look again.
    fn run(&self, ledger: &mut Transaction) -> StoreResult<(Vec<AlertChange>, Option<Timestamp>)> {
        let now = ledger.now();
        let timers = ledger.next_timers(&self.route, ALERTS_AT_ONCE)?;
        let first_due = timers.first().map(|&(_, due)| due);
        if first_due.is_none_or(|due| due > now) {
            return Ok((Vec::new(), first_due));
        }
        let mutes = MuteState::read(ledger, &self.route.profile, &self.route.route)?;
        let mut changes = Vec::new();
        for (id, _) in timers.into_iter().filter(|&(_, due)| due <= now) {
            match ledger.alert(id)? {
                Some(alert) => changes.extend(self.advance(ledger, alert, &mutes)?),
                None => self.close_unreadable(ledger, id)?,
            }
        }
        Ok((changes, Some(now)))
    }

    fn advance(
        &self,
        ledger: &mut Transaction,
        mut alert: Alert,
        mutes: &MuteState,
    ) -> StoreResult<Vec<AlertChange>> {
        let now = ledger.now();
        let zone = self.profiles.zone(&self.route.profile);
        let is_muted = mutes.covers(&LabelView::of_alert(&alert));
        let earlier_state = alert.state;
        let route = self.settings.as_deref();
        self.with_directory(now, |directory| replanning::refresh(ledger, &mut alert, route, directory))?;
        let circumstances = AlertCircumstances { now, zone: &zone, is_muted };
        let is_unwatched = alert.identity.source == AlertSource::Silence
            && route.is_none_or(|it| !it.enabled || it.expect_every.is_none());
        let consequences = if is_unwatched {
            let action = AlertAction::Resolve { note: Some("its route no longer expects events".into()) };
            life::on_action(&mut alert, &action, "hermes", &circumstances)
        } else {
            life::on_timer(&mut alert, &circumstances)
        };
        let mut entries = consequences.entries;
        if let (Some(reason), Some(plan)) = (consequences.repost, alert.plan()) {
            let posted = self.send(ledger, &alert, &plan.audience, reason.heading(), Purpose::Reminder)?;
            let reminders: Vec<_> = posted.iter().filter_map(|entry| entry.event).collect();
            investigations::queue_owed(ledger, &mut alert, reason, &reminders)?;
            entries.extend(posted);
        }
        for step in &consequences.pages {
            let heading = match duration_between(alert.unowned_since, now) {
                unowned_for if unowned_for.as_secs() == 0 => "🚨 Not acked yet".into(),
                unowned_for => format!("🚨 Not acked for {}", rounded(unowned_for)),
            };
            entries.extend(self.send(ledger, &alert, &step.to, &heading, Purpose::Escalation)?);
        }
        saving::save(ledger, &mut alert, &entries)?;
        if alert.state != earlier_state {
            posts::show_new_state(ledger, &self.profiles, &alert, &Announcement::EditsOnly)?;
        }
        if !alert.is_open() {
            posts::mirror_new_state(ledger, &alert, &zone)?;
        }
        Ok(entries.iter().map(|entry| entry.change).collect())
    }

    fn with_directory<T>(&self, now: Timestamp, work: impl FnOnce(Directory) -> T) -> T {
        self.profiles.with_directory(&self.route.profile, &self.roster, now, work)
    }

    /// Each chat gets a message of its own, so one that cannot be reached holds up no other.
    fn send(
        &self,
        ledger: &mut Transaction,
        alert: &Alert,
        to: &[AlertRecipient],
        heading: &str,
        purpose: Purpose,
    ) -> StoreResult<Vec<AlertEntry>> {
        let now = ledger.now();
        // A chat that is down would get a pile of the same page when it is back.
        let mut served: Vec<_> = ledger.waiting_pages(alert.id)?.into_iter().map(|(_, chat)| chat).collect();
        let mut entries = Vec::new();
        for (name, resolved) in self.with_directory(now, |directory| messages::look_up(to, directory)) {
            match resolved {
                Ok(recipient) if served.contains(&recipient.place.chat) => {}
                Ok(recipient) => {
                    let event =
                        messages::send(ledger, alert, &recipient, alert.message_under(heading), purpose)?;
                    let change =
                        if purpose == Purpose::Escalation { AlertChange::Paged } else { AlertChange::Posted };
                    entries.push(AlertEntry { event, ..AlertEntry::new(now, change, name) });
                    served.extend(Some(recipient.place.chat).filter(|_| recipient.place.thread.is_none()));
                }
                Err(why) => {
                    let detail = format!("{name}: {why}");
                    self.report(ledger, &format!("{} could not be sent to {detail}", alert.name()))?;
                    entries.push(AlertEntry::new(now, AlertChange::Unreached, detail));
                }
            }
        }
        if !entries.is_empty() && entries.iter().all(|entry| entry.change != AlertChange::Unreached) {
            self.notices.report_recovered(ledger, Outage::Alerts(&self.route))?;
        }
        Ok(entries)
    }

    fn close_unreadable(&self, ledger: &mut Transaction, id: AlertId) -> StoreResult<()> {
        ledger.close_unreadable_alert(id)?;
        self.report(
            ledger,
            &format!("the row of {id} cannot be read, so the alert was closed. It may still be firing"),
        )
    }

    fn report(&self, ledger: &mut Transaction, trouble: &str) -> StoreResult<()> {
        let route = self.route.route.clone();
        let line = trouble.to_owned();
        ledger.log_after_commit(move || tracing::error!(%route, "{line}"));
        self.notices.report_failing(ledger, Outage::Alerts(&self.route), trouble)
    }
}
