//! What an event does to its alert, and its alert to the event, in the transaction that stores the event.
//!
//! `Observation::of` only reads. The event's work is then changed to suit and offered to the ledger, and only if the
//! ledger takes it is the alert saved. So a duplicate or a refused event changes nothing.

use super::muting::MuteState;
use super::posts::{self, Announcement};
use super::saving;
use crate::ledger::Transaction;
use crate::model::agent::investigation::Investigation;
use crate::model::alert::label_mute::LabelView;
use crate::model::alert::life::{self, AlertCircumstances, Consequences};
use crate::model::alert::words::{self, LATELY, TEST_LINE};
use crate::model::alert::{
    Alert, AlertChange, AlertEvent, AlertIdentity, AlertSource, AlertState, AlertTag, AlertThread,
    InvestigationProgress,
};
use crate::model::event::arrival::Submission;
use crate::model::event::{Origin, RunSpec, State, Work};
use crate::model::message::place::Chat;
use crate::model::names::EventId;
use crate::model::random::fresh_id;
use crate::model::route::target::{Fanout, Readers, SendOptions, Threading};
use crate::model::time::{after, before, rounded};
use crate::ports::StoreResult;
use crate::profile::Profiles;

const SMALLEST_STORED_TIME: std::time::Duration = std::time::Duration::from_micros(1);

/// An alert as one event has changed it, not saved yet.
pub(crate) struct Observation {
    pub alert: Alert,
    consequences: Consequences,
    /// `None` for a new alert.
    earlier_state: Option<AlertState>,
    thread: AlertThread,
    /// The chats that get the event's own message.
    told: Vec<Chat>,
    /// The event's message takes the place of the alert's first one.
    replaces_post: bool,
    /// See `OpenAlert::owed_investigation`.
    owed_investigation: Option<Investigation>,
}

/// Returns the submission as it is to be stored, and what to save once the ledger has taken it. Returns `None` for an
/// event that belongs to no alert.
pub(crate) fn prepare(
    ledger: &mut Transaction,
    profiles: &Profiles,
    submission: &Submission,
) -> StoreResult<Option<(Submission, Option<Observation>)>> {
    let Some(event) = &submission.alert else { return Ok(None) };
    let origin = &submission.event.origin;
    let mutes = MuteState::read(ledger, &origin.profile, &origin.route)?;
    let is_muted = mutes.covers(&LabelView::of_event(event));
    let mut observation = Observation::of(ledger, profiles, origin, event, is_muted)?;

    let mut submission = submission.clone();
    let mut fanout = Fanout { own: submission.event.work, copies: submission.copies };
    let investigation = fanout.take_investigation();
    match &mut observation {
        // The ledger mutes a muted route's event itself, for every target, and counts it.
        Some(observation) if mutes.is_route_muted => observation.tag(&mut fanout),
        Some(observation) => match observation.why_held() {
            Some(reason) => hold(&mut fanout, &reason),
            None => observation.tag(&mut fanout),
        },
        None => {
            let zone = profiles.zone(&origin.profile);
            let is_muted = is_muted && !mutes.is_route_muted;
            match life::why_held_with_no_alert(
                event,
                &AlertCircumstances { now: ledger.now(), zone: &zone, is_muted },
            ) {
                Some(reason) => hold(&mut fanout, reason),
                None => {
                    let footer = (event.source == AlertSource::Test).then_some(TEST_LINE);
                    for_each_reader(&mut fanout, footer, &mut |options| {
                        options.alert = None;
                        options.is_stray_recovery = true;
                    });
                }
            }
        }
    }
    if let Some((observation, job)) = observation.as_mut().zip(investigation) {
        observation.investigate_once(job, &mut fanout);
    }
    (submission.event.work, submission.copies) = (fanout.own, fanout.copies);
    Ok(Some((submission, observation)))
}

impl Observation {
    /// Returns `None` for a resolve that has no open alert.
    pub fn of(
        ledger: &mut Transaction,
        profiles: &Profiles,
        origin: &Origin,
        event: &AlertEvent,
        is_muted: bool,
    ) -> StoreResult<Option<Self>> {
        let identity = identity_of(origin, event);
        let zone = profiles.zone(&origin.profile);
        let now = ledger.now();
        let circumstances = AlertCircumstances { now, zone: &zone, is_muted };
        let (alert, consequences, earlier_state) = match ledger.latest_alert(&identity)? {
            Some(mut alert) if alert.is_open() => {
                let earlier_state = alert.state;
                let consequences = life::on_event(&mut alert, event, &circumstances);
                (alert, consequences, Some(earlier_state))
            }
            _ if event.is_resolved => return Ok(None),
            last => {
                let (mut alert, consequences) =
                    life::begin(ledger.next_alert_id()?, identity, event, &circumstances);
                alert.details.link_key = fresh_id();
                if let Some(last) = last {
                    let times = ledger.count_alerts_since(&alert.identity, before(now, LATELY))? + 1;
                    alert.details.history = Some(words::history(&last, times, now, &zone));
                    // The latest alert is found by its start, and the clock may have been set back.
                    alert.started_at = now.max(after(last.started_at, SMALLEST_STORED_TIME));
                }
                (alert, consequences, None)
            }
        };
        let thread = event.plan.thread.clone();
        Ok(Some(Self {
            alert,
            consequences,
            earlier_state,
            thread,
            told: Vec::new(),
            replaces_post: false,
            owed_investigation: None,
        }))
    }

