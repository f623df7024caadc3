//! A webhook's run: one prompt, no history.

use std::time::Duration;

use super::ask::Chain;
use super::steps::{Ending, Plan, Watch};
use super::toolbox::Reach;
use super::{Agent, Finished, ModelUse};
use crate::model::event::{AgentJob, Message, OnModelFailure, State, Work};
use crate::model::fence::Mark;
use crate::model::history::Errand;
use crate::model::kit::DELIVERIES;
use crate::model::pacing::until;
use crate::model::silence::asks_for_silence;
use crate::model::target::{Fanout, Recipient};
use crate::model::text::abridge;
use crate::model::tool::Trail;
use crate::ports::Run;

/// The model's own error stays out of it: a chat may have readers who are not operators.
const UNAVAILABLE: &str = "⚠️ The model was unavailable, so this is the event as it came in.";
const UNSUMMARISED: &str = "This is the event as it came in, with no summary.";

/// About five messages. `hermes deliveries show` has the whole.
pub(super) const FALLBACK_BYTES: usize = 20_000;

impl Agent {
    /// The time that the model is given, or why not to try at all: it is failing, and this event has spent
    /// its whole deadline in the queue. Otherwise each event in a backlog would wait out a deadline of its own.
    fn model_time(&self, run: &Run, job: &AgentJob, chain: &Chain) -> Result<Duration, String> {
        let Some((failed_at, reason)) = chain.last_failure.borrow().clone() else { return Ok(job.deadline) };
        let (now, deadline) = (self.pipeline.now(), job.deadline);
        match until(now, run.queued_at) {
            waited if waited >= deadline && until(now, failed_at) < deadline => Err(reason),
            waited => Ok(deadline.saturating_sub(waited).max(deadline / 4)),
        }
    }

    pub(super) async fn run_webhook(&self, run: &Run, job: &AgentJob, trail: &mut Trail) -> Option<Finished> {
        let (chain, is_untrusted) = (self.chain(&job.kit.model), job.untrusted.is_some());
        let (persona, skills) = (self.profile.files.persona(), self.skills(run, &job.kit).await);
        let errand = Errand {
            is_scheduled: false,
            prompt: &job.prompt,
            untrusted: job.untrusted.as_deref(),
            looks_back: job.kit.has(DELIVERIES),
            skills: &skills,
            mark: Mark::of(trail.key),
        };
        let setting = self.setting(&persona);
        let plan = self
            .model_time(run, job, &chain)
            .map(|model_time| (model_time, |room| setting.errand_request(&errand, room)));
        let ending = match &plan {
            Ok((model_time, messages)) => {
                let plan = Plan {
                    run,
                    chain: &chain,
                    messages,
                    reach: Reach {
                        chat: (errand.looks_back && job.recipients.is_empty()).then_some(&job.place),
                        own_event: Some(is_untrusted),
                        servers: Some(&job.kit.toolsets),
                    },
                    model_time: *model_time,
                    tool_time: job.deadline.min(self.profile.tool_time),
                    untrusted: is_untrusted,
                    watch: Watch::Unattended(job.kit.daily_tokens),
                };
                self.take_steps(&plan, trail).await?
            }
            Err(reason) => Ending::Failed(reason.clone()),
        };
        Some(finished(job, ending, is_untrusted || trail.has_read_strangers()))
    }
}

fn finished(job: &AgentJob, ending: Ending, untrusted: bool) -> Finished {
    let (note, model) = ending.summary();
    let (message, is_answer) = match ending {
        Ending::Answered { text, .. } if asks_for_silence(&text) => {
            return Finished {
                model,
                ..Finished::new(Work::End(State::Silent, "the model chose to say nothing".into()), note)
            };
        }
        Ending::Answered { text, .. } => (Message::markdown(text), true),
        _ => {
            let line = if model == ModelUse::Capped { UNSUMMARISED } else { UNAVAILABLE };
            (Message::plain(abridge(&job.prompt, FALLBACK_BYTES).into()).under(line), false)
        }
    };
    let message = Message {
        untrusted,
        manner: job.manner.clone(),
        events: (job.events > 1).then_some(job.events),
        ..message
    };
    let is_held = |recipient: &Recipient| !is_answer && recipient.on_failure == OnModelFailure::Hold;
    // If all are held, one dead letter stands for them, and its replay runs the model once for all.
    let mut recipients = job.recipients();
    recipients.sort_by_key(is_held);
    recipients.truncate(if recipients.iter().all(is_held) { 1 } else { usize::MAX });
    let Fanout { own, copies } = Fanout::to(&recipients, |recipient| match is_held(recipient) {
        true => Work::End(State::Dead, format!("held, since {note}")),
        false => recipient.alert(message.clone()),
    });
    Finished { model, copies, ..Finished::new(own, note) }
}
