//! Starts the runs of one profile's jobs.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::model::cron::{self, Advance, CronJob, Task};
use crate::model::event::{CronRun, Job, Kind, NewEvent, Origin, State, Work};
use crate::model::moment::spelt;
use crate::model::names::{EventId, ProfileName, unguessable};
use crate::pipeline::Pipeline;
use crate::ports::{Acceptance, LedgerStore, StoreError, StoreResult};
use crate::profile::Profile;

pub(super) struct Timetable {
    pipeline: Arc<Pipeline>,
    profile: Arc<Profile>,
    /// Moves that could not be saved, by job. They hold until someone else changes the job's next time.
    unsaved: HashMap<String, Advance>,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("{0}")]
    Unknown(String),
    #[error("it is running already")]
    Running,
    #[error(transparent)]
    Storage(#[from] StoreError),
}

/// The job that an event of this origin is a run of.
pub fn job_of(origin: &Origin) -> Option<&str> {
    Some(origin.delivery_id.split_once('@').filter(|_| origin.kind == Kind::Cron)?.0)
}

impl Timetable {
    pub fn new(pipeline: &Arc<Pipeline>, profile: &Arc<Profile>) -> Self {
        Self { pipeline: pipeline.clone(), profile: profile.clone(), unsaved: HashMap::new() }
    }

    /// Returns when the next job is due.
    pub async fn start_due(&mut self) -> Option<Timestamp> {
        let jobs = self.pipeline.with_jobs(&self.profile, |jobs| Ok(jobs.jobs())).await.ok()?;
        let mut soonest = Vec::new();
        for job in jobs.iter().filter(|job| job.is_active) {
            soonest.extend(self.start_if_due(job).await);
        }
        soonest.into_iter().min()
    }

    /// Returns its next time.
    async fn start_if_due(&mut self, job: &CronJob) -> Option<Timestamp> {
        let (now, zone) = (self.pipeline.now(), &self.profile.zone);
        let unsaved = self.unsaved.remove(&job.task.id).filter(|advance| advance.from == job.next_run);
        let slot = unsaved
            .map_or_else(|| job.next_run.or_else(|| job.schedule.first(now, zone)), |advance| advance.to);
        let advance = match slot {
            Some(slot) if slot <= now => job.advance(slot, self.start(job, slot, now).await, now, zone),
            _ if unsaved.is_none() && job.next_run.is_some() => return slot,
            _ => unsaved.unwrap_or(Advance { from: job.next_run, to: slot, has_run: false }),
        };
        let id = job.task.id.clone();
        if !self.pipeline.change_job(&self.profile, move |jobs| jobs.advance(&id, advance)).await {
            self.unsaved.insert(job.task.id.clone(), advance);
        }
        advance.to
    }

    /// Says whether the slot has a run. One that has none is on record as ignored.
    async fn start(&self, job: &CronJob, slot: Timestamp, now: Timestamp) -> bool {
        let zone = &self.profile.zone;
        let mut event = event_of(&self.profile.name, &job.task, "scheduled", &slot.to_string());
        event.payload = json!({"job_id": job.task.id, "name": job.task.name, "due_at": slot}).to_string();
        if job.is_missed(slot, now, zone) {
            let why = format!("it was due {}, and cron.catch_up_missed is false", spelt(slot, zone));
            event.work = Work::End(State::Ignored, why);
        }
        let commit = move |ledger: &mut dyn LedgerStore| match is_running(ledger, &event)? {
            true => {
                let work = Work::End(State::Ignored, "the run before it has not finished".into());
                Ok((ledger.accept(&NewEvent { work, ..event.clone() })?, false))
            }
            false => Ok((ledger.accept(&event)?, matches!(event.work, Work::Run(_)))),
        };
        match self.pipeline.ledger.insist(commit).await {
            (Acceptance::Accepted(ticket), runs) => {
                let (event, what) = (ticket.event, if runs { "is due" } else { "is passed over" });
                tracing::info!(%event, profile = %self.profile.name, "Cron job '{}' {what}", job.task.name);
                self.pipeline.wake(ticket);
                runs
            }
            _ => true,
        }
    }
}

pub(super) async fn run_now(
    pipeline: &Pipeline,
    profile: &ProfileName,
    wanted: &str,
) -> Result<EventId, RunError> {
    let job = pipeline.find_job(profile, wanted).await.map_err(RunError::Unknown)?;
    let event = event_of(profile, &job.task, "manual", &format!("manual-{:016x}", unguessable()));
    let commit = move |ledger: &mut dyn LedgerStore| {
        (!is_running(ledger, &event)?).then(|| ledger.accept(&event)).transpose()
    };
    let Some(Acceptance::Accepted(ticket)) = pipeline.ledger.call(commit).await? else {
        return Err(RunError::Running);
    };
    let event = ticket.event;
    pipeline.wake(ticket);
    Ok(event)
}

fn event_of(profile: &ProfileName, task: &Task, event_type: &str, occasion: &str) -> NewEvent {
    NewEvent {
        origin: Origin {
            kind: Kind::Cron,
            profile: profile.clone(),
            route: task.name.clone(),
            delivery_id: format!("{}@{occasion}", task.id),
        },
        event_type: event_type.into(),
        payload: json!({"job_id": task.id, "name": task.name}).to_string(),
        work: Work::Run(Job::Cron(
            CronRun { profile: profile.clone(), task: task.clone(), trigger: None }.into(),
        )),
        rate_limit: None,
    }
}

/// A run that a route set off does not count: a slot waits its turn behind it.
fn is_running(ledger: &mut dyn LedgerStore, event: &NewEvent) -> StoreResult<bool> {
    if let Work::Run(job) = &event.work { ledger.has_run_of(&job.queue(), Kind::Cron) } else { Ok(false) }
}

impl Pipeline {
    /// By its id or name.
    pub(crate) async fn find_job(&self, profile: &ProfileName, wanted: &str) -> Result<CronJob, String> {
        let profile = self.profile(profile).ok_or_else(|| format!("profile '{profile}' is not served"))?;
        let jobs =
            self.with_jobs(profile, |jobs| Ok(jobs.jobs())).await.map_err(|error| error.to_string())?;
        cron::find(&jobs, wanted, |job| (&job.task.id, &job.task.name)).cloned()
    }
}
