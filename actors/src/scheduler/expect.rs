//! `expect_every`: a route's chat hears once when its events stop, and once when they return.

use std::sync::Arc;

use jiff::Timestamp;

use super::CheckRoutes;
use crate::model::event::Mirror;
use crate::model::moment::spelt;
use crate::model::pacing::{after, until};
use crate::model::route::Route;
use crate::model::text::rounded;
use crate::notices::Notice;
use crate::pipeline::Pipeline;
use crate::ports::{Heard, LedgerStore, StoreResult};

/// Returns when the next of the routes that are not yet quiet would be.
pub(super) async fn tell_of_silence(pipeline: &Arc<Pipeline>, routes: Vec<Arc<Route>>) -> Option<Timestamp> {
    let teller = pipeline.clone();
    let check = move |ledger: &mut dyn LedgerStore| {
        let names: Vec<_> = routes.iter().map(|route| route.name.as_str()).collect();
        let (now, mut dues) = (teller.now(), Vec::new());
        for (route, Heard { at, is_quiet }) in routes.iter().zip(ledger.expect_only(&names)?) {
            let (Some(period), Some(profile), false) =
                (route.expect_every, teller.profile(&route.profile), is_quiet)
            else {
                continue;
            };
            if now < after(at, period) {
                dues.push(after(at, period));
                continue;
            }
            ledger.set_heard(&route.name, Heard { at, is_quiet: true })?;
            let (name, since) = (&route.name, spelt(at, &profile.zone));
            let text = format!(
                "⚠️ Route '{name}' has had no event since {since}. It expects one every {}.",
                rounded(period)
            );
            tell(&teller, ledger, route, "quiet", text)?;
        }
        Ok(dues.into_iter().min())
    };
    pipeline.ledger.insist(check).await
}

/// Any verified event counts, also one that the route ignores.
pub(crate) fn note_event(
    pipeline: &Pipeline,
    ledger: &mut dyn LedgerStore,
    route: &Route,
) -> StoreResult<()> {
    let now = pipeline.now();
    if route.expect_every.is_some()
        && let Some(Heard { at, is_quiet: true }) =
            ledger.set_heard(&route.name, Heard { at: now, is_quiet: false })?
    {
        let text = format!("✅ Route '{}' has events again, after {}.", route.name, rounded(until(now, at)));
        tell(pipeline, ledger, route, "returned", text)?;
        pipeline.scheduler.do_send(CheckRoutes(None));
    }
    Ok(())
}

fn tell(
    pipeline: &Pipeline,
    ledger: &mut dyn LedgerStore,
    route: &Route,
    news: &str,
    text: String,
) -> StoreResult<()> {
    tracing::warn!("{text}");
    let mut places: Vec<_> = pipeline.chats_of(route).into_iter().map(|it| (it.place, it.mirror)).collect();
    if places.is_empty() {
        places.extend(pipeline.last_resort(route).map(|place| (place, Mirror::Off)));
    }
    let notice = |(place, mirror)| Notice { route: &route.name, news, place, mirror, text: text.clone() };
    places.into_iter().try_for_each(|it| pipeline.tell(ledger, notice(it)))
}
