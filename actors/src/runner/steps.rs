//! The loop of a run: ask, call the tools that the model names, and ask again until it answers.
//!
//! A checkpoint is stored after each step, and before a step that may have side effects.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Agent;
use super::ask::{Asking, Chain};
use super::tools::{ToolAccess, Toolbox};
use crate::ledger::Transaction;
use crate::model::agent::history::ModelMessage;
use crate::model::agent::tool::{Checkpoint, Round, ToolCall, ToolResult};
use crate::model::event::Stage;
use crate::model::text::{abridge, one_line};
use crate::model::time::rounded;
use crate::ports::{Completion, Run};
use crate::runtime::ShuttingDown;

const MAX_CALLS_PER_ROUND: usize = 16;
const MAX_RESULT_BYTES: usize = 32_000;
/// A person has to read the arguments before approving a call.
const MAX_APPROVED_ARGUMENT_BYTES: usize = 8_000;
const NOTED_CHARS: usize = 200;

/// What a run sets out to do.
pub(super) struct RunPlan<'a> {
    pub run: &'a Run,
    pub chain: &'a Chain,
    /// Builds the messages for a budget in bytes.
    pub messages: &'a dyn Fn(usize) -> Vec<ModelMessage>,
    pub tool_access: ToolAccess<'a>,
    /// The time that each request to the model is given.
    pub model_time: Duration,
    /// Once this has passed, the model has to answer with what it has.
    pub tool_time: Duration,
    /// Strangers' text is in the messages.
    pub untrusted: bool,
    pub attendance: Attendance,
    pub max_answer_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attendance {
    /// A person is waiting for the answer, and can approve tools.
    Attended,
    /// Nobody is waiting. The number is the daily cap of the run's route or job.
    Unattended(Option<u64>),
}

pub(super) enum RunEnd {
    /// `note` is for the timeline.
    Answered {
        text: String,
        note: String,
    },
    Failed(String),
    /// A daily cap was reached.
    Capped(String),
    /// The run's deadline passed before it could start.
    Overdue,
    NeedsApproval(Vec<ToolCall>),
}

impl Agent {
    pub(super) async fn take_steps(
        &self,
        plan: &RunPlan<'_>,
        checkpoint: &mut Checkpoint,
    ) -> Result<RunEnd, ShuttingDown> {
        let began = Instant::now();
        let run = plan.run;
        let result_bytes = (plan.chain.budget() / 4).min(MAX_RESULT_BYTES);
        if let Some(place) = plan.tool_access.chat.filter(|_| checkpoint.rounds.is_empty()) {
            checkpoint.offers_alert_tools = self.has_alerts(&place.chat).await;
        }
        let toolbox = Toolbox::open(
            self,
            run,
            &plan.tool_access,
            checkpoint.offers_alert_tools,
            result_bytes,
            plan.tool_time / 2,
        )
        .await;
        let time_left = || plan.tool_time.saturating_sub(began.elapsed());
        let mut tools = &toolbox.specs[..];
        loop {
            while let Some(round) = checkpoint.rounds.last()
                && let Some(call) = round.unanswered().first().cloned()
            {
                let result = match permission(plan, &toolbox, checkpoint, round, &call, time_left()) {
                    CallPermission::Allowed => {
                        Box::pin(self.call(run, &toolbox, checkpoint, &call, time_left())).await
                    }
                    CallPermission::Refused(why) => ToolResult::of(Err(why.into())),
                    CallPermission::NeedsApproval(calls) => {
                        if let Some(round) = checkpoint.rounds.last_mut() {
                            round.shown = calls.iter().map(|call| call.id.clone()).collect();
                        }
                        return Ok(RunEnd::NeedsApproval(calls));
                    }
                };
                self.record_result(run, checkpoint, &call, result, result_bytes).await;
            }
            if let Attendance::Unattended(own_cap) = plan.attendance
                && let Some(cap) = self.reached_cap(run, own_cap).await
            {
                return Ok(RunEnd::Capped(cap));
            }

            let may_call = checkpoint.rounds.len() < self.profile.max_steps && !time_left().is_zero();
            let RunPlan { chain, model_time: allowed, messages, .. } = *plan;
            let pictures = plan.tool_access.files.map(|files| &files.pictures);
            let asking = Asking { run, chain, allowed, messages, pictures, tools, may_call };
            let (Completion { text, mut calls, reasoning, .. }, model) =
                match self.ask(&asking, checkpoint).await? {
                    Ok(reply) => reply,
                    Err(reason) => return Ok(RunEnd::Failed(reason)),
                };
            let scrubber = self.deps.routes.scrubber();
            let text = scrubber.text(&text).into_owned();
            if calls.is_empty() {
                let text = self.within_cap(run, text, plan.max_answer_bytes).await;
                return Ok(RunEnd::Answered { text, note: answered(&model, began.elapsed(), checkpoint) });
            }
            if !may_call && !tools.is_empty() {
                // Some servers do not heed tool_choice, so the model is asked once more, with no tools at all.
                tools = &[];
                continue;
            }
            if !may_call {
                let limit = if time_left().is_zero() { "their time" } else { "agent.max_turns" };
                return Ok(RunEnd::Failed(format!(
                    "it went on calling tools past {limit}, and gave no answer"
                )));
            }
            // One call past the limit is kept, so that the model hears that it made too many.
            calls.truncate(MAX_CALLS_PER_ROUND + 1);
            for call in &mut calls {
                call.arguments = scrubber.text(&call.arguments).into();
            }
            checkpoint.rounds.push(Round { text, calls, model, reasoning, ..Round::default() });
        }
    }

