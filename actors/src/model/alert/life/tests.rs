use proptest::prelude::*;

use super::*;
use crate::model::alert::quiet_hours::QuietHours;
use crate::model::alert::{AlertPlan, AlertSource};

const MINUTE: Duration = Duration::from_secs(60);
const SEVERITIES: [&str; 3] = ["info", "warning", "critical"];

/// One alert and its clock. The timer runs exactly when the alert says that it is due.
struct World {
    alert: Alert,
    now: Timestamp,
    is_muted: bool,
    plan: AlertPlan,
}

fn plan() -> AlertPlan {
    let step = |number, minutes, repeat| PlannedStep {
        number,
        earlier_twins: 0,
        after: MINUTE * minutes,
        repeat,
        to: Vec::new(),
    };
    AlertPlan {
        steps: vec![step(1, 10, None), step(2, 30, Some(MINUTE * 60))],
        ack_timeout: Some(MINUTE * 240),
        expire_after: Some(MINUTE * 60 * 24 * 7),
        ..AlertPlan::default()
    }
}

fn event(plan: &AlertPlan, severity: &str, members: &[u8]) -> AlertEvent {
    AlertEvent {
        varying_labels: Default::default(),
        key: "k".into(),
        source: AlertSource::Sender,
        is_resolved: false,
        title: "DiskFull".into(),
        severity: severity.into(),
        labels: Default::default(),
        members: members.iter().map(u8::to_string).collect(),
        is_untrusted: false,
        plan: plan.clone(),
    }
}

impl World {
    /// The alert begins at 21:00.
    fn new(plan: AlertPlan, is_muted: bool) -> Self {
        let now = "2026-03-03T21:00Z".parse().unwrap();
        let identity = AlertIdentity {
            profile: Default::default(),
            route: "r".into(),
            key: "k".into(),
            source: AlertSource::Sender,
        };
        let circumstances = AlertCircumstances { now, zone: &TimeZone::UTC, is_muted };
        let (alert, _) = begin(AlertId(1), identity, &event(&plan, "warning", &[1]), &circumstances);
        Self { alert, now, is_muted, plan }
    }

    fn run(&mut self, rule: impl FnOnce(&mut Alert, &AlertCircumstances) -> Consequences) -> Consequences {
        rule(
            &mut self.alert,
            &AlertCircumstances { now: self.now, zone: &TimeZone::UTC, is_muted: self.is_muted },
        )
    }

    fn fire(&mut self, severity: &str, members: &[u8]) -> Option<HoldReason> {
        let event = event(&self.plan, severity, members);
        self.run(|alert, at| on_event(alert, &event, at)).hold
    }

    fn end(&mut self) -> Option<HoldReason> {
        let event = AlertEvent { is_resolved: true, ..event(&self.plan, "", &[]) };
        self.run(|alert, at| on_event(alert, &event, at)).hold
    }

    fn act(&mut self, action: AlertAction) {
        self.run(|alert, at| on_action(alert, &action, "dev1", at));
    }

    fn unmute(&mut self) {
        if std::mem::take(&mut self.is_muted) {
            on_unmute(&mut self.alert, self.now);
        }
    }

    /// Returns what was sent meanwhile, each with the minutes that had passed.
    fn wait(&mut self, minutes: u32) -> Vec<(u64, String)> {
        let began = self.now;
        let end = after(began, MINUTE * minutes);
        let mut sent = Vec::new();
        while let Some(due) = self.alert.due_at.filter(|due| *due <= end) {
            self.now = self.now.max(due);
            let Consequences { repost, pages, .. } = self.run(on_timer);
            assert!(self.alert.due_at.is_none_or(|next| next > self.now), "the timer would spin");
            if repost.is_some() || !pages.is_empty() {
                assert_eq!(self.alert.state, AlertState::Firing);
                assert!(!self.is_silenced(), "someone was woken during a mute or quiet hours");
            }
            let minute = duration_between(began, self.now).as_secs() / 60;
            sent.extend(repost.map(|reason| (minute, format!("{reason:?}"))));
            sent.extend(pages.iter().map(|step| (minute, format!("step {}", step.number))));
        }
        self.now = end;
        sent
    }

    fn is_silenced(&self) -> bool {
        self.is_muted || self.plan.quiet_hours.is_some_and(|hours| hours.contains(self.now, &TimeZone::UTC))
    }
}

#[track_caller]
fn assert_sent(sent: Vec<(u64, String)>, expected: &[(u64, &str)]) {
    assert_eq!(sent.iter().map(|(minute, what)| (*minute, what.as_str())).collect::<Vec<_>>(), expected);
}

#[test]
fn steps_run_from_the_start_whatever_repeats_come() {
    let mut world = World::new(plan(), false);
    assert_sent(world.wait(5), &[]);
    assert_eq!(world.fire("warning", &[1]), None);
    assert_sent(world.wait(100), &[(5, "step 1"), (25, "step 2"), (85, "step 2")]);
}

