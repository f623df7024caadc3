//! Alerts, the messages that tell of them, and mutes by label.

use jiff::Timestamp;

use crate::model::alert::label_mute::LabelMute;
use crate::model::alert::{Alert, AlertEntry, AlertId, AlertIdentity, AlertState};
use crate::model::event::Mirror;
use crate::model::message::document::Document;
use crate::model::message::place::{Chat, Place};
use crate::model::names::{EventId, ProfileName};
use crate::ports::{Claim, Receipt, StoreResult};

/// An alert whose row cannot be read counts as absent.
pub trait AlertStore {
    /// Returns the id that the next new alert has to be saved with.
    fn next_alert_id(&mut self) -> StoreResult<AlertId>;
    fn alert(&mut self, id: AlertId) -> StoreResult<Option<Alert>>;
    fn alert_state(&mut self, id: AlertId) -> StoreResult<Option<AlertState>>;
    /// Returns the open alert with this identity, or else the one that was resolved last.
    fn latest_alert(&mut self, identity: &AlertIdentity) -> StoreResult<Option<Alert>>;
    /// Returns the alerts with this one's identity that began before it, newest first.
    fn earlier_alerts(&mut self, alert: &Alert, limit: usize) -> StoreResult<Vec<Alert>>;

    fn count_alerts_since(&mut self, identity: &AlertIdentity, since: Timestamp) -> StoreResult<usize>;
    /// Stores a new alert, and links it to these chats.
    fn add_alert(&mut self, alert: &Alert, chats: &[Chat]) -> StoreResult<()>;
    fn save_alert(&mut self, alert: &Alert) -> StoreResult<()>;
    /// Replaces the entry with that number, if there is one. A very long timeline loses its middle.
    fn save_alert_entry(&mut self, alert: AlertId, number: u64, entry: &AlertEntry) -> StoreResult<()>;
    /// Returns the oldest entry first.
    fn alert_timeline(&mut self, alert: AlertId) -> StoreResult<Vec<AlertEntry>>;
    /// Lets the people in a chat list the alert and act on it.
    fn link_alert_to_chat(&mut self, alert: AlertId, chat: &Chat) -> StoreResult<()>;
    fn is_alert_in_chat(&mut self, alert: AlertId, chat: &Chat) -> StoreResult<bool>;
    fn has_alerts_in_chat(&mut self, chat: &Chat) -> StoreResult<bool>;
    /// Returns the newest first.
    fn alert_headings(
        &mut self,
        chat: &Chat,
        state: AlertState,
        limit: usize,
    ) -> StoreResult<Vec<AlertHeading>>;
    fn count_alerts(&mut self, scope: &AlertScope, state: AlertState) -> StoreResult<usize>;
    /// Returns the newest first.
    fn list_alerts(&mut self, scope: &AlertScope, state: AlertState, limit: usize)
    -> StoreResult<Vec<Alert>>;
    /// With no route, returns those of the whole profile.
    fn firing_alerts(&mut self, profile: &ProfileName, route: Option<&str>) -> StoreResult<Vec<AlertId>>;
    /// Returns the routes that have an alert with a timer.
    fn routes_with_timers(&mut self) -> StoreResult<Vec<AlertRoute>>;
    /// Returns the route's alerts that are due first, each with its time.
    fn next_timers(&mut self, route: &AlertRoute, limit: usize) -> StoreResult<Vec<(AlertId, Timestamp)>>;
    /// Closes an alert whose row cannot be read, so that the next event begins a new one.
    fn close_unreadable_alert(&mut self, alert: AlertId) -> StoreResult<()>;
}

/// A post is a message on a platform that tells of an alert. It is kept as long as its event is.
pub trait AlertPostStore {
    fn add_alert_post(
        &mut self,
        alert: AlertId,
        claim: &Claim,
        receipt: &Receipt,
        is_editable: bool,
    ) -> StoreResult<()>;
    /// Returns the newest first. Of very many, the oldest are left out.
    fn alert_posts(&mut self, alert: AlertId) -> StoreResult<Vec<AlertPost>>;
    /// Returns what the post says, without the line that an edit adds.
    fn alert_post_document(
        &mut self,
        alert: AlertId,
        chat: &Chat,
        message_id: &str,
    ) -> StoreResult<Option<Document>>;
    /// Returns the alerts that this message tells of and, with `Thread`, those of the messages under it.
    fn alerts_in_message(
        &mut self,
        chat: &Chat,
        message_id: &str,
        reach: MessageReach,
    ) -> StoreResult<Vec<AlertId>>;
    /// Returns the alert's pages that no lane has begun to send.
    fn waiting_pages(&mut self, alert: AlertId) -> StoreResult<Vec<(EventId, Chat)>>;
    fn withdraw_page(&mut self, page: EventId, reason: &str) -> StoreResult<()>;
}

pub trait LabelMuteStore {
    /// Replaces the profile's mute with the same selector, if there is one.
    fn save_label_mute(&mut self, mute: &LabelMute) -> StoreResult<()>;
    fn label_mutes(&mut self) -> StoreResult<Vec<LabelMute>>;
    fn remove_label_mute(&mut self, mute: &LabelMute) -> StoreResult<()>;
}

#[derive(Clone, Debug)]
pub enum AlertScope {
    Chat(Chat),
    Profile(ProfileName),
}

/// As much of an alert as a search by title needs.
#[derive(Clone, Debug)]
pub struct AlertHeading {
    pub id: AlertId,
    pub title: String,
    pub started_at: Timestamp,
    pub is_test: bool,
}

/// Each route's timers run apart, so that a storm on one delays no other's escalation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AlertRoute {
    pub profile: ProfileName,
    pub route: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageReach {
    Itself,
    Thread,
}

#[derive(Clone, Debug)]
pub struct AlertPost {
    pub place: Place,
    pub message_id: String,
    pub is_editable: bool,
    pub mirror: Mirror,
}
