//! Stores a change of an alert with its timeline, and sees to its timer.

use crate::ledger::{Transaction, Wakeup};
use crate::model::alert::{Alert, AlertChange, AlertEntry};
use crate::model::message::place::Chat;
use crate::model::time::after;
use crate::ports::{AlertRoute, StoreResult};
use crate::runtime::SWEEP_INTERVAL;

pub(crate) fn save(ledger: &mut Transaction, alert: &mut Alert, entries: &[AlertEntry]) -> StoreResult<()> {
    let numbers = number_entries(alert, entries);
    ledger.save_alert(alert)?;
    save_entries_and_wake(ledger, alert, numbers, entries)
}

/// Like `save`, for a new alert, which the people in `chats` may then see.
pub(super) fn add(
    ledger: &mut Transaction,
    alert: &mut Alert,
    entries: &[AlertEntry],
    chats: &[Chat],
) -> StoreResult<()> {
    let numbers = number_entries(alert, entries);
    ledger.add_alert(alert, chats)?;
    save_entries_and_wake(ledger, alert, numbers, entries)
}

/// Repeats in a row share one entry, so that a noisy alert's timeline stays readable.
fn number_entries(alert: &mut Alert, entries: &[AlertEntry]) -> Vec<u64> {
    let mut numbers = Vec::new();
    for entry in entries {
        let details = &mut alert.details;
        let is_repeat = entry.change == AlertChange::Repeated;
        if !(is_repeat && details.timeline_ends_with_repeat) {
            details.timeline_length += 1;
        }
        details.timeline_ends_with_repeat = is_repeat;
        numbers.push(details.timeline_length);
    }
    numbers
}

fn save_entries_and_wake(
    ledger: &mut Transaction,
    alert: &Alert,
    numbers: Vec<u64>,
    entries: &[AlertEntry],
) -> StoreResult<()> {
    for (number, entry) in numbers.into_iter().zip(entries) {
        ledger.save_alert_entry(alert.id, number, entry)?;
    }
    // The sweep finds a later timer in good time.
    if alert.due_at.is_some_and(|due| due < after(ledger.now(), 2 * SWEEP_INTERVAL)) {
        let identity = &alert.identity;
        ledger.wake(Wakeup::Alerts(AlertRoute {
            profile: identity.profile.clone(),
            route: identity.route.clone(),
        }));
    }
    Ok(())
}
