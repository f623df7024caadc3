//! Finding alerts, and reading one.

use hermes_actors::model::alert::{
    Alert, AlertEntry, AlertId, AlertIdentity, AlertSource, AlertState, Labels, life,
};
use hermes_actors::model::names::ProfileName;
use hermes_actors::ports::StoreResult;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{LedgerReports, ListedAlert, MutesInForce};

const WALKED_AT_ONCE: usize = 1000;

/// An alert whose row cannot be read counts as absent.
pub trait AlertReports {
    fn alert(&self, id: AlertId) -> StoreResult<Option<Alert>>;
    /// Returns up to `limit` alerts that come after `before` in the list. Old alerts add nothing to its cost.
    fn alerts(&self, filter: &AlertFilter, before: Option<AlertId>, limit: usize) -> StoreResult<AlertPage>;
    /// Returns `None` if the filter lets resolved alerts through, of which there may be millions.
    fn count_open(&self, filter: &AlertFilter) -> StoreResult<Option<u64>>;
    fn latest_alert(&self, identity: &AlertIdentity) -> StoreResult<Option<Alert>>;
    /// Returns the alerts that had the same identity before this one, the newest first.
    fn earlier_alerts(&self, alert: &Alert, limit: usize) -> StoreResult<Vec<Alert>>;
    /// Returns the oldest entry first.
    fn alert_timeline(&self, id: AlertId) -> StoreResult<Vec<AlertEntry>>;
    /// Counts the alerts in each open state. Test alerts are left out.
    fn open_alerts(&self) -> StoreResult<Vec<(AlertState, u64)>>;

    /// Visits every alert that matches, the newest first, and holds only a page of them at a time.
    fn for_each_alert(&self, filter: &AlertFilter, visit: &mut dyn FnMut(&Alert)) -> StoreResult<()> {
        let mut before = None;
        loop {
            let page = self.alerts(filter, before, WALKED_AT_ONCE)?;
            page.alerts.iter().for_each(&mut *visit);
            before = page.next;
            if before.is_none() {
                return Ok(());
            }
        }
    }
}

/// An alert must match every field that is set.
#[derive(Clone)]
pub struct AlertFilter {
    pub states: &'static [AlertState],
    pub profile: Option<ProfileName>,
    pub route: Option<String>,
    /// The alert began at this time or later.
    pub since: Option<Timestamp>,
    /// The alert began before this time.
    pub until: Option<Timestamp>,
}

impl AlertFilter {
    pub const ALL: Self =
        Self { states: AlertState::ALL, profile: None, route: None, since: None, until: None };
}

#[derive(Default)]
pub struct AlertPage {
    /// The one that began last comes first.
    pub alerts: Vec<Alert>,
    /// The `before` of the next page, if there is one.
    pub next: Option<AlertId>,
}

/// What commands and the API show of an alert. The `Alert` itself is never shown, since it holds the key of its links.
#[derive(Debug, Serialize, Deserialize)]
pub struct AlertSummary {
    pub id: AlertId,
    pub state: AlertState,
    pub title: String,
    pub severity: String,
    pub profile: ProfileName,
    pub route: String,
    pub key: String,
    pub source: AlertSource,
    pub labels: Labels,
    /// Who has the alert or, once it is resolved, who resolved it.
    pub by: Option<String>,
    pub note: Option<String>,
    pub expired: bool,
    pub events: u64,
    pub started_at: Timestamp,
    pub acked_at: Option<Timestamp>,
    pub resolved_at: Option<Timestamp>,
    pub last_event_at: Timestamp,
    /// When the ack or the snooze ends.
    pub owned_until: Option<Timestamp>,
    pub next_escalation_at: Option<Timestamp>,
    pub held_by_quiet_hours: bool,
}

impl From<&Alert> for AlertSummary {
    fn from(alert: &Alert) -> Self {
        let Alert { identity, details, .. } = alert;
        Self {
            id: alert.id,
            state: alert.state,
            title: alert.title.clone(),
            severity: alert.severity.clone(),
            profile: identity.profile.clone(),
            route: identity.route.clone(),
            key: identity.key.clone(),
            source: identity.source,
            labels: details.labels.clone(),
            by: details.by.clone(),
            note: details.note.clone(),
            expired: details.has_expired,
            events: details.events,
            started_at: alert.started_at,
            acked_at: alert.acked_at,
            resolved_at: alert.resolved_at,
            last_event_at: alert.last_event_at,
            owned_until: alert.owned_until,
            next_escalation_at: life::next_escalation(alert),
            held_by_quiet_hours: alert.is_held_by_quiet_hours(),
        }
    }
}

/// All that is shown of one alert.
#[derive(Serialize)]
pub struct AlertStory {
    #[serde(flatten)]
    pub listed: ListedAlert,
    /// How often it had fired before, and how the last one ended.
    pub history: Option<String>,
    pub timeline: Vec<AlertEntry>,
}

impl AlertStory {
    pub fn of(ledger: &dyn LedgerReports, alert: &Alert, now: Timestamp) -> StoreResult<Self> {
        Ok(Self {
            listed: MutesInForce::read(ledger, now)?.list(alert),
            history: alert.details.history.clone(),
            timeline: ledger.alert_timeline(alert.id)?,
        })
    }
}
