//! What a change of the settings does to the alerts that are open.

use super::super::HOUR;
use super::super::bench::{Script, on_bench};
use super::alerting;

#[test]
fn an_open_alert_follows_its_route_as_it_is_now() {
    on_bench(
        alerting!("deliver: 'local:main', escalate: {after: 10m, to: 'oncall:primary'}"),
        async |bench| {
            bench.fire("DiskFull").await;
            bench.reload("primary", "renamed");
            bench.run_until(HOUR).await;
            assert_eq!(bench.headings("dev1"), ["10 🚨 Not acked for 10 min: DiskFull"]);
        },
    );
}

#[test]
fn the_steps_of_a_route_that_is_gone_do_not_repeat() {
    on_bench(
        alerting!("deliver: 'local:main', escalate: {after: 10m, repeat: 5m, to: 'person:dev2'}"),
        async |bench| {
            bench.fire("DiskFull").await;
            bench.reload(", r: {", ", renamed: {");
            bench.run_until(HOUR).await;
            assert_eq!(bench.headings("dev2"), ["10 🚨 Not acked for 10 min: DiskFull"]);
        },
    );
}

#[test]
fn a_silence_ends_once_its_route_expects_no_events() {
    on_bench(alerting!("deliver: 'local:main', expect_every: 1h"), async |bench| {
        bench.run_until(HOUR + 60).await;
        bench.reload(", expect_every: 1h", "");
        bench.run_until(3 * HOUR).await;
        assert_eq!(bench.say("main", "/alerts", None).await, "No alert is open in this chat.");
    });
}

#[test]
fn a_step_that_is_added_or_removed_neither_loses_nor_repeats_the_page_of_another() {
    let first = "{after: 10m, to: 'person:dev1'}, ";
    let with_another = format!("{{after: 5m, to: 'person:away'}}, {first}");
    for (edited, pages_to_away) in [("", 0), (&*with_another, 1)] {
        let script = alerting!(
            "deliver: 'local:main', escalate: [{after: 10m, to: 'person:dev1'}, {after: 30m, to: 'person:dev2'}]"
        );
        on_bench(script, async |bench| {
            bench.fire("DiskFull").await;
            bench.run_until(HOUR / 3).await;
            bench.reload(first, edited);
            bench.run_until(HOUR).await;
            assert_eq!(
                ["dev1", "dev2", "away"].map(|chat| bench.headings(chat).len()),
                [1, 1, pages_to_away]
            );
        });
    }
}
