//! Alerts, their timelines and their posts.

use hermes_actors::model::alert::life::{self, AlertAction, AlertCircumstances};
use hermes_actors::model::alert::{
    Alert, AlertChange, AlertEntry, AlertEvent, AlertIdentity, AlertPlan, AlertSource, AlertState, AlertTag,
};
use hermes_actors::model::event::{Class, State};
use hermes_actors::model::route::target::SendOptions;
use hermes_actors::ports::{AlertScope, MessageReach};
use jiff::tz::TimeZone;

use super::fixture::{LIMITS, TestLedger, alert, at, event, place, profile, receipt, send};
use super::{Database, contract};
use crate::storage::LedgerLimits;

contract!(
    an_alert_is_found_by_its_identity_its_chat_and_its_timer,
    a_long_timeline_loses_only_its_middle,
    a_page_waits_until_it_is_claimed_and_is_then_a_post,
    resolved_alerts_are_kept_400_days_and_no_id_is_given_twice,
    the_size_cap_takes_only_alerts_that_are_very_many,
);

const DAY: u64 = 86_400;

pub fn identity(route: &str, key: &str) -> AlertIdentity {
    AlertIdentity { profile: profile(), route: route.into(), key: key.into(), source: AlertSource::Sender }
}

impl TestLedger {
    /// The alert is in the chat `main`, and expires in a day.
    pub fn fire(&mut self, route: &str, key: &str) -> Alert {
        let event = AlertEvent {
            varying_labels: Default::default(),
            key: key.into(),
            source: AlertSource::Sender,
            is_resolved: false,
            title: key.into(),
            severity: "critical".into(),
            labels: [("team".into(), "d\0b".into())].into(),
            members: Default::default(),
            is_untrusted: false,
            plan: AlertPlan {
                expire_after: Some(std::time::Duration::from_secs(DAY)),
                ..AlertPlan::default()
            },
        };
        let circumstances = AlertCircumstances { now: self.now, zone: &TimeZone::UTC, is_muted: false };
        self.commit(|ledger| {
            let (alert, _) =
                life::begin(ledger.next_alert_id()?, identity(route, key), &event, &circumstances);
            ledger.add_alert(&alert, &[place("main").chat, place("main").chat])?;
            Ok(alert)
        })
    }

    pub fn act(&mut self, alert: &mut Alert, action: AlertAction) {
        let circumstances = AlertCircumstances { now: self.now, zone: &TimeZone::UTC, is_muted: false };
        life::on_action(alert, &action, "dev1", &circumstances);
        self.commit(|ledger| ledger.save_alert(alert));
    }
}

fn an_alert_is_found_by_its_identity_its_chat_and_its_timer(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let mut first = ledger.fire("a", "disk");
    ledger.act(&mut first, AlertAction::Resolve { note: None });
    ledger.wait(10);
    let second = ledger.fire("a", "disk");
    let mut other = ledger.fire("b", "disk");
    ledger.act(&mut other, AlertAction::Ack);

    ledger.commit(|ledger| {
        let latest = ledger.latest_alert(&identity("a", "disk"))?.unwrap();
        assert_eq!(format!("{latest:?}"), format!("{second:?}"));
        assert!(
            ledger
                .latest_alert(&AlertIdentity { source: AlertSource::Test, ..identity("a", "disk") })?
                .is_none()
        );
        assert_eq!(ledger.count_alerts_since(&identity("a", "disk"), at(0))?, 2);
        assert_eq!(ledger.count_alerts_since(&identity("a", "disk"), at(1))?, 1);

        for scope in [AlertScope::Chat(place("main").chat), AlertScope::Profile(profile())] {
            for (state, alert) in
                [(AlertState::Resolved, &first), (AlertState::Firing, &second), (AlertState::Acked, &other)]
            {
                assert_eq!(ledger.count_alerts(&scope, state)?, 1);
                assert_eq!(ledger.list_alerts(&scope, state, 5)?[0].id, alert.id);
            }
        }
        assert!(!ledger.is_alert_in_chat(second.id, &place("moved").chat)?);
        ledger.move_chat(&place("main").chat, "moved")?;
        assert!(ledger.is_alert_in_chat(second.id, &place("moved").chat)?);
        assert_eq!(ledger.firing_alerts(&profile(), None)?, [second.id]);
        assert_eq!(ledger.firing_alerts(&profile(), Some("b"))?, []);

        let routes = ledger.routes_with_timers()?;
        assert!(routes.iter().map(|it| &it.route).eq(["a", "b"]));
        assert_eq!(ledger.next_timers(&routes[0], 5)?, [(second.id, at(10 + DAY))]);
        ledger.close_unreadable_alert(second.id)?;
        assert_eq!(ledger.next_timers(&routes[0], 5)?, []);
        Ok(())
    });
}

