//! A webhook's run: one prompt, after the earlier runs with its `session_key`.

use std::time::Duration;

use super::ask::Chain;
use super::steps::{Attendance, RunEnd, RunPlan};
use super::tools::{OwnEvent, ToolAccess};
use super::{Agent, Claimed, Finished, ModelUse};
use crate::model::agent::fence::Mark;
use crate::model::agent::history::UnattendedPrompt;
use crate::model::agent::memory::{Exchange, MAX_TURN_BYTES, MemoryKey};
use crate::model::agent::options::DELIVERIES;
use crate::model::agent::silence::asks_for_silence;
use crate::model::agent::tool::Checkpoint;
use crate::model::event::{Message, OnModelFailure, State, WebhookRun, Work};
use crate::model::route::target::{Fanout, Recipient};
use crate::model::session::History;
use crate::model::text::abridge;
use crate::model::time::duration_between;
use crate::model::time::moment::format_local;
use crate::runtime::ShuttingDown;

/// The model's own error is left out of these lines, since a chat may have readers who are not operators.
const UNAVAILABLE: &str = "⚠️ The model was unavailable, so this is the event as it came in.";
const BUSY: &str = "⚠️ The model was busy, so this is the event as it came in.";
const UNSUMMARISED: &str = "This is the event as it came in, with no summary.";

/// Text that goes to a chat in place of an answer is cut to about five messages. `hermes deliveries show` has it all.
pub(super) const FALLBACK_BYTES: usize = 20_000;

impl Agent {
    /// Returns the time that the model is given, or why it is not asked. While the model is failing, an event's time
    /// in the queue is taken off. Otherwise each event in a backlog would wait out a deadline of its own.
    fn model_time(&self, claimed: &Claimed, job: &WebhookRun, chain: &Chain) -> Result<Duration, RunEnd> {
        let deadline = job.deadline;
        let queued_for = duration_between(claimed.run.queued_at, self.deps.clock.now());
        let is_recent = |failed_at| duration_between(failed_at, self.deps.clock.steady_now()) < deadline;
        match chain.last_failure.borrow().clone() {
            Some((failed_at, reason)) if queued_for >= deadline && is_recent(failed_at) => {
                Err(RunEnd::Failed(reason))
            }
            _ if claimed.is_overdue => Err(RunEnd::Overdue),
            Some(_) => Ok(deadline.saturating_sub(queued_for).max(deadline / 4)),
            None => Ok(deadline),
        }
    }

    pub(super) async fn run_webhook(
        &self,
        claimed: &Claimed,
        job: &WebhookRun,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished, ShuttingDown> {
        let key =
            job.session_key.as_ref().map(|key| MemoryKey::of_route(&self.profile.name, &job.route, key));
        let earlier = History::of_exchanges(&self.exchanges_before(key.as_ref(), &claimed.run).await);
        let is_untrusted = job.untrusted.is_some() || earlier.turns.iter().any(|turn| turn.untrusted);
        let ending = self.ask_about_event(claimed, job, &earlier, is_untrusted, checkpoint).await?;
        let is_untrusted = is_untrusted || checkpoint.has_read_strangers();
        let exchange = key.map(|key| (key, self.exchange_of(job, &ending, is_untrusted, checkpoint)));
        Ok(Finished { exchange, ..finished(job, ending, is_untrusted) })
    }

    /// An event that got no answer is remembered too, since the next run has to know that it happened.
    fn exchange_of(
        &self,
        job: &WebhookRun,
        ending: &RunEnd,
        untrusted: bool,
        checkpoint: &Checkpoint,
    ) -> Exchange {
        let parts = job.untrusted.as_deref().unwrap_or_default();
        let prompt = Mark::of(checkpoint.key).within(&job.prompt, parts, MAX_TURN_BYTES);
        Exchange {
            key: checkpoint.key,
            at: checkpoint.began_at,
            speaker: None,
            question: format!("[{}]\n{prompt}", format_local(checkpoint.began_at, &self.profile.zone)),
            answer: if let RunEnd::Answered { text, .. } = ending { Some(text.clone()) } else { None },
            untrusted,
        }
    }

    async fn ask_about_event(
        &self,
        claimed: &Claimed,
        job: &WebhookRun,
        earlier: &History,
        is_untrusted: bool,
        checkpoint: &mut Checkpoint,
    ) -> Result<RunEnd, ShuttingDown> {
        let run = &claimed.run;
        let chain = self.chain(&job.kit.model);
        let model_time = match self.model_time(claimed, job, &chain) {
            Ok(model_time) => model_time,
            Err(ending) => return Ok(ending),
        };
        let persona = self.persona().await;
        let skills = self.skills(run, &job.kit).await;
        let prompt_parts = UnattendedPrompt {
            is_scheduled: false,
            prompt: &job.prompt,
            untrusted: job.untrusted.as_deref(),
            looks_back: job.kit.has(DELIVERIES),
            skills: &skills,
            mark: Mark::of(checkpoint.key),
        };
        let context = self.unattended_context(&persona, checkpoint);
        let has_one_chat = matches!(&job.recipients[..], [] | [Recipient { because: None, .. }]);
        let plan = RunPlan {
            run,
            chain: &chain,
            messages: &|budget| context.webhook_request(earlier, &prompt_parts, budget),
            tool_access: ToolAccess {
                files: None,
                chat: (prompt_parts.looks_back && has_one_chat).then_some(&job.place),
                own_event: Some(OwnEvent::of(run, job.untrusted.is_some())),
                servers: Some(&job.kit.toolsets),
                skills: &job.kit.skills,
                runbooks: job.kit.runbooks.clone(),
            },
            model_time,
            tool_time: job.deadline.min(self.profile.tool_time),
            untrusted: is_untrusted,
            max_answer_bytes: self.profile.max_answer_bytes,
            attendance: Attendance::Unattended(job.kit.daily_tokens),
        };
        self.take_steps(&plan, checkpoint).await
    }
}

fn finished(job: &WebhookRun, ending: RunEnd, untrusted: bool) -> Finished {
    let (note, model) = ending.summary();
    let (message, is_answer) = match ending {
        RunEnd::Answered { text, .. } if asks_for_silence(&text) => {
            return Finished {
                model,
                ..Finished::new(Work::End(State::Silent, "the model chose to say nothing".into()), note)
            };
        }
        RunEnd::Answered { text, .. } => (Message::markdown(text), true),
        _ => {
            let line = match model {
                ModelUse::Capped => UNSUMMARISED,
                ModelUse::Overdue => BUSY,
                _ => UNAVAILABLE,
            };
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
    // If every target holds the event, one dead letter stands for them, and its replay runs the model once for all.
    let mut recipients = job.recipients();
    recipients.sort_by_key(is_held);
    if recipients.iter().all(is_held) {
        recipients.truncate(1);
    }
    let Fanout { own, copies } = Fanout::to(&recipients, |recipient| {
        if is_held(recipient) {
            Work::End(State::Dead, format!("held, since {note}"))
        } else {
            recipient.alert(message.clone())
        }
    });
    Finished { model, copies, ..Finished::new(own, note) }
}
