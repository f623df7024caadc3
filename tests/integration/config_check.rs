//! `hermes config check` on settings that load, but that cannot do what they seem to.

use crate::config::found;
use crate::support::*;

#[track_caller]
fn assert_found(rig: &Rig, expected: &[(&str, &str)]) {
    let lines = found(rig);
    for (start, advice) in expected {
        let fits = |line: &String| line.starts_with(&format!("{start} ")) && line.contains(advice);
        assert!(lines.iter().any(fits), "{start}: {lines:#?}");
    }
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
}

#[test]
fn a_call_of_nothing_in_a_template_is_named_and_stops_no_route() {
    let template = "{{ text }}\n{% if critical %}{{ len(text) }}{% endif %}";
    let rig = Rig::configured(json!({"r": direct(json!({"prompt": null, "template": template}))}), json!({}));
    let subscribed = rig.run(&["webhook", "subscribe", "s", "--template", "{{ a.uper() }}"], "");
    assert_has(&subscribed.stderr, &["no method 'uper'"]);
    assert_found(
        &rig,
        &[
            (
                "warning routes.r.template",
                "line 2: there is no function 'len'. Write it as a filter: value | length",
            ),
            ("warning s.template", "Did you mean 'upper'?"),
        ],
    );
    assert_has(
        &rig.refused(&["webhook", "subscribe", "s", "--template", "{{ a | uper }}"]),
        &["Did you mean 'upper'?"],
    );
    rig.start();
    rig.post("r", "disk full");
    assert_eq!(rig.arrives("disk full").text, "disk full");
}

#[test]
fn a_key_that_nothing_reads_is_named_once_at_any_depth_and_stops_no_start() {
    let settings = json!({
        "cron": {"jobs": [{"schedule": "1h"}], "timezone": "UTC", "colour": "red", "wrap_respons": false},
        "gateway": {"port": 9, "agent": {"max_turns": 3, "system_prompt": "Be calm."}},
        "platforms": {"webhook": {"mirror_to_session": true}, "telegram": {"extra": {"routes": {"a": {}}}}},
        "mcp_servers": {"t": {"command": "t", "disabled": true, "env": {"routes": "x"}}},
        "display": {"alerts": {"notify_failures": "telegram"}},
        "TELEGRAM_HOME_CHANNEL": "5",
        "x-defaults": {"notify_failures": "telegram"},
    });
    let rig = Rig::configured(json!({}), settings);
    assert_found(
        &rig,
        &[
            ("warning cron.jobs", "hermes cron create"),
            ("warning cron.timezone", "gateway.timezone"),
            ("note cron.colour", "nothing reads"),
            ("warning cron.wrap_respons", "'wrap_response'"),
            ("warning gateway.port", "extra.port"),
            ("warning gateway.agent.max_turns", "agent at the top"),
            ("warning mirror_to_session", "in each route"),
            ("warning platforms.telegram.extra.routes", "Routes go under"),
            ("warning mcp_servers.t.disabled", "enabled"),
            ("warning display.alerts.notify_failures", "gateway.notify_failures"),
            ("warning TELEGRAM_HOME_CHANNEL", ".env"),
        ],
    );
    rig.start();
}

#[test]
fn harmless_keys_of_a_python_home_pass_in_silence() {
    let settings = json!({
        "_config_version": 33,
        "platforms": {"webhook": {"enabled": true}},
        "agent": {"max_turns": 90, "service_tier": "", "verify_on_stop": "auto", "disabled_toolsets": ["browser"]},
        "goals": {"max_turns": 20},
        "model_aliases": {"fast": {"model": "m"}},
        "gateway": {"delivery_ledger": true, "api_server": {"max_concurrent_runs": 10}},
        "cron": {"provider": "", "max_parallel_jobs": null, "session_db_timeout_seconds": 10},
        "auxiliary": {"vision": {"model": "m", "timeout": 120}},
        "discord": {"thread_require_mention": false, "history_backfill": true, "channel_prompts": {}},
        "sessions": {"auto_prune": false, "retention_days": 90},
    });
    let rig = Rig::configured(json!({}), settings);
    assert_found(&rig, &[]);
    rig.change_settings(json!({"_config_version": 99, "agent": {"of_a_later_release": true}}));
    assert_found(&rig, &[]);
}

