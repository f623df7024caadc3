//! Taking events in: duplicates, limits, copies, groups and mutes.

use std::ops::Range;
use std::time::Duration;

use hermes_actors::model::event::group::Waits;
use hermes_actors::model::event::{NewEvent, State, Work};
use hermes_actors::ports::{Acceptance, LedgerStore, Mute, Next};

use super::fixture::*;
use super::{Database, contract};
use crate::storage::LedgerLimits;

contract!(
    a_committed_event_survives_a_restart_whole,
    a_rollback_leaves_nothing_and_uses_up_no_limit,
    a_delivery_id_is_taken_once_for_each_route,
    every_delivery_id_is_known_among_thousands_and_after_a_rollback_or_a_restart,
    a_dead_letter_starts_afresh_under_its_old_id,
    a_rate_limit_says_when_to_come_back,
    a_full_backlog_refuses_only_the_route_that_fills_it,
    a_target_gets_one_copy,
    a_group_is_released_once_and_in_order,
    a_mute_takes_waiting_and_new_events_but_not_one_in_flight,
);

fn a_committed_event_survives_a_restart_whole(database: &dyn Database) {
    let payload = serde_json::json!({"text": "naïve 磁盘 🔥 ' \\ ".repeat(1000)}).to_string();
    let event =
        TestLedger::open(database).accept(&NewEvent { payload: payload.clone(), ..alert("main", "one") });

    let stored = TestLedger::open(database).commit(|ledger| ledger.stored(event)).unwrap();
    assert_eq!(stored.payload, payload);
    assert_eq!(stored.state, State::Sending);
    assert_eq!(stored.last_message.unwrap().message.text, "one");
}

fn a_rollback_leaves_nothing_and_uses_up_no_limit(database: &dyn Database) {
    let mut ledger = TestLedger::with_limits(database, LedgerLimits { max_backlog: 1, ..LIMITS });
    let event = NewEvent { rate_limit: Some(1), ..alert("main", "one") };
    ledger.store.begin(start()).unwrap();
    ledger.store.accept(&event).unwrap();
    ledger.store.rollback();

    assert!(ledger.commit(|ledger| ledger.lanes()).is_empty());
    assert!(matches!(ledger.offer(&event), Acceptance::Accepted(_)));
}

fn a_delivery_id_is_taken_once_for_each_route(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let first = ledger.accept(&alert("main", "one"));
    for _ in 0..2 {
        assert!(matches!(ledger.offer(&alert("main", "one")), Acceptance::Duplicate));
    }
    assert_ne!(ledger.accept(&event("other", "one", alert("main", "one").work)), first);

    let timeline = database.ledger_reports().timeline(first).unwrap();
    let duplicates: Vec<_> = timeline.iter().filter(|step| step.stage == "duplicate").collect();
    assert!(matches!(duplicates[..], [step] if step.detail.contains("2 more times")), "{timeline:?}");
}

/// SQLite lists delivery ids 2,048 at a time. The rollback takes back the events that made a listing due.
fn every_delivery_id_is_known_among_thousands_and_after_a_rollback_or_a_restart(database: &dyn Database) {
    let numbered = |number: usize| alert("main", &format!("number {number}"));
    let accept_all = |ledger: &mut dyn LedgerStore, numbers: Range<usize>| {
        for number in numbers {
            assert!(matches!(ledger.accept(&numbered(number))?, Acceptance::Accepted(_)), "{number}");
        }
        Ok(())
    };
    let mut ledger = TestLedger::open(database);
    ledger.commit(|ledger| accept_all(ledger, 0..2040));
    ledger.store.begin(start()).unwrap();
    accept_all(&mut *ledger.store, 2040..2060).unwrap();
    ledger.store.rollback();
    ledger.commit(|ledger| accept_all(ledger, 2040..2100));

    let check = |mut ledger: TestLedger| {
        for number in [0, 1000, 2039, 2040, 2046, 2047, 2048, 2049, 2099] {
            assert!(matches!(ledger.offer(&numbered(number)), Acceptance::Duplicate), "{number}");
            let found = database.ledger_reports().find(&format!("number {number}")).unwrap();
            assert_eq!(found.len(), 1, "{number}");
        }
    };
    check(ledger);
    check(TestLedger::open(database));
}

