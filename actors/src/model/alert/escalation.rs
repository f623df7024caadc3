//! A route's `escalate`: who is paged, and when, while nobody has an alert.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::AlertRecipient;
use crate::model::route::filter::Filter;
use crate::model::route::routing::Destination;

/// A step as the route has it.
#[derive(Clone, Debug)]
pub struct EscalationStep {
    pub after: Duration,
    pub repeat: Option<Duration>,
    pub when: Option<Filter>,
    pub to: Vec<Destination>,
}

/// A step whose `when` an event has met.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedStep {
    /// Its position in `escalate`, from 1.
    pub number: usize,
    pub after: Duration,
    pub repeat: Option<Duration>,
    pub to: Vec<AlertRecipient>,
}

impl PlannedStep {
    /// Tells the step from others by its time and its recipients, since an edit of `escalate` may change its position.
    pub(super) fn key(&self) -> String {
        let labels: Vec<_> = self.to.iter().map(AlertRecipient::label).collect();
        format!("{} {}", self.after.as_millis(), labels.join(" "))
    }

    /// Returns how long the alert has to be unowned for the step's next run, given the same for its last run.
    pub fn next_after(&self, last_run: Option<Duration>) -> Option<Duration> {
        match last_run {
            None => Some(self.after),
            Some(last_run) => Some(last_run.saturating_add(self.repeat?)),
        }
    }
}
