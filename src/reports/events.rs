//! Finding events, and reading one.

use std::time::Duration;

use hermes_actors::model::event::{Kind, Message, State, StepOutcome};
use hermes_actors::model::message::place::{Chat, Place};
use hermes_actors::model::names::{EventId, ProfileName};
use hermes_actors::ports::{StoreResult, StoredEvent};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub trait EventReports {
    /// Finds an event by our id, or else by its sender's, which several routes may have been given. Returns the
    /// oldest first.
    fn find(&self, id: &str) -> StoreResult<Vec<EventSummary>>;
    fn summary(&self, event: EventId) -> StoreResult<Option<EventSummary>>;
    /// Once `time_limit` has passed, it returns what it has found so far, and where to go on.
    fn search(&self, filter: &EventFilter, time_limit: Duration) -> StoreResult<EventPage>;
    /// Counts all that `search` would find on any page, until `time_limit` has passed.
    fn count(&self, filter: &EventFilter, time_limit: Duration) -> StoreResult<EventCount>;
    fn last_of(&self, route: &str) -> StoreResult<Option<EventSummary>>;
    /// Returns the runs of one job or of all, newest first, each with a line on how it went.
    fn job_runs(
        &self,
        profile: &ProfileName,
        job: Option<&str>,
        limit: usize,
    ) -> StoreResult<Vec<(EventSummary, String)>>;
    /// Returns the copies that went to the event's further targets and to its fallback.
    fn copies_of(&self, event: EventId) -> StoreResult<Vec<EventSummary>>;
    fn contents(&self, event: EventId) -> StoreResult<Option<StoredEvent>>;
    fn last_message(&self, event: EventId) -> StoreResult<Option<Message>>;
    /// Returns `None` unless the event has a message in a lane.
    fn lane_wait(&self, event: EventId) -> StoreResult<Option<LaneWait>>;
    /// Returns the ids of the attachments that the event and its copies hold.
    fn pictures_under(&self, event: EventId, limit: usize) -> StoreResult<Vec<String>>;
    fn attachment_bytes(&self, id: &str) -> StoreResult<Option<Vec<u8>>>;
    /// Returns all of the model's answer, if it was cut to `max_answer_bytes`.
    fn whole_answer(&self, event: EventId) -> StoreResult<Option<String>>;
    fn timeline(&self, event: EventId) -> StoreResult<Vec<Step>>;

    /// Returns the place under the id that its chat has now.
    fn redirected(&self, place: &Place) -> StoreResult<Place>;
    /// Returns up to `limit` of the chat's messages, the oldest first.
    fn feed(&self, chat: &Chat, window: FeedWindow, limit: usize) -> StoreResult<Vec<FeedItem>>;
    /// Returns the latest of what people wrote in the chat and got no answer to so far, the oldest first.
    fn unanswered(&self, chat: &Chat, limit: usize) -> StoreResult<Vec<UnansweredQuestion>>;
    /// Returns the ids of the local chats that have been sent something, in order.
    fn local_chats(&self, profile: &ProfileName, limit: usize) -> StoreResult<Vec<String>>;
    /// A feed that wants only new messages starts after this receipt.
    fn last_receipt(&self) -> StoreResult<i64>;

    /// Returns the newest event with that id on one route.
    fn find_on_route(&self, route: &str, id: &str) -> StoreResult<Option<EventSummary>> {
        Ok(self.find(id)?.into_iter().rfind(|event| event.route == route))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct EventSummary {
    pub id: EventId,
    pub delivery_id: String,
    pub kind: Kind,
    pub profile: String,
    pub route: String,
    pub event_type: String,
    pub target: Option<String>,
    pub state: State,
    pub received_at: Timestamp,
    /// The last thing that happened to the event, other than a duplicate. For a dead letter, why it died.
    pub last_step: String,
    /// It adds to another event's message, as a picture or a finding does. That event does not fail with it.
    #[serde(skip)]
    pub is_follow_up: bool,
    /// For a copy, the event that the sender posted.
    pub copy_of: Option<EventId>,
    /// For a copy, the label of its target.
    #[serde(skip)]
    pub copy_for: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct EventCount {
    pub events: u64,
    /// It is false if the time ran out, so that there may be more.
    pub is_exact: bool,
}

/// What keeps a message in its lane.
#[derive(Debug, Serialize)]
pub struct LaneWait {
    pub failures: u32,
    pub next_attempt_at: Option<Timestamp>,
    /// The end of the last wait that the platform asked for. It applies to every message for the chat.
    pub chat_held_until: Option<Timestamp>,
    /// An earlier event in the lane whose message keeps failing.
    pub behind: Option<EventId>,
}

/// Which messages of a chat to read, by the ids of their receipts.
#[derive(Clone, Copy)]
pub enum FeedWindow {
    FirstAfter(i64),
    LastBefore(i64),
}

impl FeedWindow {
    pub const LATEST: Self = Self::LastBefore(i64::MAX);
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnansweredQuestion {
    pub event: EventId,
    pub at: Timestamp,
    pub state: State,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// `None` for a step that is still to come.
    pub at: Option<Timestamp>,
    pub stage: String,
    pub detail: String,
    /// Only mirrors, and runs and pictures that failed, have an outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<StepOutcome>,
}

/// Something that was delivered to a chat.
#[derive(Debug, Serialize, Deserialize)]
pub struct FeedItem {
    pub id: i64,
    pub event: String,
    pub route: Option<String>,
    pub at: Timestamp,
    /// For an answer, what the person wrote.
    pub question: Option<String>,
    /// The text says why there is no answer or no brief.
    #[serde(default)]
    pub run_failed: bool,
    pub text: String,
    pub formatted: Value,
}

/// An event must match every field that is set.
#[derive(Clone, Default)]
pub struct EventFilter {
    pub profile: Option<ProfileName>,
    pub route: Option<String>,
    pub state: Option<State>,
    pub kind: Option<Kind>,
    /// A chat's id, or `platform:id`.
    pub chat: Option<String>,
    /// A dead letter also matches by the time of its death.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Each of its words, and each part in double quotes, has to be somewhere in what is shown of the event. Letters
    /// match in any case.
    pub text: Option<String>,
    pub before: Option<EventId>,
    pub limit: Option<usize>,
}

pub struct EventPage {
    /// The newest comes first.
    pub events: Vec<EventSummary>,
    /// The `before` of the next page, if there may be one.
    pub next: Option<EventId>,
}
