//! A cron job's run: its script, the model, the saved output, and a message for each target.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::steps::{Attendance, RunEnd, RunPlan};
use super::tools::{OwnEvent, ToolAccess};
use super::webhook::FALLBACK_BYTES;
use super::{Agent, Finished, ModelUse};
use crate::cron_jobs::JobList;
use crate::model::agent::fence::Mark;
use crate::model::agent::history::UnattendedPrompt;
use crate::model::agent::options::DELIVERIES;
use crate::model::agent::silence::asks_for_silence;
use crate::model::agent::tool::Checkpoint;
use crate::model::cron::recipients::JobRecipients;
use crate::model::cron::{FAILURE_REPEATS_AFTER, Report, Task, calls_for_a_run};
use crate::model::event::{CronRun, Message, Stage, State, Work};
use crate::model::hash::sha256_hex;
use crate::model::route::target::{Fanout, Recipient};
use crate::model::text::{abridge, one_line};
use crate::model::time::duration_between;
use crate::ports::Run;
use crate::runtime::ShuttingDown;

/// Opens the note of a job's run that failed.
pub const JOB_FAILED: &str = "failed: ";
/// With this as its first line, a model says that the task could not be done.
const FAILURE_MARKER: &str = "[CRON_FAILURE]";
const REASON_CHARS: usize = 500;

enum JobOutcome {
    Brief(Message),
    /// There is nothing to tell. The text is what the script or the model wrote, for the job's output file.
    Silent(String),
    Failed(String),
}

/// What the job's script and model came to.
struct JobResult {
    outcome: JobOutcome,
    note: String,
    model: ModelUse,
}

impl JobResult {
    fn without_model(outcome: JobOutcome, note: &str) -> Self {
        Self { outcome, note: note.into(), model: ModelUse::None }
    }
}

impl Agent {
    pub(super) async fn run_job(
        &self,
        run: &Run,
        job: &CronRun,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished, ShuttingDown> {
        if run.trail.is_none()
            && let Some(why) = self.why_called_off(job).await
        {
            return Ok(Finished::new(Work::End(State::Ignored, why.into()), "not run".into()));
        }
        let recipients = self.profile.job_recipients(&job.task);
        let JobResult { outcome, note, model } =
            self.do_job(run, job, &recipients.reached, checkpoint).await?;
        let (mut report, message) = self.report(run, job, outcome, checkpoint).await;
        let saved = self.save_output(run, &job.task, &report).await;
        let Fanout { own, copies } = match message {
            Some(message) => {
                report.undelivered = recipients.unreached.first().map(|(_, why)| why.clone());
                deliveries(message, recipients, &report, saved)
            }
            None => nothing_to_tell(&report).into(),
        };
        let has_failed = report.error.is_some();
        let note = report.error.as_ref().map_or(note, |error| format!("{JOB_FAILED}{error}"));
        Ok(Finished { copies, report: Some(report), model, has_failed, ..Finished::new(own, note) })
    }

    async fn do_job(
        &self,
        run: &Run,
        job: &CronRun,
        places: &[Recipient],
        checkpoint: &mut Checkpoint,
    ) -> Result<JobResult, ShuttingDown> {
        if let (Some(report), None) = (job.task.alerts_report.clone(), &job.task.mistake) {
            let until = run.queued_at;
            let outcome =
                match self.profile.with_jobs(move |jobs| jobs.write_alerts_report(&report, until)).await {
                    Ok(text) => JobOutcome::Brief(Message::plain(text)),
                    Err(error) => JobOutcome::Failed(format!("the alerts cannot be read: {error}")),
                };
            return Ok(JobResult::without_model(outcome, "the alerts report is the brief"));
        }
        let no_agent = job.task.no_agent;
        Ok(match self.run_script(run, &job.task, checkpoint).await {
            Err(why) => JobResult::without_model(JobOutcome::Failed(why), ""),
            Ok(Some(output)) if !calls_for_a_run(&output) || no_agent && asks_for_silence(&output) => {
                JobResult::without_model(JobOutcome::Silent(output), "the script had nothing to report")
            }
            Ok(Some(output)) if no_agent => JobResult::without_model(
                JobOutcome::Brief(Message::plain(output)),
                "the script's output is the brief",
            ),
            Ok(_) => {
                let ending = self.write_brief(run, job, places, checkpoint).await?;
                let (note, model) = ending.summary();
                JobResult { outcome: outcome_of(ending, &note), note, model }
            }
        })
    }

    async fn save_output(&self, run: &Run, task: &Task, report: &Report) -> io::Result<PathBuf> {
        let task = task.clone();
        let report = report.clone();
        let saved = self.profile.with_jobs(move |jobs| jobs.save_output(&task, &report)).await;
        if let Err(error) = &saved {
            self.note(run, Stage::Run, format!("the output could not be saved: {error}"));
        }
        saved
    }

    /// A run is called off if its job was removed while it waited. If a route set it off, a pause calls it off too.
    async fn why_called_off(&self, run: &CronRun) -> Option<&'static str> {
        let JobList { jobs, mistake } = self.profile.read_jobs().await.ok()?;
        match jobs.iter().find(|job| job.task.id == run.task.id) {
            None if mistake.is_none() => Some("its job was removed"),
            Some(job) if !job.is_active && run.trigger.is_some() => Some("its job is paused or completed"),
            _ => None,
        }
    }

