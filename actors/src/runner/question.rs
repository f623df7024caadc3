//! A person's turn in a session, which may wait for their approval of a tool.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::steps::{Attendance, RunEnd, RunPlan};
use super::tools::ToolAccess;
use super::{Agent, Finished};
use crate::model::agent::history::{PromptContext, joined};
use crate::model::agent::memory::{Exchange, MemoryKey};
use crate::model::agent::options::ModelChoice;
use crate::model::agent::silence::is_marker;
use crate::model::agent::tool::{Checkpoint, ToolCall};
use crate::model::event::{Message, Question, RunSpec, Work};
use crate::model::message::place::Place;
use crate::model::session::draft::ONLY_TEXT;
use crate::model::session::{Change, Entry, History, Session};
use crate::model::text::visible;
use crate::model::time::duration_between;
use crate::ports::{Features, Run, StoreResult};
use crate::runtime::{Phase, ShuttingDown};
use crate::session_store::ReadHistory;

/// Opens what a person is told in place of an answer.
pub const CANNOT_ANSWER: &str = "⚠️ I cannot answer, because";
/// An answer from a history with a hole in it would mislead, so a question waits this long for its history.
const HISTORY_TIMEOUT: Duration = Duration::from_secs(15);
const HISTORY_RETRY: Duration = Duration::from_millis(250);
/// A quick answer needs no sign that it is coming.
const TYPING_AFTER: Duration = Duration::from_millis(150);
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(30 * 60);

fn say(session: &Session, text: impl Into<String>) -> Work {
    Work::answer(&session.place, Message::plain(text.into()))
}

impl Agent {
    pub(super) fn reset(&self, session: &Session) -> Finished {
        let next = say(session, "New session started. Earlier messages are no longer in my context.");
        let session_write = Some(Entry::new(session.clone(), Change::Reset, self.deps.clock.now()));
        Finished { session_write, ..Finished::new(next, "new session".into()) }
    }

