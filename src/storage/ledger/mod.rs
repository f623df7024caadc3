//! The ledger's SQL. Each trait of the port is implemented in the file of its name.
//!
//! The rules are not here: this code gathers what a rule in `hermes_actors::model` needs, and writes what it decides.

mod absent;
mod alert_posts;
mod alerts;
mod arrivals;
mod attachments;
mod backlog;
mod chat_files;
mod chats;
mod clock;
mod copies;
mod drafts;
mod events;
mod exchanges;
mod follow_ups;
mod groups;
mod intake;
mod label_mutes;
mod lanes;
mod last_seen;
mod mutes;
mod outages;
mod outbox;
mod receipts;
mod retention;
mod rows;
mod runs;
mod session_writes;
mod threads;
mod timeline;
mod unreadable;
mod upkeep;
mod usage;
mod word_lists;

use std::collections::HashSet;
use std::time::Duration;

use hermes_actors::model::event::admission::RateWindows;
use hermes_actors::model::message::place::Chat;
use hermes_actors::model::names::EventId;
use hermes_actors::ports::{LedgerStore, RunStore, StoreResult};
use jiff::Timestamp;

use self::absent::AbsentRows;
pub(super) use self::alerts::{alert, alert_timeline, earlier_alerts, latest_alert, read_alert};
pub(super) use self::arrivals::arrivals_after;
use self::backlog::Counts;
pub(super) use self::backlog::{count_by_holder, count_open_events};
pub(super) use self::chats::redirected;
pub(super) use self::events::{last_message, stored};
pub(super) use self::label_mutes::all_label_mutes;
pub(super) use self::mutes::all_mutes;
pub(super) use self::rows::ACCEPTED_AT;
pub(super) use self::usage::spending;
pub(super) use self::word_lists::IDS_PER_BLOCK;
use super::db::{Db, Sql};

#[derive(Clone, Copy, Debug)]
pub struct LedgerLimits {
    /// While this many events are open, routes that hold their share of them are refused.
    pub max_backlog: usize,
    /// `None` keeps finished events until the size cap takes them.
    pub max_age: Option<Duration>,
    pub max_bytes: u64,
}

/// What the ledger needs from its database besides SQL.
pub trait LedgerDb: Db + Send {
    fn begin(&mut self) -> StoreResult<()>;
    /// Whether the open transaction has changed a row.
    fn has_written(&self) -> bool;
    /// Returns once the transaction would survive a power cut.
    fn commit(&mut self) -> StoreResult<()>;
    fn rollback(&mut self);
    /// A database server sees to its own log.
    fn checkpoint_at_commit(&mut self) {}

    /// Returns the events that may have this delivery id, or `None` if the database has an index that finds them.
    fn events_by_delivery_id(&self, _delivery_id: &str) -> StoreResult<Option<Vec<EventId>>> {
        Ok(None)
    }
    /// Must follow the insert of each event that is no copy.
    fn note_delivery_id(&mut self, _delivery_id: &str, _event: EventId) {}

    /// Returns `None` if the payload is to be stored as text. The view `payload_texts` reads both forms.
    fn compress_payload(&self, json: &str) -> Option<Vec<u8>>;
    /// Whether the rows take more than this, not counting the space of removed ones.
    fn is_larger_than(&self, bytes: u64) -> StoreResult<bool>;

    /// Follows `is_larger_than` when events were removed to make room, for a database that is costly to measure.
    fn note_removed(&self, _events: usize) {}
    /// Gives some of the space of removed rows back to the disk.
    fn release_free_space(&self) -> StoreResult<()>;
    /// Reads the whole database, and fails at the first damage.
    fn check_for_damage(&self) -> StoreResult<()>;
}

pub struct SqlLedger {
    db: Box<dyn LedgerDb>,
    limits: LedgerLimits,
    /// The time of the open transaction.
    now: Timestamp,
    /// Runs that the last gateway had claimed. The first commit puts them back, so a start needs no write.
    interrupted: Vec<EventId>,
    backlog: Counts,
    backlog_at_begin: Counts,
    rates: RateWindows,
    absent: AbsentRows,
    /// The lanes that have held several messages since they were last empty. This only chooses between two queries.
    long_lanes: HashSet<Chat>,
    /// What the table `clock` says, if this connection wrote it.
    clock_written_at: Option<Timestamp>,
    /// The profile and the route whose threads this transaction has last stopped editing.
    edits_stopped_for: Option<(String, String)>,
    bytes_since_size_check: u64,
    /// No event from this id on is in a word list.
    word_lists_end: i64,
}

impl SqlLedger {
    pub fn new(db: Box<dyn LedgerDb>, limits: LedgerLimits) -> StoreResult<Self> {
        let interrupted =
            db.all_by("event", "SELECT event FROM runs WHERE claimed", (), |row| row.get("event"))?;
        Ok(Self {
            word_lists_end: word_lists::end(&*db)?,
            db,
            limits,
            now: Timestamp::now(),
            interrupted,
            backlog: Counts::default(),
            backlog_at_begin: Counts::default(),
            rates: RateWindows::default(),
            absent: AbsentRows::default(),
            long_lanes: HashSet::new(),
            clock_written_at: None,
            edits_stopped_for: None,
            bytes_since_size_check: 0,
        })
    }

    fn release_interrupted(&mut self) -> StoreResult<()> {
        for event in self.interrupted.clone() {
            self.release_run(event, true)?;
        }
        Ok(())
    }
}

impl LedgerStore for SqlLedger {
    fn begin(&mut self, now: Timestamp) -> StoreResult<()> {
        self.db.begin()?;
        self.now = now;
        self.backlog_at_begin = self.backlog.clone();
        self.edits_stopped_for = None;
        self.release_interrupted().inspect_err(|_| self.rollback())
    }

    fn commit(&mut self) -> StoreResult<bool> {
        let has_written = self.db.has_written();
        if has_written {
            clock::note_time(self)?;
        }
        self.db.commit()?;
        self.interrupted.clear();
        self.rates.commit();
        Ok(has_written)
    }

    fn rollback(&mut self) {
        self.backlog = self.backlog_at_begin.clone();
        self.clock_written_at = None;
        self.rates.roll_back();
        self.absent.forget();
        self.db.rollback();
    }
}
