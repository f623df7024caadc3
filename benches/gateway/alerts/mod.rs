//! Measures acks, `/alerts`, escalation and intake, on a ledger with many open alerts and very many resolved ones.

mod fill;

use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use self::fill::Ledger;
use crate::audit::drain;
use crate::gateway::Gateway;
use crate::home::Route;
use crate::sender::{Endpoint, Load, Sender};
use crate::sink::{ChatKind, PAGE_WORDS};
use crate::table::Figure::{Bytes, Time};
use crate::table::{percentile, print_head, print_row, with_commas};
use crate::{payload, scaled};

const OPEN: usize = 10_000;
const RESOLVED: usize = 1_000_000;
const COMMANDS_TIMED: usize = 200;
const PAGES_TIMED: usize = 40;
const LOAD_EVENTS: usize = 2000;
const SINGLE_EVENTS: usize = 300;
const LOAD_ROUNDS: usize = 7;

const GROUP: usize = 500;
/// The private chats of two people. Each page of the storm goes to the second.
const IDLE_PERSON: usize = 501;
const BUSY_PERSON: usize = 502;

const ALERTING: &str = "alerting";
const LARGE_ALERTING: &str = "large-alerting";
const STORM: &str = "storm";
const PAGES_IDLE: &str = "pages-idle";
const PAGES_BUSY: &str = "pages-busy";

const STEP_AFTER: Duration = Duration::from_secs(1);
/// This is longer than the benchmark takes, so the storm comes only when its alerts are made due.
const STORM_STEP_AFTER: Duration = Duration::from_secs(86_400);
const BETWEEN_PAGES: Duration = Duration::from_millis(25);
const TIME_TO_RESTART: Duration = Duration::from_secs(5);

pub async fn run() -> Result<()> {
    let mut gateway = Gateway::new().await?;
    configure(&mut gateway);
    let newest = fill(&mut gateway).await?;
    let ledger_bytes = Bytes(gateway.home.bytes("ledger.db"));
    let start = Time(gateway.start().await?);

    let title =
        format!("{} open and {} resolved alerts", with_commas(scaled(OPEN)), with_commas(scaled(RESOLVED)));
    print_head(&[&title, "p50", "p99", "Worst"]);
    print_times("`/ack`, from the message to its answer", &time_acks(&gateway, newest).await?);
    print_times("`/alerts` in a group", &time_lists(&gateway, GROUP, ChatKind::Group).await?);
    print_times("`/alerts` in private", &time_lists(&gateway, IDLE_PERSON, ChatKind::Private).await?);
    print_times("A page is late by", &time_pages(&gateway, PAGES_IDLE).await?);
    storm(&mut gateway).await?;
    compare_intake(&gateway).await?;
    println!("\nAfter the fill, `ledger.db` had {ledger_bytes}, and the gateway started in {start}.");
    gateway.finish().await
}

fn configure(gateway: &mut Gateway) {
    let home = &mut gateway.home;
    home.config["retention"] = json!({"max_ledger_mb": 1 << 20});
    home.config["people"] = json!({"idle": {"telegram": IDLE_PERSON}, "busy": {"telegram": BUSY_PERSON}});
    let step = |after: Duration, to: &str| json!([{"after": format!("{}s", after.as_secs()), "to": to}]);
    for (name, escalate) in [
        (ALERTING, Value::Null),
        (LARGE_ALERTING, Value::Null),
        (STORM, step(STORM_STEP_AFTER, "person:busy")),
        (PAGES_IDLE, step(STEP_AFTER, "person:idle")),
        (PAGES_BUSY, step(STEP_AFTER, "person:busy")),
    ] {
        let route = home.add_route(name, Route::Direct);
        route["escalate"] = escalate;
        // An alert has two labels, whatever the size of its event.
        let labels = if name == LARGE_ALERTING { "workflow_run.head_commit.author" } else { "workflow_run" };
        // Each event has a mark of its own, and so begins a new alert.
        route["alert"] = json!({
            "key": "{mark}", "title": "{workflow_run.name}", "severity": "critical", "labels": labels,
            "resolved_when": {"field": "workflow_run.conclusion", "equals": "success"},
        });
    }
}

/// Returns the number of the newest alert. Half of the open alerts are the storm's.
async fn fill(gateway: &mut Gateway) -> Result<usize> {
    gateway.start().await?;
    for route in [ALERTING, ALERTING, STORM] {
        fire(gateway, route).await?;
    }
    for (command, answer) in [("/ack al_1", "Acked"), ("/resolve al_1 restarted the runner", "Resolved")] {
        time_command(gateway, GROUP, ChatKind::Group, command, answer).await?;
    }
    gateway.stop().await?;
    let ledger = Ledger::of(gateway)?;
    ledger.copy_resolved(1, scaled(RESOLVED))?;
    ledger.copy_open(2, scaled(OPEN / 2))?;
    ledger.copy_open(3, scaled(OPEN / 2))?;
    ledger.newest_alert()
}

async fn fire(gateway: &Gateway, route: &str) -> Result<()> {
    let mut sender = Sender::connect(gateway.port).await?;
    sender.post(gateway, &Endpoint::small(route)?, GROUP).await?.arrival().await?;
    Ok(())
}

