//! One profile's cron jobs, which commands and people also change.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::model::cron::{Advance, CronJob, Report, Task};

/// Each call may block. A change to a job that is gone does nothing.
pub trait JobStore: Send + Sync {
    /// As they are now, or as they last were if they cannot be read.
    fn jobs(&self) -> Arc<[CronJob]>;
    /// What the last reading found that keeps a job, or all of them, from being read.
    fn mistake(&self) -> Option<String>;
    /// Leaves the next time alone if someone has changed it meanwhile.
    fn advance(&self, id: &str, advance: Advance) -> io::Result<()>;
    /// Saving a run's output again replaces it.
    fn save_output(&self, task: &Task, report: &Report) -> io::Result<PathBuf>;
    fn record(&self, id: &str, report: &Report) -> io::Result<()>;
    fn record_undelivered(&self, id: &str, reason: &str) -> io::Result<()>;
}
