//! The read port of the ledger.

use std::time::Duration;

use hermes_actors::model::event::{NewEvent, Stage, State, StepOutcome, Work};
use hermes_actors::model::names::EventId;
use hermes_actors::model::route::target::SendOptions;
use hermes_actors::model::session::{Applied, Change, Entry};
use hermes_actors::ports::Mute;

use super::fixture::*;
use super::{Database, contract};
use crate::reports::{EventCount, EventFilter, FeedWindow};

contract!(
    an_event_is_found_by_our_id_or_its_senders,
    a_new_event_is_listed_with_its_state_and_the_chat_that_will_get_it,
    a_search_takes_its_text_literally_and_in_any_case,
    a_search_reads_what_is_shown_with_its_words_in_any_order,
    a_search_goes_on_from_page_to_page,
    a_count_covers_every_page,
    a_timeline_is_whole_however_long,
    a_steps_outcome_does_not_depend_on_its_words,
    status_counts_what_waits_and_what_is_stuck,
    a_feed_goes_on_after_its_last_receipt,
    a_jobs_runs_are_listed_newest_first,
);

const TIME_LIMIT: Duration = Duration::from_secs(600);

fn an_event_is_found_by_our_id_or_its_senders(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let first = ledger.accept(&alert("main", "shared"));
    let second = ledger.accept(&event("other", "shared", alert("main", "text").work));
    let reports = database.ledger_reports();
    let found = |id: &str| reports.find(id).unwrap().iter().map(|it| it.id).collect::<Vec<_>>();
    assert_eq!(found("shared"), [first, second]);
    assert_eq!(found(&second.to_string()), [second]);
    assert_eq!(found("unknown"), []);
    assert_eq!(reports.last_of("alerts").unwrap().unwrap().target.as_deref(), Some("local:main"));
}

fn a_new_event_is_listed_with_its_state_and_the_chat_that_will_get_it(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    ledger.commit(|ledger| ledger.move_chat(&place("old").chat, "new"));
    let mute = Mute { profile: profile(), route: "muted".into(), until: at(60), events: 0, asked_in: None };
    ledger.commit(|ledger| ledger.mute(&mute));
    let cases = [
        ("direct", alert("main", "text").work, State::Sending, Some("local:main")),
        ("moved", alert("old", "text").work, State::Sending, Some("local:new")),
        ("agent", prompt("text", SendOptions::default()).work, State::Waiting, Some("local:main")),
        ("muted", alert("main", "text").work, State::Muted, None),
        ("ignored", Work::End(State::Ignored, "filtered".into()), State::Ignored, None),
    ];
    for (route, work, state, target) in cases {
        ledger.accept(&event(route, "1", work));
        let listed = database.ledger_reports().last_of(route).unwrap().unwrap();
        assert_eq!((listed.state, listed.target.as_deref()), (state, target), "{route}");
    }
}

fn a_search_takes_its_text_literally_and_in_any_case(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let percent = ledger.accept(&event("alerts", "1", alert("main", "Disk at 95% on db_1").work));
    let plain = ledger.accept(&event("alerts", "2", alert("ops", "Disk at 95 GB on dbx1").work));
    let found = |filter| -> Vec<EventId> {
        database.ledger_reports().search(&filter, TIME_LIMIT).unwrap().events.iter().map(|it| it.id).collect()
    };
    let with_text = |text: &str| EventFilter { text: Some(text.into()), ..EventFilter::default() };
    assert_eq!(found(with_text("DISK")), [plain, percent]);
    assert_eq!(found(with_text("95%")), [percent]);
    assert_eq!(found(with_text("db_1")), [percent]);
    assert_eq!(
        found(EventFilter {
            chat: Some("local:ops".into()),
            state: Some(State::Sending),
            ..with_text("disk")
        }),
        [plain]
    );
    assert_eq!(found(EventFilter { since: Some(at(1)), ..EventFilter::default() }), []);
}