fn a_long_timeline_loses_only_its_middle(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let alert = ledger.fire("a", "disk").id;
    let timeline = ledger.commit(|ledger| {
        for number in (1..=600).chain([600]) {
            let entry = AlertEntry {
                at: at(number),
                change: AlertChange::Paged,
                by: None,
                detail: String::new(),
                event: None,
            };
            ledger.save_alert_entry(alert, number, &entry)?;
        }
        ledger.alert_timeline(alert)
    });
    assert!(timeline.iter().map(|entry| entry.at).eq((1..=100).chain(201..=600).map(at)));
}

fn a_page_waits_until_it_is_claimed_and_is_then_a_post(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let alert = ledger.fire("a", "disk").id;
    let tag = AlertTag { ids: vec![alert], ..AlertTag::default() };
    let options = SendOptions { alert: Some(tag), is_urgent: true, ..SendOptions::default() };
    let [sent, waiting] = ["sent", "waiting"]
        .map(|id| ledger.accept(&event("a", id, send("main", Class::Page, id, options.clone()))));
    let claim = ledger.claim("main");
    assert_eq!(claim.event, sent);
    let chat = place("main").chat;
    ledger.commit(|ledger| {
        assert_eq!(ledger.waiting_pages(alert)?, [(waiting, chat.clone())]);
        ledger.withdraw_page(waiting, "acked")?;
        let receipt = hermes_actors::ports::Receipt { under: Some("root".into()), ..receipt(&claim) };
        ledger.add_alert_post(alert, &claim, &receipt, true)?;
        assert_eq!(ledger.alert_posts(alert)?[0].message_id, "sent");
        assert_eq!(ledger.alert_post_document(alert, &chat, "sent")?.unwrap().text(), "sent");
        assert_eq!(ledger.alerts_in_message(&chat, "sent", MessageReach::Itself)?, [alert]);
        assert_eq!(ledger.alerts_in_message(&chat, "root", MessageReach::Itself)?, []);
        assert_eq!(ledger.alerts_in_message(&chat, "root", MessageReach::Thread)?, [alert]);
        assert_eq!(ledger.alerts_in_message(&place("other").chat, "sent", MessageReach::Thread)?, []);
        Ok(())
    });
    assert_eq!(ledger.state(waiting), Some(State::Muted));
}

fn resolved_alerts_are_kept_400_days_and_no_id_is_given_twice(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let mut alerts = ["old", "open", "newest"].map(|key| ledger.fire("a", key));
    ledger.act(&mut alerts[0], AlertAction::Resolve { note: None });
    ledger.act(&mut alerts[2], AlertAction::Resolve { note: None });
    for (days, expected) in [(399, [true, true, true]), (2, [false, true, true])] {
        ledger.wait(days * DAY);
        ledger.commit(|ledger| ledger.prune());
        assert_eq!(
            alerts.each_ref().map(|it| ledger.commit(|ledger| ledger.alert(it.id)).is_some()),
            expected
        );
    }
}

fn the_size_cap_takes_only_alerts_that_are_very_many(database: &dyn Database) {
    let mut ledger = TestLedger::with_limits(database, LedgerLimits { max_bytes: 30 * 4096, ..LIMITS });
    let mut backlog = alert("down", "large");
    backlog.payload =
        format!("\"{}\"", (0..40_000).map(|_| hermes_actors::model::random::fresh_id()).collect::<String>());
    ledger.accept(&backlog);
    for (added, left) in [(25, 25), (20, 25)] {
        for _ in 0..added {
            ledger.wait(1);
            let mut alert = ledger.fire("a", "disk");
            ledger.act(&mut alert, AlertAction::Resolve { note: None });
        }
        while ledger.commit(|ledger| ledger.prune()) {}
        let scope = AlertScope::Profile(profile());
        assert_eq!(ledger.commit(|ledger| ledger.count_alerts(&scope, AlertState::Resolved)), left);
    }
}
