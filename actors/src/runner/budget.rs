//! Counts what runs spend, and holds unattended ones to their daily caps.

use jiff::civil::Date;

use super::Agent;
use crate::model::event::{Job, Mirror};
use crate::model::moment::today;
use crate::model::tool::Trail;
use crate::model::usage::{Tokens, spender};
use crate::notices::Notice;
use crate::ports::{LedgerStore, Run};

impl Agent {
    fn today(&self) -> Date {
        today(self.pipeline.now(), &self.profile.zone)
    }

    /// Whatever is asked of the ledger later commits with this or after it.
    pub(super) fn spend(&self, run: &Run, trail: &mut Trail, tokens: Tokens) {
        if tokens.total() > 0 {
            trail.tokens += tokens;
            let (origin, day) = (run.origin.clone(), self.today());
            drop(self.pipeline.ledger.call(move |ledger| ledger.spend(&origin, day, tokens)));
        }
    }

    /// Which cap the run has reached, if any. The first run of a day to reach it tells the operator.
    pub(super) async fn reached_cap(&self, run: &Run, own_cap: Option<u64>) -> Option<String> {
        let profile_cap = self.profile.daily_tokens;
        own_cap.or(profile_cap)?;
        let (pipeline, origin, day) = (self.pipeline.clone(), run.origin.clone(), self.today());
        let chat = run.job.place().filter(|_| matches!(run.job, Job::Agent(_))).cloned();
        let check = move |ledger: &mut dyn LedgerStore| {
            let (own, all) = ledger.spent(&origin, day)?;
            let (who, cap) = match (own_cap, profile_cap) {
                (_, Some(cap)) if all >= cap => (format!("profile '{}'", origin.profile), cap),
                (Some(cap), _) if own >= cap => (format!("{} '{}'", spender(origin.kind), origin.route), cap),
                _ => return Ok(None),
            };
            let reached = format!("{who} has spent its budget of {cap} tokens for today");
            let text = format!(
                "⚠️ The {reached}. Until midnight, alerts go out as they came in and no brief is written. \
                 See: hermes{} usage",
                origin.profile.flag()
            );
            if ledger.is_first_today(&origin.profile, &format!("{who} {cap}"), day)? {
                tracing::warn!("{text}");
                if let Some(place) = pipeline.operator().or(chat.clone()) {
                    pipeline.tell(
                        ledger,
                        Notice { route: "daily_tokens", news: "capped", place, mirror: Mirror::Off, text },
                    )?;
                }
            }
            Ok(Some(reached))
        };
        self.pipeline.ledger.insist(check).await
    }
}
