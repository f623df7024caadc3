//! Follows each event and question, by a mark in its text, from the sender to the sink.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

/// Longer than the gateway's longest wait between retries.
pub const PATIENCE: Duration = Duration::from_secs(90);
const PREFIX: &str = "mark-";
/// In the line above a message that the gateway repeats after an unconfirmed send.
const REPEAT_WARNING: &str = "may be a duplicate";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark(usize);

impl Mark {
    /// For a request that must not be delivered.
    pub const UNWANTED: Self = Self(usize::MAX);

    pub fn text(self) -> String {
        format!("{PREFIX}{}", self.0)
    }

    pub fn last_in(text: &str) -> Option<Self> {
        Self::opening(text.rsplit_once(PREFIX)?.1)
    }

    fn opening(text: &str) -> Option<Self> {
        text.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok().map(Self)
    }
}

#[derive(Default)]
pub struct Audit {
    pub expected: Cell<usize>,
    pub warned_repeats: Cell<usize>,
    /// Repeats with no warning, and what should never have been sent.
    strays: Cell<usize>,
    on_the_way: RefCell<HashMap<Mark, oneshot::Sender<Instant>>>,
}

pub struct Ticket {
    pub mark: Mark,
    pub issued: Instant,
    arrived: oneshot::Receiver<Instant>,
}

impl Ticket {
    /// The time from its issue until the sink had it.
    pub async fn arrival(self) -> Result<Duration> {
        let arrived = timeout(PATIENCE, self.arrived).await;
        Ok(arrived.with_context(|| format!("{} did not arrive", self.mark.text()))?? - self.issued)
    }
}

impl Audit {
    pub fn issue(&self) -> Ticket {
        let (mark, (tell, arrived)) = (Mark(self.expected.get()), oneshot::channel());
        self.expected.update(|count| count + 1);
        self.on_the_way.borrow_mut().insert(mark, tell);
        Ticket { mark, issued: Instant::now(), arrived }
    }

    /// A digest holds several marks.
    pub fn record(&self, message: &str) {
        for mark in message.split(PREFIX).skip(1).filter_map(Mark::opening) {
            let is_known = mark.0 < self.expected.get();
            match self.on_the_way.borrow_mut().remove(&mark) {
                Some(tell) => drop(tell.send(Instant::now())),
                None if is_known && message.contains(REPEAT_WARNING) => {
                    self.warned_repeats.update(|count| count + 1)
                }
                None => self.strays.update(|count| count + 1),
            }
        }
    }

    pub fn missing(&self) -> usize {
        self.on_the_way.borrow().len()
    }

    /// Waits until everything has arrived, and fails unless each did so once.
    pub async fn verify(&self) -> Result<()> {
        drain(|| self.missing()).await?;
        let strays = self.strays.get();
        ensure!(strays == 0, "{strays} messages were unwanted, or repeated with no warning");
        Ok(())
    }
}

/// Waits for as long as the count keeps falling.
pub async fn drain(missing: impl Fn() -> usize) -> Result<()> {
    let (mut fewest, mut since) = (usize::MAX, Instant::now());
    while let count @ 1.. = missing() {
        if count < fewest {
            (fewest, since) = (count, Instant::now());
        }
        ensure!(since.elapsed() < PATIENCE, "{count} accepted events did not arrive");
        sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}
