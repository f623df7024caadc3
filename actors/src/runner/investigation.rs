//! An investigation's run. Whatever goes wrong, the chats hear nothing of it, unless a person there has asked.

use super::steps::{Attendance, RunEnd, RunPlan};
use super::tools::{OwnEvent, ToolAccess};
use super::{Agent, Claimed, Finished, ModelUse};
use crate::ledger_steps::investigations::{self, InvestigationEnd};
use crate::model::agent::fence::Mark;
use crate::model::agent::finding::{Briefing, MAX_FINDING_BYTES};
use crate::model::agent::history::UnattendedPrompt;
use crate::model::agent::investigation::{Investigation, LONGEST_WAIT};
use crate::model::agent::silence::asks_for_silence;
use crate::model::agent::tool::Checkpoint;
use crate::model::event::{Message, State, Work};
use crate::model::route::target::{Fanout, Recipient};
use crate::model::time::rounded;
use crate::ports::Run;
use crate::runtime::ShuttingDown;

impl Agent {
    pub(super) async fn investigate(
        &self,
        claimed: &Claimed,
        job: &Investigation,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished, ShuttingDown> {
        let run = &claimed.run;
        if claimed.is_overdue {
            let why = format!("other runs kept it waiting for {}", rounded(LONGEST_WAIT));
            return Ok(no_finding(job, why, ModelUse::Overdue));
        }
        let Some(briefing) = self.briefing(job, checkpoint).await else {
            return Ok(no_finding(job, "its alert was resolved while it waited".into(), ModelUse::None));
        };
        let is_untrusted = job.untrusted.is_some() || !briefing.untrusted.is_empty();
        // With several chats, a search of one chat's deliveries could show the others what they may not see.
        let only_place = if let [only] = &job.recipients[..] { Some(&only.place) } else { None };
        let persona = self.persona().await;
        let skills = self.skills(run, &job.options).await;
        let prompt = UnattendedPrompt {
            is_scheduled: false,
            prompt: &briefing.text,
            untrusted: is_untrusted.then_some(&briefing.untrusted[..]),
            looks_back: only_place.is_some(),
            skills: &skills,
            mark: Mark::of(checkpoint.key),
        };
        let context = self.unattended_context(&persona, checkpoint);
        let own_event = job
            .event
            .clone()
            .filter(|_| job.may_read_event)
            .map(|source| OwnEvent { source, is_untrusted: job.untrusted.is_some() });
        let plan = RunPlan {
            run,
            chain: &self.chain(&job.options.model),
            messages: &|budget| context.investigation_request(&prompt, budget),
            tool_access: ToolAccess {
                files: None,
                chat: only_place,
                own_event,
                servers: Some(&job.options.toolsets),
                skills: &job.options.skills,
                runbooks: job.options.runbooks.clone().or_else(|| self.profile.files.runbooks()),
            },
            model_time: job.deadline,
            tool_time: job.deadline.min(self.profile.tool_time),
            untrusted: is_untrusted,
            attendance: Attendance::Unattended(job.options.daily_tokens),
            max_answer_bytes: self.profile.max_answer_bytes.min(MAX_FINDING_BYTES),
        };
        let steps = self.take_steps(&plan, checkpoint);
        let ending = match &job.asked_in {
            Some(place) => self.while_typing(place, steps).await?,
            None => steps.await?,
        };
        Ok(finished(run, job, ending, checkpoint, is_untrusted || checkpoint.has_read_strangers()))
    }

    /// A run that has taken steps goes on from the briefing that it began with. Returns `None` if the alert is over.
    async fn briefing(&self, job: &Investigation, checkpoint: &mut Checkpoint) -> Option<Briefing> {
        if checkpoint.briefing.is_none() {
            let owned = job.clone();
            let read = self
                .deps
                .ledger
                .transact_with_retry(move |ledger| investigations::surroundings(ledger, &owned));
            let around = read.await?;
            checkpoint.briefing =
                Some(Briefing::new(job, &around, self.deps.clock.now(), &self.profile.zone));
        }
        checkpoint.briefing.clone()
    }
}

fn finished(
    run: &Run,
    job: &Investigation,
    ending: RunEnd,
    checkpoint: &Checkpoint,
    untrusted: bool,
) -> Finished {
    let (note, model) = ending.summary();
    let answer = match ending {
        RunEnd::Answered { text, .. } if asks_for_silence(&text) => {
            return no_finding(job, "the model had nothing to add".into(), model);
        }
        RunEnd::Answered { text, .. } => text,
        _ => return Finished { has_failed: true, ..no_finding(job, note, model) },
    };
    let finding = job.finding(answer.clone(), &checkpoint.rounds, untrusted);
    let reply = |recipient: &Recipient| {
        let event = job.replied_event(&recipient.place).unwrap_or(run.event);
        (recipient.label.clone(), recipient.follow_up(event, finding.clone()))
    };
    let Fanout { own, copies } = Fanout::of_follow_ups("finding", job.recipients.iter().map(reply));
    Finished {
        model,
        copies,
        investigation: Some(InvestigationEnd::Finding(answer)),
        ..Finished::new(own, note)
    }
}

fn no_finding(job: &Investigation, why: String, model: ModelUse) -> Finished {
    let next = match &job.asked_in {
        Some(place) => Work::answer(place, Message::plain(format!("🔎 There is no finding: {why}."))),
        None => Work::End(State::Silent, format!("no finding: {why}")),
    };
    Finished {
        model,
        investigation: Some(InvestigationEnd::NoFinding(why.clone())),
        ..Finished::new(next, why)
    }
}