    pub fn why_held(&self) -> Option<String> {
        self.consequences.hold.map(|reason| self.alert.why_held(reason))
    }

    /// Gives the messages that people read the alert's id, its thread and its lines.
    pub fn tag(&mut self, fanout: &mut Fanout) {
        let alert = &self.alert;
        let remark = match (self.earlier_state, alert.state) {
            (None, _) => alert.details.history.clone(),
            (_, AlertState::Resolved) => {
                Some(format!("resolved after {}", rounded(alert.duration(alert.last_event_at))))
            }
            (Some(AlertState::Firing), _) => {
                Some(format!("open for {}", rounded(alert.duration(alert.last_event_at))))
            }
            (Some(_), _) => self
                .consequences
                .entries
                .first()
                .map(|entry| format!("nobody has it now, since {}", entry.detail)),
        };
        let footer = alert.footer(remark.as_deref());
        let mut replaces_post = false;
        for_each_reader(fanout, Some(&footer), &mut |options| {
            options.alert =
                Some(AlertTag { ids: vec![alert.id], is_resolution: !alert.is_open(), update: None });
            self.set_thread(options);
            replaces_post |= options.thread.as_ref().is_some_and(|thread| thread.edits);
        });
        self.replaces_post = replaces_post;
        self.told = readers(fanout);
    }

    /// Puts the event's investigation back, unless its alert has had one or is not posted now. Every test gets one,
    /// since people repeat a test after they have changed something.
    fn investigate_once(&mut self, job: Investigation, fanout: &mut Fanout) {
        let job = Investigation { alerts: vec![self.alert.id], title: self.alert.name(), ..job };
        let Some(open) = &mut self.alert.details.open else { return };
        if self.consequences.hold.is_none()
            && (open.investigation == InvestigationProgress::NotQueued || job.is_test)
        {
            open.investigation = InvestigationProgress::Queued;
            fanout.add_investigation(job.clone());
        }
        self.owed_investigation = Some(job).filter(|_| open.investigation != InvestigationProgress::Ended);
    }

    fn set_thread(&self, options: &mut SendOptions) {
        let alert = &self.alert;
        let is_resolution = !alert.is_open();
        match (&self.thread, &mut options.thread) {
            (AlertThread::Own, thread) => {
                let key = alert.id.to_string();
                *thread = Some(Threading { key, edits: false, is_last: is_resolution, is_of_alert: true });
            }
            (AlertThread::Key(_), Some(thread)) => {
                // An edit notifies nobody, and this has to.
                thread.edits &= is_resolution || !self.earlier_state.is_some_and(AlertState::is_owned);
                // The last alert may have been ended by a person, and then no event has ended its thread.
                let follows_another = self.earlier_state.is_none() && alert.details.history.is_some();
                if follows_another && thread.key == alert.identity.key {
                    options.ended_threads.push(thread.key.clone());
                }
            }
            _ => {}
        }
    }

    /// `event` is the stored event, if there is one. `audience` are the chats that the route chose for it.
    pub fn save(
        mut self,
        ledger: &mut Transaction,
        profiles: &Profiles,
        event: Option<EventId>,
        audience: &[Chat],
    ) -> StoreResult<()> {
        if let Some(entry) = self.consequences.entries.first_mut() {
            entry.event = event;
        }
        if let Some(open) = &mut self.alert.details.open {
            open.last_event = event;
            open.owed_investigation = event.zip(self.owed_investigation);
        }
        let Some(earlier_state) = self.earlier_state else {
            return saving::add(ledger, &mut self.alert, &self.consequences.entries, audience);
        };
        saving::save(ledger, &mut self.alert, &self.consequences.entries)?;
        for chat in audience {
            ledger.link_alert_to_chat(self.alert.id, chat)?;
        }
        if earlier_state == self.alert.state {
            return Ok(());
        }
        let announcement = if self.consequences.hold.is_some() || self.alert.is_open() {
            Announcement::EditsOnly
        } else if self.replaces_post {
            Announcement::OnlyOutside(self.told)
        } else {
            Announcement::Everywhere { except: self.told }
        };
        posts::show_new_state(ledger, profiles, &self.alert, &announcement)
    }
}