#[test]
fn an_ignored_setting_that_bears_on_privacy_cost_or_place_is_named() {
    let settings = json!({
        "cron": {"model": "cheap"},
        "sessions": {"auto_prune": true},
        "slack": {"channel_overrides": {"C1": {"model": "local"}}},
        "matrix": {"allowed_users": ["@me:example.org"]},
    });
    let rig = Rig::configured(json!({}), settings);
    let variables = "GATEWAY_PROXY_URL=http://127.0.0.1:9\nSLACK_STRICT_MENTION=true\nTELEGRAM_HOME_CHANNEL_THREAD_ID=ops\n";
    rig.write(".env", rig.read(".env") + variables);
    assert_found(
        &rig,
        &[
            ("note cron.model", "--model"),
            ("note sessions.auto_prune", "are kept"),
            ("note slack.channel_overrides", "same model"),
            ("warning matrix.allowed_users", "allow_from"),
            ("note GATEWAY_PROXY_URL", "own model"),
            ("note SLACK_STRICT_MENTION", "without a mention"),
            ("warning TELEGRAM_HOME_CHANNEL_THREAD_ID", "home channel itself"),
        ],
    );
}

#[test]
fn a_digest_of_alerts_that_it_cannot_see_is_named() {
    let mirrored = |keys| agent(merged(json!({"mirror_to_session": true}), keys));
    let to = |target: String| json!({"deliver": target});
    let cases = [
        (json!({}), json!({}), Some("no route mirrors any into telegram:777")),
        (json!({"r": agent(json!({}))}), json!({}), Some("route 'r' is not")),
        (json!({"r": mirrored(to(format!("telegram:{GROUP}")))}), json!({}), Some("no route mirrors")),
        (json!({"r": mirrored(to(format!("telegram:{ME}:7")))}), json!({}), Some("no route mirrors")),
        (json!({"r": mirrored(json!({"enabled": false}))}), json!({}), Some("no route mirrors")),
        (
            json!({"r": mirrored(json!({})), "g": agent(json!({"preset": "grafana"}))}),
            json!({}),
            Some("'g' is not"),
        ),
        (json!({"r": mirrored(json!({}))}), to("local".into()), Some("it has none")),
        (
            json!({"r": mirrored(json!({}))}),
            to(format!("telegram,telegram:{GROUP}")),
            Some("several targets"),
        ),
        (json!({"r": mirrored(json!({}))}), json!({"enabled_toolsets": ["no_mcp"]}), Some("Add deliveries")),
        (json!({"r": mirrored(json!({})), "deploys": agent(json!({}))}), json!({}), None),
        (json!({"r": mirrored(json!({}))}), to(format!("telegram:{ME}:7")), None),
        (json!({"r": mirrored(to("telegram:{chat}".into()))}), json!({}), None),
        (json!({"r": {"cron_job": "morning"}}), json!({}), None),
        (json!({}), json!({"prompt": "Sum up the news, and alert me to any storm"}), None),
        (json!({}), json!({"prompt": "Summarize today's weather alerts"}), None),
        (json!({}), json!({"prompt": "Remind me to review the incidents page"}), None),
        (json!({}), json!({"prompt": "Which alerts fired today?"}), Some("no route mirrors")),
        (json!({}), json!({"prompt": "List the alerts of the last 12 hours"}), Some("no route mirrors")),
        (json!({}), json!({"enabled": false}), None),
    ];
    for (routes, changes, advice) in cases {
        let rig = Rig::configured(routes, json!({}));
        let job = json!({"id": "morning", "prompt": "Sum up yesterday's alerts", "schedule": "1d", "deliver": "telegram"});
        rig.write("cron/jobs.json", json!([merged(job, changes)]).to_string());
        assert_found(&rig, advice.map(|advice| ("warning morning", advice)).as_slice());
    }
}

