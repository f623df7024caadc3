//! Bounds the memory of parsed payloads, which can take a hundred times their length.

use std::sync::LazyLock;

use crate::model::route::Route;
use crate::model::route::filter::Filter;
use crate::runtime::{FairLimits, FairPermit, FairSemaphore};

/// A longer payload counts as this long, since the number of its values is limited too.
const LARGEST_BYTES: usize = 1 << 20;

/// The routes share this budget.
static PARSED_BYTES: LazyLock<FairSemaphore<String>> =
    LazyLock::new(|| FairSemaphore::new(FairLimits::with_reserve(3 * LARGEST_BYTES)));

pub(super) type ParseBudget = Option<FairPermit<String>>;

/// A route that renders without awaiting anything needs no budget, since the actors' thread then holds only one
/// such payload at a time.
pub(super) fn needs_parse_budget(route: &Route) -> bool {
    let mut filters = route.routing_filters().chain([&route.filter]);
    filters.any(Filter::may_be_slow) || route.is_jinja() || route.cron_job().is_some()
}

pub(super) async fn reserve_parse_budget(route: &Route, bytes: usize) -> ParseBudget {
    if !needs_parse_budget(route) {
        return None;
    }
    PARSED_BYTES.acquire(&route.name, bytes.min(LARGEST_BYTES)).await
}
