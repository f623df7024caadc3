//! Counts what runs spend, and holds unattended ones to their daily caps.

use jiff::civil::Date;

use super::Agent;
use crate::model::agent::tool::Checkpoint;
use crate::model::agent::usage::{Tokens, spender};
use crate::model::event::{Kind, Origin, RunSpec};
use crate::model::message::place::Place;
use crate::model::time::moment::today;
use crate::notices::Notice;
use crate::ports::Run;

/// A job's run counts as the job, and an investigation as its route, whatever set it off.
fn account_of(run: &Run) -> Origin {
    match &run.job {
        RunSpec::Cron(job) => Origin { kind: Kind::Cron, route: job.task.name.clone(), ..run.origin.clone() },
        RunSpec::Investigation(job) => {
            Origin { kind: Kind::Webhook, route: job.route.clone(), ..run.origin.clone() }
        }
        _ => run.origin.clone(),
    }
}

impl Agent {
    fn today(&self) -> Date {
        today(self.deps.clock.now(), &self.profile.zone)
    }

    /// Nothing waits for the commit. Any later transaction commits with this one or after it.
    pub(super) fn spend(&self, run: &Run, checkpoint: &mut Checkpoint, tokens: Tokens) {
        if tokens.total() > 0 {
            checkpoint.tokens += tokens;
            let account = account_of(run);
            let day = self.today();
            self.deps.ledger.transact_in_background(move |ledger| ledger.spend(&account, day, tokens));
        }
    }

    /// Returns a phrase that names the cap which the run has reached, if any. `own_cap` is its route's or its job's.
    pub(super) async fn reached_cap(&self, run: &Run, own_cap: Option<u64>) -> Option<String> {
        let profile_cap = self.profile.daily_tokens;
        if own_cap.is_none() && profile_cap.is_none() {
            return None;
        }
        let account = account_of(run);
        let day = self.today();
        let audience = self.cap_audience(run);
        let check = self.deps.ledger.transact_with_retry(move |ledger| {
            let (own_tokens, profile_tokens) = ledger.spent(&account, day)?;
            let (who, cap) = match (own_cap, profile_cap) {
                (_, Some(cap)) if profile_tokens >= cap => (format!("profile '{}'", account.profile), cap),
                (Some(cap), _) if own_tokens >= cap => (format!("{} '{}'", spender(account.kind), account.route), cap),
                _ => return Ok(None),
            };
            let reached = format!("{who} has spent its budget of {cap} tokens for today");
            let key = format!("{who} {cap} {}", audience.as_ref().map(ToString::to_string).unwrap_or_default());
            if ledger.is_first_today(&account.profile, &key, day)? {
                let text = format!(
                    "⚠️ The {reached}. Until midnight, what it covers gets no summary and no brief. See: hermes{} usage",
                    account.profile.flag()
                );
                let line = text.clone();
                ledger.log_after_commit(move || tracing::warn!("{line}"));
                if let Some(place) = audience.clone() {
                    Notice::new("daily_tokens", "capped", place, text).enqueue(ledger)?;
                }
            }
            Ok(Some(reached))
        });
        check.await
    }

    /// The operator hears of a cap once a day. If there is no operator, each chat that the cap affects does.
    fn cap_audience(&self, run: &Run) -> Option<Place> {
        self.deps.notices.operator().or_else(|| match &run.job {
            RunSpec::Cron(job) => {
                self.profile.job_recipients(&job.task).reached.first().map(|it| it.place.clone())
            }
            // An investigation that fails spares its chats.
            RunSpec::Investigation(_) => None,
            job => job.place().cloned(),
        })
    }
}
