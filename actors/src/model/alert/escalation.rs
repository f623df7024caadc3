//! A route's `escalate`: who is paged, and when, while nobody has an alert.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{AlertRecipient, is_default};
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
    /// How many earlier steps of the route have the same `after` and `to`, and so differ only in `when` or `repeat`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier_twins: usize,
    pub after: Duration,
    pub repeat: Option<Duration>,
    pub to: Vec<AlertRecipient>,
}

impl EscalationStep {
    pub(crate) fn is_twin_of(&self, other: &Self) -> bool {
        self.after == other.after
            && self.to.iter().map(Destination::label).eq(other.to.iter().map(Destination::label))
    }
}

impl PlannedStep {
    /// Tells the step from others by its time and its recipients, since an edit of `escalate` may change its position.
    /// Only twins still go by their order, so removing one of them may run the other again.
    pub(super) fn key(&self) -> String {
        let labels: Vec<_> = self.to.iter().map(AlertRecipient::label).collect();
        format!("{} {} {}", self.after.as_millis(), self.earlier_twins, labels.join(" "))
    }

    /// Returns how long the alert has to be unowned for the step's next run, given the same for its last run.
    pub fn next_after(&self, last_run: Option<Duration>) -> Option<Duration> {
        match last_run {
            None => Some(self.after),
            Some(last_run) => Some(last_run.saturating_add(self.repeat?)),
        }
    }
}