/// Runs a manual page's `webhook subscribe` and `cron create` commands, and returns the rig and their warnings.
fn following(page: &str) -> (Rig, String) {
    let rig = Rig::configured(json!({}), json!({}));
    let mut warnings = String::new();
    let is_setup = |line: &&str| {
        line.starts_with("hermes webhook subscribe") || line.starts_with("hermes cron create \"")
    };
    for line in page.lines().filter(is_setup) {
        // Every second part is between quotes.
        let parts = line.split('"').zip([false, true].into_iter().cycle());
        let words: Vec<_> = parts
            .flat_map(
                |(part, is_quoted)| if is_quoted { vec![part] } else { part.split_whitespace().collect() },
            )
            .collect();
        let output = rig.run(&words[1..], "");
        assert_eq!(output.status, Some(0), "{line}: {}", output.stderr);
        warnings += &output.stderr;
    }
    (rig, warnings)
}

#[test]
fn the_digests_in_the_manual_see_their_alerts() {
    for page in [include_str!("../../README.md"), include_str!("../../docs/cron.md")] {
        let (rig, _) = following(page);
        assert_has(&rig.hermes(&["cron", "list"]), &["Sum up yesterday's alerts"]);
        assert_lacks(&rig.hermes(&["config", "check"]), &["earlier alerts"]);

        let (rig, warnings) =
            following(&page.replace("--deliver-only --mirror-to-session", "--deliver-only"));
        assert_has(&warnings, &["route 'alerts' is not"]);
        assert_has(&rig.run(&["config", "check"], "").stdout, &["warning: ", "route 'alerts' is not"]);
    }
}

#[test]
fn a_path_or_a_key_that_can_match_no_event_is_named() {
    let alert = json!({
        "key": ["{{ host }}", "{host}-{alerts[0].name}", "alerts.*.name"],
        "title": "{alerts[0].name}",
        "labels": "alerts[0].labels",
        "resolved_when": {"field": "$.status", "equals": "ok"},
    });
    let route = direct(json!({"alert": alert, "id_from": "{id}", "events": ["disk_*"]}));
    let lines = found(&Rig::configured(json!({"r": route}), json!({}))).join("\n");
    assert_eq!(lines.matches("the same for every event").count(), 4, "{lines}");
    assert_eq!(lines.matches("dots only").count(), 2, "{lines}");
    assert_has(&lines, &["without braces", "List each type"]);
}

#[test]
fn the_keys_of_the_pagers_are_known() {
    let key = "0123456789abcdef0123456789abcdef";
    let twilio =
        json!({"account_sid": "AC1", "auth_token": key, "phone_number": "+15550100", "daily_cap": 2});
    let platforms = json!({
        "pagerduty": {"routing_key": key, "services": {"db": key}, "events_url": "http://127.0.0.1:9"},
        "call": merged(twilio.clone(), json!({"language": "de-DE"})),
        "sms": twilio,
    });
    let rig = Rig::configured(json!({}), json!({"platforms": platforms}));
    assert_lacks(&rig.hermes(&["config", "check"]), &["nothing reads"]);
}

#[test]
fn a_filter_may_give_an_events_type_as_a_number() {
    let route = direct(json!({"event_from": "status", "filters": [{"field": "event", "equals": 0}]}));
    let rig = Rig::serving(json!({"r": route}));
    let status_of =
        |status| rig.post_with("r", &[], &json!({"status": status, "text": "x"})).body["status"].clone();
    assert_eq!([0, 1].map(status_of), ["delivered", "ignored"]);
}
