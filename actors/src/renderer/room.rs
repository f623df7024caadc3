//! Bounds the memory of parsed payloads, which can take a hundred times their length.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::model::route::{Route, Wording};

/// A longer payload counts as this long, since the number of its values is limited too.
const LARGEST_BYTES: u32 = 1 << 20;
static PARSED_BYTES: Semaphore = Semaphore::const_new(2 * LARGEST_BYTES as usize);

pub(super) type Room = Option<SemaphorePermit<'static>>;

/// A route that renders without a pause needs none: the actors' thread has one such payload at a time.
pub(super) async fn room_for(route: &Route, bytes: usize) -> Room {
    let pauses = route.filter.may_be_slow()
        || matches!(route.wording, Wording::Jinja(_))
        || route.cron_job().is_some();
    if !pauses {
        return None;
    }
    PARSED_BYTES.acquire_many(u32::try_from(bytes).unwrap_or(u32::MAX).min(LARGEST_BYTES)).await.ok()
}