async fn time_command(
    gateway: &Gateway,
    chat: usize,
    kind: ChatKind,
    command: &str,
    answer: &str,
) -> Result<Duration> {
    let answer = answer.to_owned();
    let answered = gateway.sink.expect(move |message| message.contains(&answer));
    let began = Instant::now();
    gateway.sink.write(chat, kind, command);
    Ok(answered.await? - began)
}

/// Each ack is of an alert that has just been posted, so that it also has a message to edit.
async fn time_acks(gateway: &Gateway, newest: usize) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for id in (newest + 1..).take(scaled(COMMANDS_TIMED)) {
        fire(gateway, ALERTING).await?;
        times
            .push(time_command(gateway, GROUP, ChatKind::Group, &format!("/ack al_{id}"), "Acked by").await?);
    }
    Ok(times)
}

async fn time_lists(gateway: &Gateway, chat: usize, kind: ChatKind) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for _ in 0..scaled(COMMANDS_TIMED) {
        times.push(time_command(gateway, chat, kind, "/alerts", "Open alerts").await?);
    }
    Ok(times)
}

/// Returns how late each page arrives. The time is counted from the start of its event's request.
async fn time_pages(gateway: &Gateway, route: &str) -> Result<Vec<Duration>> {
    let endpoint = Endpoint::small(route)?;
    let time_one = async |position: usize| {
        sleep(BETWEEN_PAGES.mul_f64(position as f64)).await;
        let mut sender = Sender::connect(gateway.port).await?;
        let ticket = gateway.sink.audit.issue();
        let mark = ticket.mark;
        let paged = gateway.sink.expect(move |message| message.contains(PAGE_WORDS) && mark.is_in(message));
        sender.post_marked(&endpoint, GROUP, mark).await?;
        anyhow::Ok(paged.await?.saturating_duration_since(ticket.issued + STEP_AFTER))
    };
    try_join_all((0..scaled(PAGES_TIMED)).map(time_one)).await
}

/// Times other routes' pages that come due just after all of the storm's.
async fn storm(gateway: &mut Gateway) -> Result<()> {
    gateway.stop().await?;
    let due = Instant::now() + TIME_TO_RESTART;
    let steps = Ledger::of(gateway)?.make_due(STORM, STORM_STEP_AFTER, Timestamp::now() + TIME_TO_RESTART)?;
    let all_pages = gateway.sink.pages.get() + steps + 2 * scaled(PAGES_TIMED);
    gateway.start().await?;
    ensure!(Instant::now() < due - STEP_AFTER, "the gateway did not start in time for the storm");
    tokio::time::sleep_until((due - STEP_AFTER).into()).await;

    let gateway = &*gateway;
    let last_page = async {
        drain(|| all_pages.saturating_sub(gateway.sink.pages.get())).await?;
        Ok(due.elapsed())
    };
    let (to_idle, to_busy, last_page) =
        tokio::try_join!(time_pages(gateway, PAGES_IDLE), time_pages(gateway, PAGES_BUSY), last_page)?;
    print_times(&format!("The same, while another route has {} steps due", with_commas(steps)), &to_idle);
    print_times("The same, to the person whom those steps page", &to_busy);
    print_row("The last of all those pages", [String::new(), String::new(), Time(last_page).to_string()]);
    Ok(())
}

async fn compare_intake(gateway: &Gateway) -> Result<()> {
    print_head(&["CPU per event", "On a plain route", "If it begins a new alert", "Ratio"]);
    let small = [Endpoint::small(Route::Direct.name())?, Endpoint::small(ALERTING)?];
    let large = [Endpoint::large(Route::Direct)?, Endpoint::new(LARGE_ALERTING, payload::large())?];
    let saturating = |endpoint| Load::saturating(endpoint, scaled(LOAD_EVENTS));
    let one_at_a_time = |endpoint| Load::one_at_a_time(endpoint, scaled(SINGLE_EVENTS));
    for (name, endpoints) in [("A small event", &small), ("An event of 20 kB", &large)] {
        let routes = endpoints.each_ref().map(slice::from_ref);
        compare_cpu(gateway, &format!("{name}, at saturation"), routes.map(saturating)).await?;
        compare_cpu(gateway, &format!("{name}, one at a time"), routes.map(one_at_a_time)).await?;
    }
    Ok(())
}

/// The two loads take turns, so that a busy moment of the machine costs both alike.
async fn compare_cpu(gateway: &Gateway, name: &str, loads: [Load<'_>; 2]) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..LOAD_ROUNDS {
        for (load, times) in loads.iter().zip(&mut times) {
            times.push(load.run(gateway).await?.cpu_per_event);
        }
    }
    let [plain, alerting] = times.map(|times| Time(percentile(&times, 50)));
    print_row(name, [plain.to_string(), alerting.to_string(), alerting.ratio_to(plain)]);
    Ok(())
}

fn print_times(name: &str, times: &[Duration]) {
    print_row(name, [50, 99, 100].map(|percent| Time(percentile(times, percent))));
}
