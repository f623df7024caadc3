//! Measures what a route with a steady stream of events costs the others, with which it shares the ledger's commits.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::gateway::Gateway;
use crate::home::Route;
use crate::scaled;
use crate::sender::{Endpoint, FIRST_CHAT, Load, Sender, USUAL_CHATS};
use crate::table::Figure::{Count, Time};
use crate::table::{Column, percentile, print_columns};

const BUSY_ROUTE: &str = "busy";
const BUSY_SENDERS: usize = 32;
/// Each sender pauses for up to this long after an event, so that the events do not come in waves.
const LONGEST_PAUSE: Duration = Duration::from_millis(40);
const BACKLOG: usize = 1000;
const SINGLE_EVENTS: usize = 200;

pub async fn run() -> Result<()> {
    let columns = [measure(0).await?, measure(BUSY_SENDERS).await?];
    print_columns(&["", "Alone", "Beside a busy route"], &columns);
    Ok(())
}

async fn measure(senders: usize) -> Result<Column> {
    let mut gateway = Gateway::new().await?;
    gateway.home.add_route(BUSY_ROUTE, Route::Queued);
    gateway.start().await?;
    let is_done = Cell::new(false);
    let began = Instant::now();
    let streams =
        (0..senders).map(|sender| post_until(&gateway, FIRST_CHAT + USUAL_CHATS + sender, &is_done));
    let of_other_route = async {
        let column = measure_other_route(&gateway).await;
        is_done.set(true);
        column
    };
    let (posted, mut column) = tokio::try_join!(try_join_all(streams), of_other_route)?;
    let rate = posted.iter().sum::<usize>() as f64 / began.elapsed().as_secs_f64();
    column.push(("The busy route's events a second", Count(rate)));
    gateway.finish().await?;
    Ok(column)
}

/// Returns how many events it has posted.
async fn post_until(gateway: &Gateway, chat: usize, is_done: &Cell<bool>) -> Result<usize> {
    let endpoint = Endpoint::small(BUSY_ROUTE)?;
    let mut sender = Sender::connect(gateway.port).await?;
    let mut posted = 0;
    while !is_done.get() {
        sender.post(gateway, &endpoint, chat).await?;
        posted += 1;
        sleep(LONGEST_PAUSE.mul_f64(fastrand::f64())).await;
    }
    Ok(posted)
}

async fn measure_other_route(gateway: &Gateway) -> Result<Column> {
    let endpoints = [Endpoint::small(Route::Queued.name())?];
    let single = Load::one_at_a_time(&endpoints, scaled(SINGLE_EVENTS)).run(gateway).await?;

    // The chat takes one message for each commit, so a burst leaves nearly all of its events as a backlog.
    let events = scaled(BACKLOG);
    let burst = Load {
        chats: FIRST_CHAT..FIRST_CHAT + 1,
        awaits_arrival: false,
        ..Load::saturating(&endpoints, events)
    };
    let began = Instant::now();
    burst.run(gateway).await?;
    let last = Sender::connect(gateway.port).await?.post(gateway, &endpoints[0], FIRST_CHAT).await?;
    last.arrival().await?;
    Ok(vec![
        ("Accept to send, one event at a time, p50", Time(percentile(&single.to_arrival, 50))),
        ("Messages a second from one chat's backlog", Count(events as f64 / began.elapsed().as_secs_f64())),
    ])
}