fn a_dead_letter_starts_afresh_under_its_old_id(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let first = ledger.accept(&alert("main", "one"));
    let claim = ledger.claim("main");
    assert_eq!(ledger.settle(&claim, dead()), Some(State::Dead));

    let unparsed = event("alerts", "one", Work::End(State::Dead, "not JSON".into()));
    assert!(matches!(ledger.commit(|ledger| ledger.accept_unparsed(&unparsed)), Acceptance::Duplicate));
    assert_eq!(ledger.accept(&alert("main", "one")), first);
    assert_eq!(ledger.deliver("main").repeat, None);
}

fn a_rate_limit_says_when_to_come_back(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let limited = |text| NewEvent { rate_limit: Some(1), ..alert("main", text) };
    ledger.accept(&limited("one"));
    ledger.wait(20);
    let refusal = ledger.offer(&limited("two"));
    assert!(
        matches!(refusal, Acceptance::RateLimited { retry_after } if retry_after.as_secs() == 40),
        "{refusal:?}"
    );
    ledger.wait(40);
    ledger.accept(&limited("two"));
}

fn a_full_backlog_refuses_only_the_route_that_fills_it(database: &dyn Database) {
    let mut ledger = TestLedger::with_limits(database, LedgerLimits { max_backlog: 2, ..LIMITS });
    ledger.accept(&alert("down", "one"));
    ledger.accept(&alert("down", "two"));
    assert!(matches!(ledger.offer(&alert("down", "three")), Acceptance::BacklogFull));
    ledger.accept(&event("quiet", "one", alert("main", "one").work));

    ledger.deliver("main");
    assert!(!ledger.commit(|ledger| ledger.has_room_in_backlog()));
    ledger.deliver("down");
    ledger.accept(&alert("down", "three"));
}

fn a_target_gets_one_copy(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let original = ledger.accept(&alert("main", "one"));
    let work = alert("second", "one").work;
    let copy = ledger.commit(|ledger| ledger.copy(original, "local:second", &work)).unwrap().event;
    assert!(ledger.commit(|ledger| ledger.copy(original, "local:second", &work)).is_none());

    let stored = ledger.commit(|ledger| ledger.stored(copy)).unwrap();
    assert_eq!(stored.copy_for.as_deref(), Some("local:second"));
    assert_eq!(stored.payload, alert("main", "one").payload);
    assert_eq!(ledger.commit(|ledger| ledger.served_targets(original)), ["local:second"]);
    assert_eq!(ledger.deliver("second").event, copy);
}

fn a_group_is_released_once_and_in_order(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let waits = Waits { window: Duration::from_secs(30), longest: Duration::from_secs(300) };
    let joining = |text| {
        let then = Box::new(alert("main", text).work.into());
        event("alerts", text, Work::Join { key: "key".into(), waits, then })
    };
    let first = ledger.accept(&joining("one"));
    ledger.wait(10);
    let second = ledger.accept(&joining("two"));
    assert_eq!(ledger.commit(|ledger| ledger.next_group_due()), Some(at(40)));
    assert!(ledger.commit(|ledger| ledger.take_due_group()).is_empty());

    ledger.wait(30);
    let members = ledger.commit(|ledger| ledger.take_due_group());
    assert_eq!(members.iter().map(|(event, _)| *event).collect::<Vec<_>>(), [first, second]);
    let (ticket, _) = ledger.commit(|ledger| ledger.advance(second, &members[1].1.own));
    assert!(matches!(ticket.next, Next::Send(_)));
    assert_eq!(ledger.commit(|ledger| ledger.next_group_due()), None);
}

fn a_mute_takes_waiting_and_new_events_but_not_one_in_flight(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let in_flight = ledger.accept(&alert("main", "in flight"));
    let waiting = ledger.accept(&alert("main", "waiting"));
    ledger.claim("main");
    let mute = Mute {
        profile: profile(),
        route: "alerts".into(),
        until: at(60),
        events: 0,
        asked_in: Some(place("ops")),
    };
    assert_eq!(ledger.commit(|ledger| ledger.mute(&mute)).events, 1);
    let later = ledger.accept(&alert("main", "later"));
    assert_eq!(
        [in_flight, waiting, later].map(|event| ledger.state(event).unwrap()),
        [State::Sending, State::Muted, State::Muted]
    );

    assert!(ledger.commit(|ledger| ledger.unmute("alerts", at(59))).is_none());
    let ended = ledger.commit(|ledger| ledger.unmute("alerts", at(60))).unwrap();
    assert_eq!(ended.events, 2);
    assert_eq!(ended.asked_in, Some(place("ops")));
    assert!(ledger.commit(|ledger| ledger.mutes()).is_empty());
}