fn identity_of(Origin { profile, route, .. }: &Origin, event: &AlertEvent) -> AlertIdentity {
    AlertIdentity {
        profile: profile.clone(),
        route: route.clone(),
        key: event.key.clone(),
        source: event.source,
    }
}

/// Returns what is left of a replay of `event` if a later event has changed its alert: the messages for programs, or
/// else an end that says why nothing is sent. Returns `None` if the replay is still the sender's last word.
pub(crate) fn outdated_replay(
    ledger: &mut Transaction,
    event: EventId,
    replay: &Submission,
) -> StoreResult<Option<Submission>> {
    use AlertChange::{Fired, Reopened, Repeated, Resolved};
    let Some(said) = &replay.alert else { return Ok(None) };
    let Some(alert) = ledger.latest_alert(&identity_of(&replay.event.origin, said))? else { return Ok(None) };
    let timeline = ledger.alert_timeline(alert.id)?;
    let of_sender =
        timeline.iter().filter(|entry| matches!(entry.change, Fired | Repeated | Reopened | Resolved));
    let Some(later) = of_sender.filter_map(|entry| entry.event).max().filter(|newest| *newest > event) else {
        return Ok(None);
    };
    let mut rest = Submission { alert: None, ..replay.clone() };
    let mut fanout = Fanout { own: rest.event.work, copies: rest.copies };
    hold_outdated(
        &mut fanout,
        &format!("it is out of date, since {later} has changed its alert {} meanwhile", alert.id),
    );
    (rest.event.work, rest.copies) = (fanout.own, fanout.copies);
    Ok(Some(rest))
}

/// Takes away what people would get from an event that no longer says how its alert stands.
pub(crate) fn hold_outdated(fanout: &mut Fanout, reason: &str) {
    fanout.take_investigation();
    hold(fanout, reason);
}

/// Returns the chats in which people would read the submission.
pub(crate) fn audience_of(submission: &Submission) -> Vec<Chat> {
    let copies = submission.copies.iter().map(|(_, work)| work);
    copies.chain([&submission.event.work]).flat_map(readers_of).collect()
}

fn readers(fanout: &Fanout) -> Vec<Chat> {
    fanout.all_works().flat_map(readers_of).collect()
}

fn readers_of(work: &Work) -> Vec<Chat> {
    match work {
        Work::Send(outgoing) if outgoing.message.manner.alert.is_some() => vec![outgoing.place.chat.clone()],
        Work::Run(RunSpec::Agent(job)) => {
            let people = job.recipients.iter().filter(|it| it.readers != Readers::Program);
            people.map(|it| it.place.chat.clone()).collect()
        }
        Work::Join { then, .. } => readers(then),
        _ => Vec::new(),
    }
}

/// Changes each message that people will read. A model's answer gets its footer once it is written.
fn for_each_reader(fanout: &mut Fanout, footer: Option<&str>, change: &mut impl FnMut(&mut SendOptions)) {
    for work in fanout.works() {
        match work {
            Work::Send(outgoing) if outgoing.message.manner.alert.is_some() => {
                change(&mut outgoing.message.manner);
                if let Some(footer) = footer {
                    outgoing.message = outgoing.message.clone().above(footer);
                }
            }
            Work::Run(RunSpec::Agent(job)) if job.manner.alert.is_some() => {
                change(&mut job.manner);
                job.manner.footer = footer.map(Into::into);
            }
            Work::Join { then, .. } => for_each_reader(then, footer, change),
            _ => {}
        }
    }
}

/// Takes away what people would read. Programs still get the event.
fn hold(fanout: &mut Fanout, reason: &str) {
    let held = || Work::End(State::Muted, reason.into());
    for work in fanout.works() {
        match work {
            Work::Send(outgoing) if outgoing.message.manner.alert.is_some() => *work = held(),
            Work::Run(RunSpec::Agent(job)) if job.manner.alert.is_some() => {
                job.recipients.retain(|recipient| recipient.readers == Readers::Program);
                match job.recipients.first().cloned() {
                    Some(first) => {
                        (job.place, job.mirror, job.on_failure) =
                            (first.place, first.mirror, first.on_failure)
                    }
                    None => *work = held(),
                }
            }
            Work::Join { then, .. } => {
                hold(then, reason);
                if matches!(then.own, Work::End(..)) {
                    *work = held();
                }
            }
            _ => {}
        }
    }
    // The event itself goes to a target that is left, so that its sender hears how that went.
    fanout.copies.retain(|(_, work)| !matches!(work, Work::End(State::Muted, _)));
    let left = fanout.copies.iter().position(|(_, work)| matches!(work, Work::Send(_)));
    if let (Work::End(State::Muted, _), Some(left)) = (&fanout.own, left) {
        fanout.own = fanout.copies.remove(left).1;
    }
}