#[test]
fn an_ack_holds_repeats_until_it_lapses_with_a_reminder() {
    let mut world = World::new(plan(), false);
    world.act(AlertAction::Ack);
    assert_eq!(world.fire("info", &[]), Some(HoldReason::Owned));
    assert_sent(world.wait(255), &[(240, "AckLapsed"), (250, "step 1")]);
}

#[test]
fn a_new_member_or_a_higher_severity_takes_an_ack_back() {
    for (severity, members) in [("critical", &[1][..]), ("warning", &[1, 2])] {
        let mut world = World::new(plan(), false);
        world.act(AlertAction::Ack);
        assert_eq!(world.fire(severity, members), None);
        assert_eq!((world.alert.state, world.alert.details.by.clone()), (AlertState::Firing, None));
    }
}

#[test]
fn what_began_in_a_mute_is_posted_at_its_end_and_escalates_from_then() {
    let mut world = World::new(plan(), true);
    assert_sent(world.wait(120), &[]);
    world.unmute();
    assert_sent(world.wait(15), &[(0, "MuteEnded"), (10, "step 1")]);
}

#[test]
fn quiet_hours_stop_the_escalation_until_the_morning() {
    let mut world = World::new(AlertPlan { quiet_hours: QuietHours::parse("21:20-07:00"), ..plan() }, false);
    assert_sent(world.wait(610), &[(10, "step 1"), (600, "QuietHoursEnded"), (610, "step 1")]);
}

#[test]
fn an_alert_with_no_event_expires() {
    let mut world = World::new(plan(), false);
    world.wait(7 * 24 * 60 - 1);
    assert!(world.alert.is_open());
    world.wait(1);
    assert!(world.alert.details.has_expired && !world.alert.is_open());
}

#[derive(Clone, Debug)]
enum Happening {
    Fire(usize, Vec<u8>),
    End,
    Act(AlertAction),
    Mute,
    Unmute,
    Wait(u32),
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        8 => (0..3usize, prop::collection::vec(0..3u8, 0..3)).prop_map(|(at, members)| Happening::Fire(at, members)),
        1 => Just(Happening::End),
        4 => Just(Happening::Act(AlertAction::Ack)),
        4 => (1..300u32).prop_map(|minutes| Happening::Act(AlertAction::Snooze(MINUTE * minutes))),
        1 => Just(Happening::Act(AlertAction::Resolve { note: None })),
        3 => Just(Happening::Mute),
        4 => Just(Happening::Unmute),
        10 => (0..700u32).prop_map(Happening::Wait),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn nothing_that_fires_stays_unseen_and_nothing_resolved_comes_back(
        has_quiet_hours: bool,
        begins_muted: bool,
        happenings in prop::collection::vec(happening(), 0..40),
    ) {
        let quiet_hours = QuietHours::parse("22:00-07:00").filter(|_| has_quiet_hours);
        let mut world = World::new(AlertPlan { quiet_hours, ..plan() }, begins_muted);
        // People have seen the alert since it was last owned or silenced.
        let mut is_seen = !begins_muted;
        for happening in happenings {
            let before = world.alert.clone();
            match happening {
                Happening::Fire(severity, members) => {
                    let hold = world.fire(SEVERITIES[severity], &members);
                    let is_kept_back = world.alert.state.is_owned() || world.is_silenced();
                    prop_assert_eq!(hold.is_some(), before.is_open() && is_kept_back);
                    is_seen = hold.is_none();
                }
                Happening::End => drop(world.end()),
                Happening::Act(action) => {
                    world.act(action);
                    prop_assert_ne!(world.alert.state, AlertState::Firing);
                    is_seen = false;
                }
                Happening::Mute => {
                    world.is_muted = true;
                    is_seen = false;
                }
                Happening::Unmute => world.unmute(),
                Happening::Wait(minutes) => {
                    is_seen |= world.wait(minutes).iter().any(|(_, what)| !what.starts_with("step"));
                }
            }
            is_seen |= world.wait(0).iter().any(|(_, what)| !what.starts_with("step"));

            let alert = &world.alert;
            if !before.is_open() {
                prop_assert_eq!(format!("{alert:?}"), format!("{before:?}"));
            }
            prop_assert_eq!(alert.due_at.is_some(), alert.is_open());
            prop_assert_eq!(alert.owned_until.is_some_and(|until| until > world.now), alert.state.is_owned());
            prop_assert!(before.acked_at.is_none() || before.acked_at == alert.acked_at);
            if alert.state == AlertState::Firing && !world.is_silenced() {
                prop_assert!(is_seen);
                prop_assert!(next_escalation(alert).is_some_and(|at| at <= after(world.now, MINUTE * 60)));
            }
        }
    }
}
