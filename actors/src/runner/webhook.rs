//! A webhook's run: one prompt, no history.

use super::{Agent, Finished};
use crate::model::event::{AgentJob, Class, Message, OnModelFailure, Outgoing, State, Work};
use crate::model::pacing::until;
use crate::model::silence::asks_for_silence;
use crate::model::text::abridge;
use crate::ports::Run;

/// The model's own error stays out of it: a chat may have readers who are not operators.
const UNAVAILABLE: &str = "⚠️ The model was unavailable, so this is the event as it came in.";

/// About five messages. `hermes deliveries show` has the whole.
const FALLBACK_BYTES: usize = 20_000;

impl Agent {
    /// Why not to try at all: the model is failing, and this event has spent its whole deadline in the
    /// queue. Otherwise each event in a backlog would wait out a deadline of its own.
    pub(super) fn known_failure(&self, run: &Run, job: &AgentJob) -> Option<String> {
        let now = self.pipeline.now();
        let (failed_at, reason) = self.last_failure.borrow().clone()?;
        (until(now, failed_at) < job.deadline && until(now, run.queued_at) >= job.deadline).then_some(reason)
    }

    pub(super) async fn run_webhook(&self, run: &Run, job: &AgentJob) -> Option<Finished> {
        let is_failing = self.last_failure.borrow().is_some();
        let spent = if is_failing { until(self.pipeline.now(), run.queued_at) } else { Default::default() };
        let allowed = job.deadline.saturating_sub(spent).max(job.deadline / 4);
        let persona = self.profile.files.persona();
        let request = |budget| self.setting(&persona).webhook_request(&job.prompt, budget);
        let asked = match self.known_failure(run, job) {
            Some(reason) => Err(reason),
            None => self.ask(run.event, allowed, request).await?,
        };
        let send = |message| {
            Work::Send(Outgoing {
                place: job.place.clone(),
                class: Class::Alert,
                mirror: job.mirror,
                message,
            })
        };
        Some(match asked {
            Ok(answer) => {
                let next = if asks_for_silence(&answer.text) {
                    Work::End(State::Silent, "the model chose to say nothing".into())
                } else {
                    send(Message::markdown(answer.text))
                };
                Finished { next, note: answer.note, owed: None, model: Some(Ok(())) }
            }
            Err(reason) => {
                let note = format!("the model was unavailable: {reason}");
                let next = match job.on_failure {
                    OnModelFailure::Deliver => {
                        send(Message::plain(abridge(&job.prompt, FALLBACK_BYTES).into()).under(UNAVAILABLE))
                    }
                    OnModelFailure::Hold => Work::End(State::Dead, format!("held, since {note}")),
                };
                Finished { next, note, owed: None, model: Some(Err(reason)) }
            }
        })
    }
}