    /// Returns the script's output, if the job has a script. A script that has finished does not run again after a restart.
    async fn run_script(
        &self,
        run: &Run,
        task: &Task,
        checkpoint: &mut Checkpoint,
    ) -> Result<Option<String>, String> {
        if let Some(mistake) = &task.mistake {
            return Err(mistake.clone());
        }
        if let (Some(script), None) = (&task.script, &checkpoint.script_output) {
            let ran = self.deps.host.run_job_script(script).await;
            let scrubbed = |text: &str| self.deps.routes.scrubber().text(text.trim()).into_owned();
            let output = ran.map_err(|why| format!("the script failed: {}", scrubbed(&why)))?;
            checkpoint.script_output = Some(scrubbed(&output));
            self.save(run, checkpoint, None).await;
        }
        Ok(checkpoint.script_output.clone())
    }

    async fn write_brief(
        &self,
        run: &Run,
        job: &CronRun,
        places: &[Recipient],
        checkpoint: &mut Checkpoint,
    ) -> Result<RunEnd, ShuttingDown> {
        let task = &job.task;
        let (prompt, untrusted) = prompt_of(job, checkpoint);
        // A job with several targets may search none of them, or one chat's deliveries would be told to another.
        let chat = if let [only] = places { Some(&only.place) } else { None };
        let chat = chat.filter(|_| task.has_every_toolset || task.kit.has(DELIVERIES));
        let persona = self.persona().await;
        let skills = self.skills(run, &task.kit).await;
        let prompt_parts = UnattendedPrompt {
            is_scheduled: true,
            prompt: &prompt,
            untrusted: untrusted.as_deref(),
            looks_back: chat.is_some(),
            skills: &skills,
            mark: Mark::of(checkpoint.key),
        };
        let context = self.unattended_context(&persona, checkpoint);
        let plan = RunPlan {
            run,
            chain: &self.chain(&task.kit.model),
            messages: &|budget| context.errand_request(&prompt_parts, budget),
            tool_access: ToolAccess {
                files: None,
                chat,
                own_event: job.trigger.as_ref().map(|_| OwnEvent::of(run, untrusted.is_some())),
                servers: (!task.has_every_toolset).then_some(&task.kit.toolsets),
                skills: &task.kit.skills,
                runbooks: task.kit.runbooks.clone(),
            },
            model_time: self.profile.model_deadline,
            tool_time: self.profile.tool_time,
            untrusted: untrusted.is_some(),
            max_answer_bytes: self.profile.max_answer_bytes,
            attendance: Attendance::Unattended(task.kit.daily_tokens),
        };
        self.take_steps(&plan, checkpoint).await
    }

