//! Work that waits for the agent, and the tokens that it spends.

use jiff::Timestamp;
use jiff::civil::Date;

use super::Ticket;
use crate::model::agent::tool::Checkpoint;
use crate::model::agent::usage::{Spending, Tokens};
use crate::model::event::{Kind, Origin, Queue, RunSpec, Work};
use crate::model::names::{EventId, ProfileName};
use crate::model::session::Session;
use crate::ports::StoreResult;

pub trait RunStore {
    /// Returns the queues that hold an unclaimed run.
    fn queues(&mut self) -> StoreResult<Vec<Queue>>;
    fn oldest_run(&mut self, queue: &Queue) -> StoreResult<Option<EventId>>;
    fn has_run_of(&mut self, queue: &Queue, kind: Kind) -> StoreResult<bool>;
    /// Returns the run that `claim_run` would take.
    fn next_run(&mut self, queue: &Queue) -> StoreResult<Option<Run>>;
    /// Takes the oldest unclaimed run that no earlier run with its `thread_key` holds back.
    fn claim_run(&mut self, queue: &Queue) -> StoreResult<Option<Run>>;
    /// Puts a claimed run back at the head of its queue.
    fn release_run(&mut self, event: EventId, crashed: bool) -> StoreResult<()>;
    /// Stores a run's progress. Whoever claims the run next gets it.
    fn save_checkpoint(&mut self, event: EventId, checkpoint: &Checkpoint) -> StoreResult<()>;
    /// Ends a run and queues what follows it. Returns `None` if the run was abandoned meanwhile.
    fn finish_run(&mut self, event: EventId, next: &Work) -> StoreResult<Option<Ticket>>;

    /// Stores a question that waits for `/approve`. It replaces any other of that session.
    fn save_pending_approval(&mut self, session: &Session, checkpoint: &Checkpoint) -> StoreResult<()>;
    /// Returns the message that asks for the session's pending approval.
    fn approval_request(&mut self, session: &Session) -> StoreResult<Option<ApprovalRequest>>;
    /// Removes the session's pending approval if it was saved before `before`, and returns it with that time.
    fn take_pending_approval(
        &mut self,
        session: &Session,
        before: Timestamp,
    ) -> StoreResult<Option<(Timestamp, Checkpoint)>>;
}

pub trait UsageStore {
    /// Counts one call to a model against the origin's route, job or platform.
    fn spend(&mut self, origin: &Origin, day: Date, tokens: Tokens) -> StoreResult<()>;
    /// Returns the day's tokens of the origin's route or job, and then those of its whole profile.
    fn spent(&mut self, origin: &Origin, day: Date) -> StoreResult<(u64, u64)>;
    /// Returns the newest day first, and within a day the largest spender first.
    fn spending(&mut self, profile: &ProfileName, since: Date) -> StoreResult<Vec<Spending>>;
    /// Returns true only the first time that it is asked about this key on this day.
    fn is_first_today(&mut self, profile: &ProfileName, key: &str, day: Date) -> StoreResult<bool>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApprovalRequest {
    pub event: EventId,
    /// Its message still waits in its lane, or is a dead letter. One that is being sent may have been seen.
    pub is_unsent: bool,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub event: EventId,
    pub origin: Origin,
    pub job: RunSpec,
    pub queued_at: Timestamp,
    pub crashes: u32,
    /// How far the run had come before a restart.
    pub trail: Option<Checkpoint>,
}