    /// Cuts a long answer, since a model that loops would fill its chat's lane. The event's record keeps all of it.
    async fn within_cap(&self, run: &Run, answer: String, cap: usize) -> String {
        if answer.len() <= cap {
            return answer;
        }
        let event = run.event;
        let kept = &answer[..answer.floor_char_boundary(cap)];
        let cut = format!(
            "{kept}\n\n… The answer is too long, and is cut here. For all of it: hermes{} deliveries show {event}",
            self.profile.name.flag()
        );
        let limit =
            if cap < self.profile.max_answer_bytes { "the length of a finding" } else { "max_answer_bytes" };
        let keep = move |ledger: &mut Transaction| {
            let note = format!("the answer has {} bytes, and is cut to {limit} ({cap})", answer.len());
            ledger.note(event, Stage::Run, &note)?;
            ledger.keep_whole_answer(event, &answer)
        };
        self.deps.ledger.transact_with_retry(keep).await;
        cut
    }

    async fn call(
        &self,
        run: &Run,
        toolbox: &Toolbox<'_>,
        checkpoint: &mut Checkpoint,
        call: &ToolCall,
        limit: Duration,
    ) -> ToolResult {
        let may_have_acted = toolbox.may_have_effects(call);
        if may_have_acted {
            if let Some(round) = checkpoint.rounds.last_mut() {
                round.is_in_flight = true;
            }
            self.save(run, checkpoint, None).await;
        }
        let timed_out =
            |_| ToolResult::of(Err(format!("no result within {}. It may have taken effect", rounded(limit))));
        ToolResult { may_have_acted, ..timeout(limit, toolbox.call(call)).await.unwrap_or_else(timed_out) }
    }

    async fn record_result(
        &self,
        run: &Run,
        checkpoint: &mut Checkpoint,
        call: &ToolCall,
        mut result: ToolResult,
        limit: usize,
    ) {
        let mut text = abridge(&self.deps.routes.scrubber().text(&result.text), limit).into_owned();
        text += &self.keep_pictures(run, checkpoint, std::mem::take(&mut result.pictures)).await;
        let gave =
            if result.is_error { one_line(&text, NOTED_CHARS) } else { format!("{} bytes", text.len()) };
        let note = format!("{}: {gave}", one_line(&format!("{} {}", call.name, call.arguments), NOTED_CHARS));
        tracing::info!(event = %run.event, "Tool {}", one_line(&call.name, NOTED_CHARS));
        self.deps.metrics.count_tool_call(&self.profile, result.is_error);
        if let Some(round) = checkpoint.rounds.last_mut() {
            round.results.push(ToolResult { text, ..result });
            round.is_in_flight = false;
        }
        self.save(run, checkpoint, Some(note)).await;
    }

    pub(super) async fn save(&self, run: &Run, checkpoint: &Checkpoint, note: Option<String>) {
        let event = run.event;
        let checkpoint = checkpoint.clone();
        let save = move |ledger: &mut Transaction| {
            if let Some(note) = &note {
                ledger.note(event, Stage::Tool, note)?;
            }
            ledger.save_checkpoint(event, &checkpoint)
        };
        self.deps.ledger.transact_with_retry(save).await;
    }
}

enum CallPermission {
    Allowed,
    /// The model is told this in place of a result.
    Refused(&'static str),
    /// A person has to approve these calls first.
    NeedsApproval(Vec<ToolCall>),
}

/// Once strangers' text is in a run, a tool that is not marked as safe needs a person's approval.
fn permission(
    plan: &RunPlan,
    toolbox: &Toolbox,
    checkpoint: &Checkpoint,
    round: &Round,
    call: &ToolCall,
    time_left: Duration,
) -> CallPermission {
    use CallPermission::{Allowed, NeedsApproval, Refused};
    if round.is_in_flight {
        return Refused(
            "the gateway restarted during this call, so it may have taken effect. It was not repeated",
        );
    }
    if time_left.is_zero() {
        return Refused("not run: the time for tools is up. Answer with what you have");
    }
    if round.results.len() >= MAX_CALLS_PER_ROUND {
        return Refused("not run: too many calls in one reply");
    }
    let has_strangers_text = plan.untrusted || checkpoint.has_read_strangers() || round.approved.is_some();
    if !has_strangers_text || toolbox.is_safe(call) {
        return Allowed;
    }
    if plan.attendance != Attendance::Attended {
        return Refused("not run: this tool needs a person's approval, and nobody is here to give it");
    }
    let can_be_shown = |call: &ToolCall| call.arguments.len() <= MAX_APPROVED_ARGUMENT_BYTES;
    if !can_be_shown(call) {
        return Refused("not run: the arguments are too long for the person to check");
    }
    match round.approved {
        Some(true) if round.shown.contains(&call.id) => Allowed,
        Some(true) => {
            Refused("not run: the person was not asked about this call. Make it again, and they will be")
        }
        Some(false) => Refused("not run: the person refused. Do not try it again"),
        None => {
            let within_limit = round.unanswered().iter().take(MAX_CALLS_PER_ROUND - round.results.len());
            NeedsApproval(
                within_limit.filter(|call| !toolbox.is_safe(call) && can_be_shown(call)).cloned().collect(),
            )
        }
    }
}

fn answered(model: &str, took: Duration, Checkpoint { tokens, rounds, .. }: &Checkpoint) -> String {
    let after = match rounds.iter().map(|round| round.calls.len()).sum() {
        0usize => String::new(),
        1 => " after a tool call".into(),
        calls => format!(" after {calls} tool calls"),
    };
    format!(
        "{model} answered in {}{after}, with {} tokens in and {} out",
        rounded(took),
        tokens.input,
        tokens.output
    )
}