    /// Handles `/approve` or `/deny`: takes over the checkpoint of the question that is waiting, and goes on with it.
    pub(super) async fn decide(
        &self,
        run: &Run,
        session: &Session,
        approves: bool,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished, ShuttingDown> {
        if run.trail.is_none()
            && let Some(pending) = self.take_over_pending_approval(run, session.clone(), approves).await
        {
            *checkpoint = pending;
        }
        if let Some(question) = checkpoint.question.clone() {
            return self.answer(run, &question, checkpoint).await;
        }
        let text = match session.member {
            Some(_) => "No tool is waiting for your approval. Here, only the person who asked can decide.",
            None => "No tool is waiting for approval.",
        };
        Ok(Finished::new(say(session, text), "nothing was waiting".into()))
    }

    async fn take_over_pending_approval(
        &self,
        run: &Run,
        session: Session,
        approves: bool,
    ) -> Option<Checkpoint> {
        let event = run.event;
        let decided_at = run.queued_at;
        let take_over = self.deps.ledger.transact_with_retry(move |ledger| {
            // A decision that was sent before the request was made cannot be about it.
            let Some((asked_at, mut checkpoint)) = ledger.take_pending_approval(&session, decided_at)? else {
                return Ok(None);
            };
            if duration_between(asked_at, decided_at) >= APPROVAL_TIMEOUT {
                return Ok(None);
            }
            if let Some(round) = checkpoint.rounds.last_mut() {
                round.approved = Some(approves);
            }
            ledger.save_checkpoint(event, &checkpoint)?;
            Ok(Some(checkpoint))
        });
        take_over.await
    }

    pub(super) async fn answer(
        &self,
        run: &Run,
        question: &Question,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished, ShuttingDown> {
        // An album is stored as a question before all its items have come, and none of them could be read.
        if question.text.is_empty() && !question.files.has_own() {
            return Ok(Finished::new(say(&question.session, ONLY_TEXT), "it holds no text".into()));
        }
        self.while_typing(&question.session.place, self.take_turn(run, question, checkpoint)).await
    }

    /// Shows in the place that an answer is being written, until `work` is done.
    pub(super) async fn while_typing<T>(&self, place: &Place, work: impl Future<Output = T>) -> T {
        let typing = async {
            sleep(TYPING_AFTER).await;
            if let Some(bot) = self.deps.profiles.bot(&place.chat) {
                bot.platform.keep_typing(place).await;
            }
        };
        tokio::select! {
            done = work => done,
            never = typing.then(|()| std::future::pending()) => never,
        }
    }

    async fn take_turn(
        &self,
        run: &Run,
        question: &Question,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished, ShuttingDown> {
        let session = &question.session;
        let history = match self.history_before(run, question, checkpoint).await? {
            Ok(history) => history,
            Err(error) => {
                let text = format!("{CANNOT_ANSWER} this conversation's history cannot be read: {error}");
                let finished = Finished::new(say(session, text), format!("no history: {error}"));
                return Ok(Finished { has_failed: true, ..finished });
            }
        };
        let question = &self.with_files(run, question, checkpoint).await?;
        if question.text.is_empty() {
            let next = say(session, warning_lines(&checkpoint.file_problems));
            return Ok(Finished::new(next, "none of its files can be read".into()));
        }
        let files = self.session_files(question, checkpoint.key, &history).await;
        let persona = self.persona().await;
        let options = question.under.as_ref().map(|under| under.options.clone()).unwrap_or_default();
        let skills = self.skills(run, &options).await;
        let context = PromptContext { now: checkpoint.began_at, ..self.context(&persona) };
        let plan = RunPlan {
            run,
            chain: &self.chain(&ModelChoice::default()),
            messages: &|budget| joined(context.passages_with_skills(&history, question, &skills, budget)),
            tool_access: ToolAccess {
                files: Some(&files),
                chat: Some(&session.place),
                own_event: None,
                servers: self.profile.chat_servers.get(&session.place.chat.platform).map(Vec::as_slice),
                skills: &options.skills,
                runbooks: options.runbooks.clone().or_else(|| self.profile.files.runbooks()),
            },
            model_time: self.profile.model_deadline,
            tool_time: self.profile.tool_time,
            untrusted: checkpoint.has_seen_untrusted(question),
            attendance: Attendance::Attended,
            max_answer_bytes: self.profile.max_answer_bytes,
        };
        let ending = self.take_steps(&plan, checkpoint).await?;
        let mut problems = std::mem::take(&mut checkpoint.file_problems);
        problems.extend(self.picture_problem(session, &files.pictures).await);
        // An answer may repeat any stranger's text that the model has seen.
        let untrusted = checkpoint.has_seen_untrusted(question);
        Ok(with_warnings(self.conclude(question, checkpoint, ending, untrusted), &problems))
    }

    /// Answers a question that got no slot in time, because other chats' runs held them all.
    pub(super) fn turn_away(&self, question: &Question, checkpoint: &Checkpoint) -> Finished {
        self.conclude(question, checkpoint, RunEnd::Overdue, question.untrusted)
    }

    /// Tells the session which tools a stopped question had called, so that the next turn does not call them again.
    pub(super) async fn record_calls_of_stopped(&self, run: &Run, checkpoint: &Checkpoint) {
        let asked = if let RunSpec::Question(question) = &run.job { Some(question) } else { None };
        let Some(entry) =
            checkpoint.question.as_ref().or(asked).and_then(|it| checkpoint.entry_if_stopped(it))
        else {
            return;
        };
        self.deps.ledger.transact_with_retry(move |ledger| ledger.write_to_session(&entry, None)).await;
    }

    fn conclude(
        &self,
        question: &Question,
        checkpoint: &Checkpoint,
        ending: RunEnd,
        untrusted: bool,
    ) -> Finished {
        let session = &question.session;
        let (note, model) = ending.summary();
        let has_failed = matches!(ending, RunEnd::Failed(_) | RunEnd::Capped(_) | RunEnd::Overdue);
        let mut pending_approval = None;
        let unanswered = |why: &str| {
            let done = checkpoint.tools_called();
            let text = format!("{CANNOT_ANSWER} {why}");
            (say(session, [text].into_iter().chain(done.clone()).collect::<Vec<_>>().join("\n\n")), done)
        };
        let (mut next, answer) = match ending {
            RunEnd::Answered { text, .. } if is_marker(&text) => {
                (say(session, "I have nothing to add."), Some(text))
            }
            RunEnd::Answered { text, .. } => {
                (Work::answer(&session.place, Message::markdown(text.clone())), Some(text))
            }
            RunEnd::NeedsApproval(calls) => {
                pending_approval = Some((
                    session.clone(),
                    Checkpoint { question: Some(question.clone()), ..checkpoint.clone() },
                ));
                (say(session, request_for_approval(&calls, self.features(session).command_sign)), None)
            }
            RunEnd::Failed(reason) | RunEnd::Capped(reason) => {
                unanswered(&format!("the model is unavailable: {reason}"))
            }
            RunEnd::Overdue => unanswered("the model is busy with other chats. Please ask again"),
        };
        if let Work::Send(outgoing) = &mut next {
            // The calls that a request or a failure lists are the model's words too.
            outgoing.message.untrusted = untrusted;
            // A reply to this answer is under the same alert.
            outgoing.message.manner.topic = question.under.as_ref().map(|under| under.topic.clone());
        }
        let exchange = question.under.as_ref().zip(topic_key(question)).map(|(under, key)| {
            let exchange = Exchange {
                key: checkpoint.key,
                at: checkpoint.began_at,
                speaker: Some(under.asker.clone()),
                question: question.text.clone(),
                answer: answer.clone(),
                untrusted,
            };
            (key, exchange)
        });
        let session_write = Some(checkpoint.entry(question, answer, untrusted));
        Finished { session_write, exchange, pending_approval, model, has_failed, ..Finished::new(next, note) }
    }

    /// A run that has taken steps goes on from the history that it began with.
    async fn history_before(
        &self,
        run: &Run,
        question: &Question,
        checkpoint: &mut Checkpoint,
    ) -> Result<StoreResult<History>, ShuttingDown> {
        if let Some(history) = checkpoint.history.as_ref().filter(|_| !checkpoint.rounds.is_empty()) {
            return Ok(Ok(history.clone()));
        }
        let began = Instant::now();
        loop {
            // The time is taken first, so that a mirror which the history lacks is dated after the question.
            let now = self.deps.clock.now();
            match self.history(&question.session).await {
                Ok(mut history) => {
                    history.merge(&self.exchanges_before(topic_key(question).as_ref(), run).await);
                    if checkpoint.rounds.is_empty() {
                        checkpoint.began_at = now;
                    } else {
                        // An earlier release stored this checkpoint, without its history.
                        history
                            .turns
                            .retain(|turn| turn.key != checkpoint.key && turn.at <= checkpoint.began_at);
                    }
                    checkpoint.history = Some(history.clone());
                    return Ok(Ok(history));
                }
                Err(error) if began.elapsed() >= HISTORY_TIMEOUT => return Ok(Err(error)),
                Err(_) => self.deps.shutdown.before(Phase::Draining, sleep(HISTORY_RETRY)).await?,
            }
        }
    }

    fn features(&self, session: &Session) -> Features {
        self.deps.profiles.bot(&session.place.chat).map(|bot| bot.platform.traits()).unwrap_or_default()
    }

    pub(super) async fn history(&self, session: &Session) -> StoreResult<History> {
        let bytes = self.chain(&ModelChoice::default()).budget();
        let sees_chat = self.features(session).threads_hang;
        self.sessions()?.read_history(ReadHistory { session: session.clone(), sees_chat, bytes }).await
    }
}

fn warning_lines(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("⚠️ {warning}")).collect::<Vec<_>>().join("\n")
}

/// Puts warnings before what the person is sent. They are not stored as the model's words.
fn with_warnings(mut finished: Finished, warnings: &[String]) -> Finished {
    if let Work::Send(outgoing) = &mut finished.next
        && !warnings.is_empty()
    {
        let lines = warning_lines(warnings);
        let message = &mut outgoing.message;
        message.document = message.document.under(&lines);
        message.text = format!("{lines}\n\n{}", message.text);
    }
    finished
}

/// Returns the key under which colleagues share this question. A session that everyone shares has it already.
fn topic_key(question: &Question) -> Option<MemoryKey> {
    let under = question.under.as_ref().filter(|_| question.session.member.is_some())?;
    Some(MemoryKey::of_topic(&question.session.place.chat, &under.topic))
}

/// Arguments are shown as the tool will get them, and not as the model wrote them.
fn request_for_approval(calls: &[ToolCall], sign: char) -> String {
    let shown = |call: &ToolCall| {
        let arguments = serde_json::Value::from(call.parsed_arguments().unwrap_or_default());
        format!("{} {}\n\n", call.name, visible(&arguments.to_string()))
    };
    format!(
        "🔐 This conversation holds text from strangers, so I need your approval to run:\n\n{}Send {sign}approve or {sign}deny.",
        calls.iter().map(shown).collect::<String>()
    )
}
