//! Which alerts are muted, and until when.

use hermes_actors::model::alert::label_mute::LabelMute;
use hermes_actors::model::alert::{Alert, AlertIdentity};
use hermes_actors::ports::{Mute, StoreResult};
use jiff::Timestamp;
use serde::Serialize;

use super::{AlertSummary, StatusReports};

/// An alert as lists show it.
#[derive(Serialize)]
pub struct ListedAlert {
    #[serde(flatten)]
    pub summary: AlertSummary,
    /// When the last of the mutes that cover it ends.
    pub muted_until: Option<Timestamp>,
}

pub struct MutesInForce {
    pub of_routes: Vec<Mute>,
    pub by_label: Vec<LabelMute>,
}

impl MutesInForce {
    pub fn read(ledger: &dyn StatusReports, now: Timestamp) -> StoreResult<Self> {
        Ok(Self {
            of_routes: ledger.mutes()?.into_iter().filter(|mute| mute.until > now).collect(),
            by_label: ledger.label_mutes()?.into_iter().filter(|mute| mute.until > now).collect(),
        })
    }

    pub fn list(&self, alert: &Alert) -> ListedAlert {
        let AlertIdentity { profile, route, .. } = &alert.identity;
        let of_route = self.of_routes.iter().filter(|mute| mute.profile == *profile && mute.route == *route);
        let matching = self.by_label.iter().filter(|mute| mute.covers(alert));
        let end = of_route.map(|mute| mute.until).chain(matching.map(|mute| mute.until)).max();
        ListedAlert { summary: alert.into(), muted_until: end.filter(|_| alert.is_open()) }
    }
}
