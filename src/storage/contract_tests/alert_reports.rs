//! The read port for alerts.

use hermes_actors::model::alert::{Alert, AlertDetails, AlertId, AlertIdentity, AlertSource, AlertState};
use jiff::tz::{TimeZone, offset};

use super::fixture::*;
use super::{Database, contract};
use crate::reports::{AlertFilter, AlertGrouping, AlertTotals, TimeTaken};

contract!(
    alerts_of_every_state_and_profile_are_paged_as_one_list,
    a_report_leaves_out_tests_and_does_not_time_expired_alerts,
);

fn firing(id: i64, title: &str, began: u64) -> Alert {
    Alert {
        id: AlertId(id),
        identity: AlertIdentity {
            profile: profile(),
            route: "r".into(),
            key: id.to_string(),
            source: AlertSource::Sender,
        },
        state: AlertState::Firing,
        title: title.into(),
        severity: String::new(),
        started_at: at(began),
        acked_at: None,
        resolved_at: None,
        last_event_at: at(began),
        unowned_since: at(began),
        owned_until: None,
        due_at: None,
        details: AlertDetails::default(),
    }
}

fn resolved(alert: Alert, when: u64) -> Alert {
    Alert { state: AlertState::Resolved, resolved_at: Some(at(when)), ..alert }
}

fn save(database: &dyn Database, alerts: &[Alert]) {
    TestLedger::open(database).commit(|ledger| alerts.iter().try_for_each(|alert| ledger.save_alert(alert)));
}

fn alerts_of_every_state_and_profile_are_paged_as_one_list(database: &dyn Database) {
    // Four alerts begin at each moment, so pages end among alerts of the same start.
    let make = |id: i64| {
        let mut alert = firing(id, "title", id.unsigned_abs() / 4);
        alert.identity.profile = if id % 2 == 0 { profile() } else { "work".parse().unwrap() };
        alert.identity.route = if id % 5 == 0 { "fifth" } else { "r" }.into();
        if id % 3 == 0 { resolved(alert, 100) } else { alert }
    };
    save(database, &(1..=30).map(make).collect::<Vec<_>>());
    let reports = database.ledger_reports();
    let check = |filter: AlertFilter, is_wanted: fn(&i64) -> bool| {
        for limit in [1, 3, 30] {
            let mut page = reports.alerts(&filter, None, limit).unwrap();
            let mut ids = Vec::new();
            while page.next.is_some() {
                assert_eq!(page.alerts.len(), limit);
                ids.extend(page.alerts.iter().map(|alert| alert.id.0));
                page = reports.alerts(&filter, page.next, limit).unwrap();
            }
            assert!(!page.alerts.is_empty());
            ids.extend(page.alerts.iter().map(|alert| alert.id.0));
            assert_eq!(ids, (1..=30).rev().filter(is_wanted).collect::<Vec<_>>());
        }
    };
    check(AlertFilter::ALL, |_| true);
    check(AlertFilter { states: AlertState::OPEN, ..AlertFilter::ALL }, |id| id % 3 != 0);
    check(AlertFilter { profile: Some(profile()), ..AlertFilter::ALL }, |id| id % 2 == 0);
    check(AlertFilter { route: Some("fifth".into()), ..AlertFilter::ALL }, |id| id % 5 == 0);
    check(AlertFilter { since: Some(at(2)), until: Some(at(4)), ..AlertFilter::ALL }, |id| {
        (8..16).contains(id)
    });
}

fn a_report_leaves_out_tests_and_does_not_time_expired_alerts(database: &dyn Database) {
    let mut test = firing(5, "Test", 0);
    test.identity.source = AlertSource::Test;
    let mut expired = resolved(firing(4, "Noisy", 0), 600_000);
    expired.details.has_expired = true;
    let acked = Alert { acked_at: Some(at(30)), ..resolved(firing(1, "Noisy", 0), 100) };
    save(database, &[acked, resolved(firing(2, "Noisy", 0), 300), firing(3, "Calm", 7200), expired, test]);

    let reports = database.ledger_reports();
    let totals =
        |by| AlertTotals::of(Some(&*reports), &AlertFilter::ALL, by, &TimeZone::fixed(offset(-1))).unwrap();
    let counts =
        |by| totals(by).groups.into_iter().map(|it| (it.name, it.figures.alerts)).collect::<Vec<_>>();
    assert_eq!(counts(AlertGrouping::Title), [("Noisy".into(), 3), ("Calm".into(), 1)]);
    assert_eq!(counts(AlertGrouping::Day), [("2026-03-01".into(), 3), ("2026-03-02".into(), 1)]);
    let total = totals(AlertGrouping::Route).total;
    assert_eq!([total.alerts, total.open, total.acked, total.resolved, total.expired], [4, 1, 1, 2, 1]);
    assert_eq!(total.time_to_ack, Some(TimeTaken { median_seconds: 30, longest_seconds: 30 }));
    assert_eq!(total.time_to_resolve, Some(TimeTaken { median_seconds: 200, longest_seconds: 300 }));
    assert_eq!(reports.open_alerts().unwrap()[0], (AlertState::Firing, 1));
}
