//! A person's turn in a session.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::{Agent, Finished};
use crate::model::event::{Message, Question, Work};
use crate::model::names::EventId;
use crate::model::session::{Change, Entry, History, Session};
use crate::model::silence::is_marker;
use crate::ports::{StoreError, StoreResult};
use crate::runtime::Phase;
use crate::session_store::ReadHistory;

/// Opens what a person is told in place of an answer.
pub const CANNOT_ANSWER: &str = "⚠️ I cannot answer, because";
/// An answer from a history with a hole in it would mislead, so a person waits this long for the whole.
const HISTORY_PATIENCE: Duration = Duration::from_secs(15);
const HISTORY_RETRY: Duration = Duration::from_millis(250);
/// A quick answer needs no sign that it is coming.
const TYPING_AFTER: Duration = Duration::from_millis(150);

impl Agent {
    pub(super) fn reset(&self, session: &Session) -> Finished {
        let said =
            Message::plain("New session started. Earlier messages are no longer in my context.".into());
        Finished {
            next: Work::answer(&session.place, said),
            note: "new session".into(),
            owed: Some(Entry::new(session.clone(), Change::Reset, self.pipeline.now())),
            model: None,
        }
    }

    pub(super) async fn answer(&self, event: EventId, question: &Question) -> Option<Finished> {
        let place = &question.session.place;
        let typing = async {
            sleep(TYPING_AFTER).await;
            if let Some(channel) = self.pipeline.channel(&place.chat) {
                channel.platform.keep_typing(place).await;
            }
        };
        tokio::select! {
            finished = self.take_turn(event, question) => finished,
            never = typing.then(|()| std::future::pending()) => never,
        }
    }

    async fn take_turn(&self, event: EventId, question: &Question) -> Option<Finished> {
        let (session, began) = (&question.session, Instant::now());
        let say = |text: String| Work::answer(&session.place, Message::plain(text));
        let (asked_at, history) = loop {
            // Taken first, so that a mirror which the history lacks is dated after the question.
            let now = self.pipeline.now();
            match self.history(session).await {
                Ok(history) => break (now, history),
                Err(error) if began.elapsed() >= HISTORY_PATIENCE => {
                    let next =
                        say(format!("{CANNOT_ANSWER} this conversation's history cannot be read: {error}"));
                    return Some(Finished {
                        next,
                        note: format!("no history: {error}"),
                        owed: None,
                        model: None,
                    });
                }
                Err(_) => self.pipeline.phases.before(Phase::Draining, sleep(HISTORY_RETRY)).await?,
            }
        };
        let persona = self.profile.files.persona();
        let request = |budget| self.setting(&persona).chat_request(&history, question, budget);
        let asked = self.ask(event, self.profile.model_deadline, request).await?;

        let answer = asked.as_ref().ok().map(|answer| answer.text.clone());
        let exchange =
            Change::Exchange { speaker: question.speaker.clone(), question: question.with_quote(), answer };
        let owed = Some(Entry::new(session.clone(), exchange, asked_at));
        Some(match asked {
            Ok(answer) => {
                let next = if is_marker(&answer.text) {
                    say("I have nothing to add.".into())
                } else {
                    Work::answer(&session.place, Message::markdown(answer.text))
                };
                Finished { next, note: answer.note, owed, model: Some(Ok(())) }
            }
            Err(reason) => Finished {
                next: say(format!("{CANNOT_ANSWER} the model is unavailable: {reason}")),
                note: format!("the model was unavailable: {reason}"),
                owed,
                model: Some(Err(reason)),
            },
        })
    }

    pub(super) async fn history(&self, session: &Session) -> StoreResult<History> {
        let no_reply = || StoreError("the session store did not answer".into());
        let store = self.pipeline.sessions(&self.profile.name).ok_or_else(no_reply)?;
        store
            .send(ReadHistory { session: session.clone(), bytes: self.budget() })
            .await
            .map_err(|_| no_reply())?
    }
}
