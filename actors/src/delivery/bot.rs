//! What all the chats of one bot share. Lanes get each in the order in which they ask.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};
use tokio::time::sleep;

use crate::model::pacing::{Rate, Window};
use crate::pipeline::Pipeline;

/// It bounds memory and connections when thousands of chats have a message at once.
const SENDS_IN_FLIGHT: usize = 128;

pub(super) struct Bot {
    /// A lane takes one before it claims, and keeps it until the platform has answered.
    pub slots: Semaphore,
    recent: Mutex<Window>,
}

impl Default for Bot {
    fn default() -> Self {
        Self { slots: Semaphore::new(SENDS_IN_FLIGHT), recent: Mutex::default() }
    }
}

impl Bot {
    /// Waits until one more send keeps to `rate`, and counts it.
    pub async fn take_turn(&self, rate: Option<Rate>, pipeline: &Pipeline) {
        let Some(rate) = rate else { return };
        let mut recent = self.recent.lock().await;
        loop {
            let now = pipeline.now();
            recent.forget_after(now);
            match recent.delay(rate, now) {
                Duration::ZERO => return recent.record(now, rate.period),
                delay => sleep(delay).await,
            }
        }
    }
}