fn a_search_reads_what_is_shown_with_its_words_in_any_order(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let payload =
        r#"{"where": "caf\u00e9", "url": "https:\/\/ci.example\/7", "path": "C:\\temp", "nul": "\u0000"}"#;
    ledger.accept(&NewEvent {
        payload: payload.into(),
        ..event("alerts", "1", alert("main", "Ошибка ΟΔΟΣ on disk").work)
    });
    let is_found = |text: &str| {
        let filter = EventFilter { text: Some(text.into()), ..EventFilter::default() };
        !database.ledger_reports().search(&filter, TIME_LIMIT).unwrap().events.is_empty()
    };
    for text in
        ["CAFÉ", "https://ci.example/7", r"c:\temp", "ошибка", "οδοσ", "disk café ошибка", r#""on disk""#]
    {
        assert!(is_found(text), "{text}");
    }
    for text in ["café tea", r#""disk on""#, "spans", r#""""""#] {
        assert!(!is_found(text), "{text}");
    }
}

fn a_count_covers_every_page(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let events: Vec<_> =
        (0..250).map(|n| alert("main", &format!("{} {n}", ["even", "odd"][n % 2]))).collect();
    ledger.commit(|ledger| events.iter().try_for_each(|event| ledger.accept(event).map(drop)));
    let reports = database.ledger_reports();
    for (text, events) in [(None, 250), (Some("odd".into()), 125)] {
        let mut filter = EventFilter { text, limit: Some(60), ..EventFilter::default() };
        assert_eq!(reports.count(&filter, TIME_LIMIT).unwrap(), EventCount { events, is_exact: true });
        let mut listed = 0;
        loop {
            let page = reports.search(&filter, TIME_LIMIT).unwrap();
            listed += page.events.len() as u64;
            filter.before = page.next;
            if page.next.is_none() {
                break;
            }
        }
        assert_eq!(listed, events);
    }
}

fn a_search_goes_on_from_page_to_page(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let events = ["1", "2", "3"].map(|text| ledger.accept(&alert("main", text)));
    let page = |before| {
        let filter = EventFilter { before, limit: Some(2), ..EventFilter::default() };
        let page = database.ledger_reports().search(&filter, TIME_LIMIT).unwrap();
        (page.events.iter().map(|it| it.id).collect::<Vec<_>>(), page.next)
    };
    assert_eq!(page(None), (vec![events[2], events[1]], Some(events[1])));
    assert_eq!(page(Some(events[1])), (vec![events[0]], None));
}

fn a_timeline_is_whole_however_long(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let event = ledger.accept(&alert("main", "one"));
    let details: Vec<_> = (0..2100).map(|number| number.to_string()).collect();
    ledger.commit(|ledger| details.iter().try_for_each(|detail| ledger.note(event, Stage::Attempt, detail)));
    let timeline = database.ledger_reports().timeline(event).unwrap();
    let attempts = timeline.into_iter().filter(|step| step.stage == Stage::Attempt.word());
    assert_eq!(attempts.map(|step| step.detail).collect::<Vec<_>>(), details);
}

fn a_steps_outcome_does_not_depend_on_its_words(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let event = ledger.accept(&alert("main", "one"));
    ledger.commit(|ledger| {
        ledger.note(event, Stage::Run, "failed: is how this model's name begins")?;
        ledger.note_failure(event, Stage::Mirror, "written on a full disk")?;
        ledger.enqueue_session_write(
            &Entry::for_everyone(place("main"), Change::Opened, start()),
            Some(event),
        )?;
        let write = ledger.pending_session_writes(&profile(), 1)?.remove(0);
        ledger.ack_session_write(write.id, Applied::NoSession)
    });
    let timeline = database.ledger_reports().timeline(event).unwrap();
    let outcomes: Vec<_> = timeline.iter().skip(2).map(|step| step.outcome).collect();
    assert_eq!(outcomes, [None, Some(StepOutcome::Failed), Some(StepOutcome::Skipped)]);
}

fn status_counts_what_waits_and_what_is_stuck(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    ledger.accept(&prompt("waiting", SendOptions::default()));
    let [_, stuck, behind] = ["dead", "stuck", "behind"].map(|text| ledger.accept(&alert("main", text)));
    for settlement in [dead(), retry(at(600))] {
        let claim = ledger.claim("main");
        ledger.settle(&claim, settlement);
    }

    let reports = database.ledger_reports();
    let backlog = reports.backlog(at(90)).unwrap();
    assert_eq!((backlog.runs, backlog.sends, backlog.oldest_age_seconds), (1, 2, 90.0));
    assert_eq!(reports.dead_letters().unwrap(), 1);
    let holders: Vec<_> =
        reports.open_by_holder().unwrap().into_iter().map(|(it, open)| (it.route, open)).collect();
    assert_eq!(holders, [("agent".into(), 1), ("alerts".into(), 2)]);
    let chats = reports.stuck_chats(&[profile()]).unwrap();
    assert!(
        matches!(&chats[..], [chat] if chat.event == stuck.to_string() && chat.waiting == 2 && chat.reason == "502")
    );
    let wait = reports.lane_wait(behind).unwrap().unwrap();
    assert_eq!((wait.behind, wait.failures), (Some(stuck), 0));
    assert_eq!(reports.lane_wait(stuck).unwrap().unwrap().next_attempt_at, Some(at(600)));
    assert!(reports.stuck_chats(&["other".parse().unwrap()]).unwrap().is_empty());
}

fn a_feed_goes_on_after_its_last_receipt(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    for (chat, text) in [("main", "1"), ("main", "2"), ("other", "x"), ("main", "3")] {
        ledger.accept(&alert(chat, text));
        ledger.deliver(chat);
    }
    let reports = database.ledger_reports();
    let latest = reports.feed(&place("main").chat, FeedWindow::LATEST, 2).unwrap();
    assert_eq!(latest.iter().map(|item| &item.text).collect::<Vec<_>>(), ["2", "3"]);
    assert_eq!(reports.feed(&place("main").chat, FeedWindow::FirstAfter(latest[0].id), 2).unwrap().len(), 1);
    assert_eq!(
        reports.feed(&place("main").chat, FeedWindow::LastBefore(latest[0].id), 2).unwrap()[0].text,
        "1"
    );
    assert_eq!(reports.local_chats(&profile(), 10).unwrap(), ["main", "other"]);
    assert_eq!(reports.last_receipt().unwrap(), latest[1].id);
}

fn a_jobs_runs_are_listed_newest_first(database: &dyn Database) {
    let mut ledger = TestLedger::open(database);
    let events = [("1", "a@b"), ("2", "other"), ("3", "a@b")].map(|(text, job)| {
        let event = ledger.accept(&alert("main", text));
        ledger.commit(|ledger| ledger.link_to_cron_job(event, job));
        event
    });
    assert_eq!(ledger.commit(|ledger| ledger.cron_job_of(events[0])).as_deref(), Some("a@b"));
    let runs = |job| database.ledger_reports().job_runs(&profile(), job, 10).unwrap();
    assert_eq!(runs(Some("a@b")).iter().map(|(run, _)| run.id).collect::<Vec<_>>(), [events[2], events[0]]);
    assert_eq!(runs(None).len(), 3);
}
