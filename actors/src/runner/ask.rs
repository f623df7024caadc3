//! Asks the model until it answers, cannot answer, or runs out of time.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Agent;
use crate::model::event::Stage;
use crate::model::history::{ModelMessage, request_budget};
use crate::model::names::EventId;
use crate::model::pacing::backoff;
use crate::model::text::rounded;
use crate::ports::{Completion, ModelError, ModelErrorKind};
use crate::runtime::Phase;

const MAX_BACKOFF: Duration = Duration::from_secs(20);
/// A request that overflows at this size will not fit at any.
const MIN_REQUEST_BYTES: usize = 600;
const CONTEXT_WITHOUT_MODEL: usize = 32_768;

pub(super) struct Answer {
    pub text: String,
    /// For the timeline.
    pub note: String,
}

impl Agent {
    pub(super) fn budget(&self) -> usize {
        request_budget(
            self.profile.model.as_ref().map_or(CONTEXT_WITHOUT_MODEL, |model| model.context_tokens()),
        )
    }

    /// `request` builds the messages for a budget in bytes. The error is the last reason that the model
    /// gave. `None` if a shutdown came between two attempts.
    pub(super) async fn ask(
        &self,
        event: EventId,
        allowed: Duration,
        request: impl Fn(usize) -> Vec<ModelMessage>,
    ) -> Option<Result<Answer, String>> {
        let model = match &self.profile.model {
            Ok(model) => model,
            Err(why_none) => return Some(Err(why_none.clone())),
        };
        let (began, mut budget, mut failures) = (Instant::now(), self.budget(), 0u32);
        loop {
            let messages = request(budget);
            // A request that hangs leaves time for another.
            let limit = allowed.saturating_sub(began.elapsed()).min(allowed - allowed / 4);
            let timed_out = |_| Err(ModelError::passing(format!("no answer within {}", rounded(limit))));
            let sent = Instant::now();
            let completed = timeout(limit, model.complete(&messages)).await.unwrap_or_else(timed_out);
            self.pipeline.metrics.count_model_request(&self.profile, sent.elapsed(), &completed);
            let ModelError { kind, reason } = match completed {
                Ok(Completion { text, input_tokens, output_tokens }) => {
                    self.last_failure.take();
                    self.is_failing.send_replace(false);
                    let mut note = format!("{} answered in {}", model.name(), rounded(began.elapsed()));
                    if input_tokens > 0 {
                        note += &format!(", with {input_tokens} tokens in and {output_tokens} out");
                    }
                    return Some(Ok(Answer { text: self.pipeline.scrubber().text(&text).into(), note }));
                }
                Err(error) => error,
            };
            tracing::warn!(%event, "The model failed: {reason}");
            self.is_failing.send_replace(kind != ModelErrorKind::Overflow);
            let delay = match kind {
                ModelErrorKind::Lasting => return Some(Err(reason)),
                ModelErrorKind::Overflow => {
                    budget = budget.min(messages.iter().map(|message| message.text.len()).sum()) / 2;
                    if budget < MIN_REQUEST_BYTES {
                        return Some(Err(reason));
                    }
                    Duration::ZERO
                }
                ModelErrorKind::Passing { retry_after } => {
                    failures = failures.saturating_add(1);
                    self.last_failure.replace(Some((self.pipeline.now(), reason.clone())));
                    backoff(failures, MAX_BACKOFF, fastrand::f64()).max(retry_after.unwrap_or_default())
                }
            };
            if began.elapsed().saturating_add(delay) >= allowed {
                return Some(Err(reason));
            }
            let note = format!("{reason}; asking again in {}", rounded(delay));
            drop(self.pipeline.ledger.call(move |ledger| ledger.note(event, Stage::Run, &note)));
            self.pipeline.phases.before(Phase::Draining, sleep(delay)).await?;
        }
    }
}
