//! A route with alerts parses only the fields that it names, and misses none of them.

use std::collections::HashMap;

use hermes_actors::model::event::request::Headers;
use hermes_actors::model::route::filter::Subject;
use hermes_actors::model::secret::Scrubber;
use serde_json::{Value, json};

use super::super::HOUR;
use super::super::bench::{Script, on_bench};
use super::alerting;

fn script() -> Script {
    alerting!(
        "deliver: [{when: {field: 'checks.*.team', equals: db}, to: 'local:{room}'}, {to: 'local:main'}], \
         escalate: {after: 10m, to: 'local:{pager}', when: {field: payload.tier, equals: 1}}, \
         quiet_hours: {between: '12:00-13:00', when: {field: can_wait, equals: true}}"
    )
}

fn payload() -> Value {
    json!({
        "name": "DiskFull", "status": "firing", "severity": "warning", "labels": {"env": "prod"},
        "hosts": [{"id": 1, "labels": {"severity": "page"}}, {"id": 2, "status": "resolved"}],
        "checks": [{"team": "web"}, {"team": "db"}], "room": "dbas", "pager": "dba-pager", "tier": 1,
        "can_wait": true, "unread": {"by": "anyone"},
    })
}

#[test]
fn the_fields_that_are_read_give_the_same_alert_as_the_whole_payload() {
    on_bench(script(), async |bench| {
        let route = bench.route("r");
        let whole = payload();
        let part = route.excerpt(None, &whole.to_string(), &Scrubber::default()).unwrap();
        assert_eq!(part.get("unread"), None);
        let routing_of = |payload| {
            route.routing(&Subject {
                event_type: "",
                headers: &Headers::default(),
                payload,
                lists: &HashMap::new(),
            })
        };
        let routing = routing_of(&part);
        assert_eq!(format!("{routing:?}"), format!("{:?}", routing_of(&whole)));
        assert!(routing.obeys_quiet_hours);
        assert_eq!(routing.alert.unwrap().members.len(), 1);
    });
}

#[test]
fn a_rule_and_a_step_find_their_chats_in_the_payload() {
    on_bench(script(), async |bench| {
        bench.fire_with("DiskFull", payload()).await;
        bench.run_until(HOUR).await;
        assert_eq!(bench.headings("dbas"), ["0 firing: DiskFull"]);
        assert_eq!(bench.headings("dba-pager").len(), 1);
    });
}
