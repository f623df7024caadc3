//! Commits what a run came to, with everything that follows from it.

use jiff::Timestamp;

use super::Agent;
use super::steps::RunEnd;
use crate::ledger::{Transaction, Wakeup};
use crate::ledger_steps::copies::make_copies;
use crate::ledger_steps::investigations::{self, InvestigationEnd};
use crate::ledger_steps::pictures;
use crate::model::agent::memory::{Exchange, MemoryKey};
use crate::model::agent::tool::Checkpoint;
use crate::model::cron::Report;
use crate::model::event::{Question, RunSpec, Stage, State, Work};
use crate::model::session::{Entry, Session};
use crate::notices::{Notices, Outage};
use crate::ports::{Next, Run, StoreResult, Ticket};

/// What a run leaves for the ledger.
pub(super) struct Finished {
    pub next: Work,
    /// The label and the work of each further target.
    pub copies: Vec<(String, Work)>,
    /// The run's step in the timeline.
    pub note: String,
    /// A job could not do its task, or a person gets no answer.
    pub has_failed: bool,
    pub session_write: Option<Entry>,
    /// The question goes on from this checkpoint if the person approves its tool calls.
    pub pending_approval: Option<(Session, Checkpoint)>,
    /// For a cron job, what its record and its output file are to say.
    pub report: Option<Report>,
    pub model: ModelUse,
    /// What later runs with this key are to remember.
    pub exchange: Option<(MemoryKey, Exchange)>,
    pub investigation: Option<InvestigationEnd>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum ModelUse {
    None,
    Worked,
    Failed(String),
    Capped,
    Overdue,
}

impl Finished {
    pub fn new(next: Work, note: String) -> Self {
        Self {
            next,
            copies: Vec::new(),
            note,
            has_failed: false,
            session_write: None,
            pending_approval: None,
            report: None,
            model: ModelUse::None,
            exchange: None,
            investigation: None,
        }
    }
}

impl RunEnd {
    /// Returns the run's step for the timeline, and what became of the model.
    pub fn summary(&self) -> (String, ModelUse) {
        match self {
            Self::Answered { note, .. } => (note.clone(), ModelUse::Worked),
            Self::NeedsApproval(_) => ("a tool is waiting for /approve".into(), ModelUse::Worked),
            Self::Failed(why) => (format!("the model was unavailable: {why}"), ModelUse::Failed(why.clone())),
            Self::Capped(cap) => (format!("the {cap}"), ModelUse::Capped),
            Self::Overdue => {
                let note =
                    "other runs kept it waiting past model_deadline_seconds, so the model was not asked";
                (note.into(), ModelUse::Overdue)
            }
        }
    }
}

impl Agent {
    pub(super) async fn finish(&self, run: Run, finished: Finished) {
        tracing::info!(event = %run.event, "Run finished: {}", finished.note);
        self.count(&finished);
        let job_report = match (&run.job, &finished.report) {
            (RunSpec::Cron(job), Some(report)) => Some((job.task.id.clone(), report.clone())),
            _ => None,
        };
        let ledger = &self.deps.ledger;
        let notices = self.deps.notices.clone();
        let Some((job_id, report)) = job_report else {
            let foreseen = Next::foreseen(&finished.next);
            let committed = ledger.transact_with_retry(move |ledger| {
                for ticket in record(ledger, &notices, &run, &finished)? {
                    ledger.wake_for(&ticket);
                }
                Ok(())
            });
            ledger.wake_ahead(foreseen);
            return committed.await;
        };
        // A brief that dies is noted in the job's file too. So the run is noted there before the lanes are woken.
        let tickets =
            ledger.transact_with_retry(move |ledger| record(ledger, &notices, &run, &finished)).await;
        self.profile.change_job(move |jobs| jobs.record(&job_id, &report)).await;
        for wakeup in tickets.iter().filter_map(|ticket| Wakeup::for_work(&ticket.next)) {
            ledger.wake(wakeup);
        }
    }

    fn count(&self, Finished { model, next, .. }: &Finished) {
        let metrics = &self.deps.metrics;
        let outcome = match model {
            ModelUse::None => return,
            ModelUse::Worked if matches!(next, Work::End(State::Silent, _)) => "silent",
            ModelUse::Worked => "answered",
            ModelUse::Capped => "capped",
            ModelUse::Overdue => {
                metrics.recent.update(self.deps.clock.now(), |slot| slot.overdue_runs += 1);
                "overdue"
            }
            ModelUse::Failed(_) => {
                metrics.recent.update(self.deps.clock.now(), |slot| slot.runs_without_model += 1);
                "model_failed"
            }
        };
        metrics.count_run(&self.profile, outcome);
    }
}

/// Returns the tickets of the work that follows the run. The caller has to wake them.
fn record(
    ledger: &mut Transaction,
    notices: &Notices,
    run: &Run,
    finished: &Finished,
) -> StoreResult<Vec<Ticket>> {
    let Run { event, origin, job, .. } = run;
    if finished.has_failed {
        ledger.note_failure(*event, Stage::Run, &finished.note)?;
    } else {
        ledger.note(*event, Stage::Run, &finished.note)?;
    }
    report_outages(ledger, notices, run, finished)?;
    let Some(ticket) = ledger.finish_run(*event, &finished.next)? else { return Ok(Vec::new()) };
    // A new question or a reset cancels the approval that an earlier question was waiting for.
    if let RunSpec::Question(Question { session, .. }) | RunSpec::Reset(session) = job {
        ledger.take_pending_approval(session, Timestamp::MAX)?;
    }
    if let Some((session, checkpoint)) = &finished.pending_approval {
        ledger.save_pending_approval(
            session,
            &Checkpoint { approval_request: Some(*event), ..checkpoint.clone() },
        )?;
    }
    if let Some(entry) = &finished.session_write {
        ledger.write_to_session(entry, None)?;
    }
    if let Some((key, exchange)) = &finished.exchange {
        ledger.save_exchange(key, *event, &exchange.clone().bounded())?;
    }
    if let (RunSpec::Investigation(job), Some(end)) = (job, &finished.investigation) {
        investigations::record_end(ledger, *event, job, end)?;
    }
    if let (RunSpec::Picture(job), Work::End(_, why)) = (job, &finished.next)
        && let Some(reply) = job.reply()
    {
        pictures::note_given_up(ledger, reply, &job.then.place, why)?;
    }
    if let Work::End(State::Dead, reason) = &finished.next {
        notices.report_dead(ledger, *event, origin, None, reason)?;
    }
    let mut tickets = vec![ticket];
    tickets.extend(make_copies(ledger, notices, *event, origin, &finished.copies)?);
    Ok(tickets)
}

/// A job that failed only because of its model is not reported as well.
fn report_outages(
    ledger: &mut Transaction,
    notices: &Notices,
    run: &Run,
    finished: &Finished,
) -> StoreResult<()> {
    let profile = &run.origin.profile;
    let of_model = Outage::Model(profile, run.job.kit().map(|options| &options.model));
    match &finished.model {
        ModelUse::None => {}
        ModelUse::Worked => notices.report_recovered(ledger, of_model)?,
        ModelUse::Failed(reason) => return notices.report_failing(ledger, of_model, reason),
        ModelUse::Capped | ModelUse::Overdue => return Ok(()),
    }
    let (RunSpec::Cron(job), Some(report)) = (&run.job, &finished.report) else { return Ok(()) };
    let of_job = Outage::Job(profile, &job.task.name);
    match &report.error {
        Some(reason) => notices.report_failing(ledger, of_job, reason),
        None => notices.report_recovered(ledger, of_job),
    }
}