    /// Returns what the job's record is to say, and the message for its chats if there is one.
    async fn report(
        &self,
        run: &Run,
        job: &CronRun,
        outcome: JobOutcome,
        checkpoint: &Checkpoint,
    ) -> (Report, Option<Message>) {
        let shortened = |text: &str| Message::plain(abridge(text, FALLBACK_BYTES).into());
        let mut told = None;
        let (output, error, message) = match outcome {
            JobOutcome::Brief(brief) if job.task.no_agent => {
                (brief.text.clone(), None, Some(shortened(&brief.text)))
            }
            JobOutcome::Brief(brief) => (brief.text.clone(), None, Some(brief)),
            JobOutcome::Silent(output) => (output, None, None),
            JobOutcome::Failed(why) => {
                // What was meant for the model may be an alert, so it goes out with the failure.
                let inputs = checkpoint.script_output.iter().chain(job.trigger.as_ref().map(|it| &it.text));
                let inputs: String = inputs.map(|text| format!("\n\n{text}")).collect();
                let failure = format!("⚠️ Cron job '{}' failed: {why}{inputs}", job.task.name);
                // The calls are left out of the fingerprint, since a model words them differently each time.
                let fingerprint = fingerprint(&job.task, &failure);
                let is_news = job.trigger.is_some() || !self.was_told(&job.task, &fingerprint).await;
                told = is_news.then_some(fingerprint);
                let calls = checkpoint.tools_called().map(|calls| format!("\n\n{calls}")).unwrap_or_default();
                let text = failure + &calls;
                let message = is_news.then(|| shortened(&text));
                (text, Some(one_line(&why, REASON_CHARS)), message)
            }
        };
        // Strangers may have written the titles in a report of alerts.
        let untrusted = checkpoint.has_read_strangers()
            || job.task.alerts_report.is_some()
            || job.trigger.as_ref().is_some_and(|it| it.untrusted.is_some());
        let hermes = format!("hermes{}", self.profile.name.flag());
        let message = message.map(|brief| job.task.message(Message { untrusted, ..brief }, &hermes));
        (
            Report { event: run.event, began_at: run.queued_at, output, error, told, undelivered: None },
            message,
        )
    }

    /// Whether the chats have lately heard of the failure with this fingerprint.
    async fn was_told(&self, task: &Task, failure: &str) -> bool {
        let jobs = self.profile.with_jobs(|jobs| Ok(jobs.jobs())).await.unwrap_or_default();
        let told = jobs.iter().find(|job| job.task.id == task.id).and_then(|job| job.told.as_ref());
        told.is_some_and(|(told, at)| {
            told == failure && duration_between(*at, self.deps.clock.now()) < FAILURE_REPEATS_AFTER
        })
    }
}

/// A target that cannot be reached gets a dead letter. A job with no chat at all is delivered by saving its output.
fn deliveries(
    message: Message,
    recipients: JobRecipients,
    report: &Report,
    saved: io::Result<PathBuf>,
) -> Fanout {
    let JobRecipients { reached, unreached } = recipients;
    if !reached.is_empty() {
        let mut fanout = Fanout::to(&reached, |to| to.alert(message.clone()));
        fanout
            .copies
            .extend(unreached.into_iter().map(|(platform, why)| (platform, Work::End(State::Dead, why))));
        return fanout;
    }
    Fanout::from(match (&report.undelivered, saved) {
        (Some(why), _) => Work::End(State::Dead, why.clone()),
        (None, _) if report.error.is_some() => nothing_to_tell(report),
        (None, Ok(path)) => Work::End(State::Delivered, format!("saved as {}", path.display())),
        (None, Err(error)) => Work::End(State::Dead, format!("the output could not be saved: {error}")),
    })
}

fn nothing_to_tell(report: &Report) -> Work {
    let why = if report.error.is_some() {
        "no chat is told of this failure"
    } else {
        "there was nothing to report"
    };
    Work::End(State::Silent, why.into())
}

/// The targets count too, since a chat that the job has just been given has heard nothing yet.
fn fingerprint(task: &Task, failure: &str) -> String {
    let targets =
        task.targets.iter().flat_map(|it| [Some(&it.platform), it.chat.as_ref(), it.thread.as_ref()]);
    sha256_hex(8, targets.flatten().map(String::as_str).chain([failure]))
}

fn outcome_of(ending: RunEnd, note: &str) -> JobOutcome {
    match ending {
        RunEnd::Answered { text, .. } => match text.strip_prefix(FAILURE_MARKER) {
            Some(why) => JobOutcome::Failed(why.trim().into()),
            None if asks_for_silence(&text) => JobOutcome::Silent(text),
            None => JobOutcome::Brief(Message::markdown(text)),
        },
        _ => JobOutcome::Failed(note.into()),
    }
}

/// Returns the prompt, and the ranges of it that strangers wrote.
fn prompt_of(job: &CronRun, checkpoint: &Checkpoint) -> (String, Option<Vec<Range<usize>>>) {
    let mut prompt = job.task.prompt.clone();
    if let Some(output) = &checkpoint.script_output {
        prompt += &format!("\n\n## Script Output\n\n{output}");
    }
    let Some(trigger) = &job.trigger else {
        return (if prompt.trim().is_empty() { "Do what the skills say.".into() } else { prompt }, None);
    };
    prompt += "\n\n## Run Context\n\n";
    let moved = |part: &Range<usize>| part.start + prompt.len()..part.end + prompt.len();
    let untrusted = trigger.untrusted.as_ref().map(|parts| parts.iter().map(moved).collect());
    (prompt + &trigger.text, untrusted)
}
