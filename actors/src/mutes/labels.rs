//! Mutes by label. They keep matching alerts from people, and programs still get the events.

use jiff::Timestamp;

use super::{Mutes, tell};
use crate::alerts::muting;
use crate::ledger::{Transaction, Wakeup};
use crate::model::alert::label_mute::LabelMute;
use crate::model::message::place::Place;
use crate::model::names::ProfileName;
use crate::ports::StoreResult;

/// Each event of an alert is compared with every one of its profile's mutes.
const MAX_LABEL_MUTES: usize = 100;
/// What the notices of a mute with no route are listed under.
const ALL_ROUTES: &str = "mute";

impl Mutes {
    /// Tells the chats that the mute affects. `mute.told` are those that know already. Returns false if the profile has
    /// too many mutes.
    pub async fn mute_labels(&self, mut mute: LabelMute) -> StoreResult<bool> {
        mute.reason = self.cleaned(&mute.reason);
        let mut audience = self.chats_affected_by(&mute).await;
        audience.retain(|place| !mute.told.contains(place));
        mute.told.extend(audience.iter().cloned());
        let what = format!("the alerts that match {}", mute.selector());
        let text = self.start_notice(&mute.profile, &what, mute.until, &mute.by, &mute.reason);
        let stored = self.ledger.transact(move |ledger| {
            let is_another =
                |other: &LabelMute| other.profile == mute.profile && other.selector() != mute.selector();
            if ledger.label_mutes()?.into_iter().filter(is_another).count() >= MAX_LABEL_MUTES {
                return Ok(false);
            }
            let line = text.clone();
            ledger.log_after_commit(move || tracing::warn!("{line}"));
            ledger.save_label_mute(&mute)?;
            ledger.wake(Wakeup::Routes);
            tell(ledger, mute.route.as_deref().unwrap_or(ALL_ROUTES), "muted", &audience, &text)?;
            Ok(true)
        });
        stored.await
    }

    /// Returns the chats of the routes that the mute covers.
    pub(crate) async fn chats_affected_by(&self, mute: &LabelMute) -> Vec<Place> {
        let mut places = Vec::new();
        for route in self.routes.with_alerts(&mute.profile) {
            if mute.covers_route(&route.profile, &route.name) {
                for place in self.chats_of(&route).await {
                    if !places.contains(&place) {
                        places.push(place);
                    }
                }
            }
        }
        places
    }

    pub async fn label_mutes(&self, profile: &ProfileName) -> StoreResult<Vec<LabelMute>> {
        let all = self.ledger.transact(|ledger| ledger.label_mutes()).await?;
        Ok(all.into_iter().filter(|mute| mute.profile == *profile).collect())
    }

    pub async fn unmute_labels(&self, mute: LabelMute) -> StoreResult<()> {
        self.ledger.transact(move |ledger| end(ledger, &mute)).await
    }

    /// Returns when the next one ends.
    pub(super) async fn end_due_label_mutes(&self) -> Option<Timestamp> {
        let ended = self.ledger.transact_with_retry(|ledger| {
            let now = ledger.now();
            let (due, later): (Vec<_>, Vec<_>) =
                ledger.label_mutes()?.into_iter().partition(|it| it.until <= now);
            due.iter().try_for_each(|mute| end(ledger, mute))?;
            Ok(later.iter().map(|mute| mute.until).min())
        });
        ended.await
    }
}

fn end(ledger: &mut Transaction, mute: &LabelMute) -> StoreResult<()> {
    let text = mute.end_text();
    let line = text.clone();
    ledger.log_after_commit(move || tracing::info!("{line}"));
    ledger.remove_label_mute(mute)?;
    tell(ledger, mute.route.as_deref().unwrap_or(ALL_ROUTES), "unmuted", &mute.told, &text)?;
    muting::release(ledger, &mute.profile, mute.route.as_deref(), |alert| mute.covers(alert))
}
