//! Alerts: their life, routing, escalation, and the ways in which people act on them.

mod agent_tools;
mod buttons;
mod commands;
mod life;
mod links;
mod named_twice;
mod on_call;
mod pagers;
mod routing;
mod trying_out;

use crate::support::*;

/// Returns a route whose events are alerts, and go to the Telegram group.
pub fn alerting(keys: Value) -> Value {
    let alert = json!({
        "key": "{name}",
        "title": "{name}",
        "severity": "{severity}",
        "labels": "labels",
        "members": "hosts.*.id",
        "resolved_when": {"field": "status", "equals": "resolved"},
    });
    let route = json!({"prompt": "{status}: {name}", "deliver": format!("telegram:{GROUP}"), "alert": alert});
    direct(merged(route, keys))
}

/// Posts an event of a critical alert to the route `r`. `fields` are merged into its payload.
#[track_caller]
pub fn fire_with(rig: &Rig, name: &str, fields: Value) {
    let payload = merged(json!({"name": name, "status": "firing", "severity": "critical"}), fields);
    let answer = rig.post_with("r", &[], &payload);
    assert!(answer.status < 300, "{}", answer.body);
}

#[track_caller]
pub fn fire(rig: &Rig, name: &str) {
    fire_with(rig, name, json!({}));
}

#[track_caller]
pub fn end(rig: &Rig, name: &str) {
    fire_with(rig, name, json!({"status": "resolved"}));
}
