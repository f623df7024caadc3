//! Reads a body within its route's size, the time limit, and the memory that all requests share.

use std::time::Duration;

use actix_web::web::Payload;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::config::routes::MAX_BODY_BYTES;

/// A usual event needs no share of the budget, so large and stalled bodies cannot keep it waiting.
const FREE_BYTES: usize = 48 << 10;
/// The server buffers up to about 400 kB for each body that waits for its share.
const MAX_WAITING: usize = 256;

pub(super) struct BodyReader {
    time_limit: Duration,
    budget: Semaphore,
    line: Semaphore,
}

pub(super) struct Body<'r> {
    pub bytes: Vec<u8>,
    /// Keep it until the bytes are stored or dropped.
    pub share: Option<SemaphorePermit<'r>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unread {
    TooLarge,
    TooSlow,
    CutOff,
    /// Other bodies use up the memory, and this one cannot wait any longer.
    NoRoom,
}

impl BodyReader {
    pub fn new(time_limit: Duration) -> Self {
        Self { time_limit, budget: Semaphore::new(MAX_BODY_BYTES), line: Semaphore::new(MAX_WAITING) }
    }

    pub async fn read(
        &self,
        payload: &mut Payload,
        declared: Option<usize>,
        limit: usize,
    ) -> Result<Body<'_>, Unread> {
        let (mut body, mut if_late) = (Body { bytes: Vec::new(), share: None }, Unread::TooSlow);
        let read = async {
            while let Some(chunk) = payload.next().await {
                let chunk = chunk.map_err(|_| Unread::CutOff)?;
                let length = body.bytes.len() + chunk.len();
                if length > limit {
                    return Err(Unread::TooLarge);
                }
                if length > FREE_BYTES && body.share.is_none() {
                    // All at once, or half-read bodies could wait for each other for ever.
                    let whole = u32::try_from(declared.unwrap_or(limit)).map_err(|_| Unread::TooLarge)?;
                    let _in_line = self.line.try_acquire().map_err(|_| Unread::NoRoom)?;
                    if_late = Unread::NoRoom;
                    body.share = self.budget.acquire_many(whole).await.ok();
                    if_late = Unread::TooSlow;
                }
                if body.bytes.is_empty() {
                    body.bytes.reserve_exact(declared.unwrap_or(0).min(FREE_BYTES));
                }
                body.bytes.extend_from_slice(&chunk);
            }
            Ok(())
        };
        let outcome = timeout(self.time_limit, read).await;
        outcome.unwrap_or(Err(if_late)).map(|()| body)
    }
}
