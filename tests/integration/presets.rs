//! Presets: one command connects a service, and its messages read well.

use crate::support::*;

/// Each preset whose events are alerts, with the text that differs between its sample and the sample's recovery.
const ALERTING: [(&str, &str, &str); 13] = [
    ("alertmanager", "firing", "resolved"),
    ("cloudwatch", "ALARM", "OK"),
    ("datadog", "Triggered", "Recovered"),
    ("flux", "error", "info"),
    ("gcp-monitoring", "open", "closed"),
    ("grafana", "firing", "resolved"),
    ("newrelic", "ACTIVATED", "CLOSED"),
    ("pagerduty", "triggered", "resolved"),
    ("pingdom", "DOWN", "UP"),
    ("sentry", "\"triggered\"", "\"resolved\""),
    ("statuspage", "investigating", "resolved"),
    ("uptime-kuma", "\"status\": 0", "\"status\": 1"),
    ("zabbix", "PROBLEM", "RESOLVED"),
];

fn serving(preset: &str, keys: Value) -> Rig {
    Rig::serving(json!({"r": direct(merged(json!({"preset": preset, "prompt": null}), keys))}))
}

#[test]
fn each_preset_says_what_to_paste_and_words_its_sample() {
    let rig = Rig::serving(json!({}));
    let expected = [
        ("github", "❌ CI failed in example/shop\nRaise the pool size\nmain at 9f2c1d7, by ci-bot\nRun #412"),
        (
            "gitlab",
            "❌ Pipeline failed in example/shop\nRaise the pool size\nmain at 9f2c1d7e, by ci-bot\nFailed: test\nPipeline #7001",
        ),
        (
            "gitea",
            "❌ ci/test failed in example/shop\n3 of 212 tests failed\n9f2c1d7 Raise the pool size\nDetails",
        ),
        (
            "alertmanager",
            "🔥 Firing: DiskAlmostFull · critical\nLess than 5% of the disk is free\njob=node\n• instance=db-1\n✅ instance=db-2\nGraph · Alertmanager",
        ),
        (
            "grafana",
            "🔥 Firing: Slow checkout\np99 latency is above 2 s\nservice=checkout\nValues: A=2.718, C=1\nPanel · Rule · Silence",
        ),
        (
            "sentry",
            "🐞 Errors in checkout\nTimeoutError: the payment service did not answer\nat checkout.views in pay\nerror · production · Open in Sentry",
        ),
        (
            "pagerduty",
            "🚨 Incident triggered on Shop\n#412 Checkout is failing\nP1 · high urgency · assigned to Primary on-call",
        ),
        (
            "stripe",
            "⚠️ Payment intent payment failed (test mode)\n49.90 EUR\nThe card was declined.\ncus_example\npi_example",
        ),
        ("uptime-kuma", "🔴 Shop is down\ntimeout of 48000ms exceeded\nhttps://shop.example/health"),
        (
            "bitbucket",
            "🔀 Pull request opened in example/shop\n#88 Raise the pool size\npool → main, by dev1",
        ),
        (
            "circleci",
            "❌ test failed in github/example/shop\nRaise the pool size\nmain at 9f2c1d7, by dev1\nPipeline #412",
        ),
        (
            "cloudwatch",
            "🔥 Alarm: Queue is long\nThreshold Crossed: 1 datapoint [5200.0] was greater than the threshold (1000.0).\nAWS/SQS ApproximateNumberOfMessagesVisible, QueueName=orders\nEU (Ireland) · 123456789012 · Open in CloudWatch",
        ),
        (
            "datadog",
            "🔥 [Triggered on {host:db-1}] The disk is almost full · P2\nLess than 5% of the disk is free.\nenv:prod,host:db-1\nOpen in Datadog",
        ),
        ("discord", "🔴 Search is down\nError: The request timed out"),
        (
            "flux",
            "❌ Kustomization flux-system/shop: HealthCheckFailed\nDeployment/shop/checkout is not ready\nrevision: main@sha1:9f2c1d7",
        ),
        (
            "gcp-monitoring",
            "🔥 Firing: Many 5xx answers · Critical\nThe rate of 5xx for checkout is above the threshold of 5 with a value of 12.5.\ncheckout · shop-prod · Open the incident",
        ),
        ("jira", "📌 Bug created in Shop\nSHOP-41 Checkout fails for saved cards\nTo Do · High · by dev1"),
        ("linear", "📌 Issue created in Shop\nSHOP-41 Checkout fails for saved cards\nTodo · High · by dev1"),
        (
            "netlify",
            "❌ Deploy of shop failed\nBuild script returned non-zero exit code: 2\nRaise the pool size\nproduction · main\nLog",
        ),
        (
            "newrelic",
            "🔥 Firing: Checkout's error rate is above 5% · critical\ncheckout\nShop · Error rate\nOpen in New Relic",
        ),
        (
            "pingdom",
            "🔴 Checkout is down\nHTTP Server Error 503 Service Unavailable\nhttps://shop.example/health\nSeen from Stockholm",
        ),
        ("slack", "🔴 The backup is late\nNo signal for 26 hours\nHost: db-1"),
        (
            "statuspage",
            "🔥 Card payments are slow · investigating · major impact\nWe are looking into slow answers.\nAffects Payments API\nStatus page",
        ),
        ("zabbix", "🔥 Problem: Less than 5% of the disk is free · High\ndb-1\nFree: 4.2 %\nOpen in Zabbix"),
    ];
    assert_eq!(
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/presets")).unwrap().count(),
        expected.len()
    );
    for (name, message) in expected {
        let subscribed = rig.run(
            &["webhook", "subscribe", name, "--preset", name, "--deliver", "telegram", "--deliver-only"],
            "",
        );
        let printed = &subscribed.stdout;
        assert_eq!((subscribed.status, subscribed.stderr.as_str()), (Some(0), ""));
        assert!(printed.matches(&rig.url(&format!("/webhooks/{name}"))).count() > 1, "{printed}");
        assert_eq!(["  URL:", "Secret:"].map(|it| printed.matches(it).count()), [1, 1], "{printed}");
        assert_lacks(printed, &["{url", "{secret}", "{subscribe}"]);
        rig.hermes(&["webhook", "test", name]);
        let text = rig.arrives(message.lines().next().unwrap()).text;
        let without_id =
            text.lines().filter(|line| !line.starts_with("Alert al_")).collect::<Vec<_>>().join("\n");
        assert_eq!(without_id, marked_as_test(message));
        let is_alerting = ALERTING.iter().any(|(alerting, ..)| *alerting == name);
        assert_eq!(without_id != text, is_alerting, "{name}");
    }
}

#[test]
fn each_alerting_presets_recovery_ends_the_alert_that_it_began() {
    let routes = ALERTING.map(|(name, ..)| (name, direct(json!({"preset": name, "prompt": null}))));
    let rig = Rig::serving(Value::from_iter(routes));
    for (number, (name, firing, over)) in (1..).zip(ALERTING) {
        let sample = rig.api(&format!("routes/{name}"), None)["sample"].take();
        let payload = sample["payload"].as_str().unwrap();
        for (payload, state) in [(payload.into(), "firing"), (payload.replace(firing, over), "resolved")] {
            let payload = payload.replace("HealthCheckFailed", "TestSucceeded");
            let event = json!({"payload": payload, "event_type": sample["event_type"]});
            rig.api(&format!("routes/{name}/test"), Some(event));
            assert_eq!(rig.api(&format!("alerts/al_{number}"), None)["state"], state, "{name}");
        }
    }
}

#[test]
fn what_a_sender_says_beyond_its_usual_event_is_not_lost() {
    let issue = json!({"title": "Timeout", "substatus": "regressed", "count": "12", "userCount": 3, "assignedTo": {"name": "dev1"}});
    let member = |host: &str| json!({"status": "firing", "labels": {"instance": host}, "annotations": {"runbook_url": format!("https://wiki.example/{host}")}});
    let no_data = json!({"labels": {"alertname": "DatasourceNoData", "rulename": "Errors"}, "annotations": {"summary": "Over 5%"}, "imageURL": "https://grafana.example/1.png", "valueString": "[ value=7 ]"});
    let builds = json!([{"name": "lint", "status": "failed", "allow_failure": true}, {"id": 9, "name": "test", "status": "failed", "failure_reason": "script_failure"}]);
    let price = json!({"nickname": "Team", "unit_amount": 700, "currency": "eur", "recurring": {"interval": "month"}});
    let stripe = |kind: &str, object: Value| json!({"type": kind, "data": {"object": object}});
    /// A preset, an event type, a payload, what its message says, and what it must not say.
    type Case<'a> = (&'a str, &'a str, Value, &'a [&'a str], &'a [&'a str]);
    #[rustfmt::skip]
    let cases: [Case; 18] = [
        ("jira", "", json!({"webhookEvent": "jira:issue_updated", "issue": {"key": "A-1"}, "comment": {"body": "Fixed"}, "changelog": {"items": [{"field": "status", "fromString": "Open", "toString": "Done"}]}}), &["Open → Done", "Fixed"], &[]),
        ("jira", "", json!({"webhookEvent": "comment_deleted", "issue": {"key": "A-1"}, "comment": {"body": "private"}}), &["comment deleted"], &["private"]),
        ("bitbucket", "repo:refs_changed", json!({"changes": [{"ref": {"displayId": "main"}}]}), &["Push to main"], &[]),
        ("netlify", "", json!({"name": "shop", "state": "error", "error_message": "Canceled build due to no content change"}), &["was skipped"], &["❌"]),
        ("alertmanager", "", json!({"status": "firing", "alerts": [member("a"), member("b")]}), &["instance=a · [Runbook](https://wiki.example/a)", "wiki.example/b"], &[]),
        ("pagerduty", "", json!({"event": {"event_type": "incident.unacknowledged", "data": {"type": "incident"}}}), &["🚨 **Incident unacknowledged"], &[]),
        ("grafana", "", json!({"title": "Shop", "message": "Call the bank", "alerts": [no_data]}), &["No data: Errors", "**Shop**", "Call the bank", "1.png", "value=7"], &["Over 5%"]),
        ("sentry", "issue", json!({"action": "unresolved", "data": {"issue": issue}}), &["Regression", "12 events · 3 users"], &[]),
        ("sentry", "issue", json!({"action": "assigned", "data": {"issue": issue}}), &["assigned to dev1"], &[]),
        ("sentry", "activity_alert", json!({"action": "triggered", "data": {"issue": issue, "alert": {"name": "Shop"}, "activity": {"type": "seer_root_cause_completed", "details": {"summary": "A full pool"}}}}), &["root cause completed** for Shop", "A full pool"], &["triggered"]),
        ("sentry", "", json!({"project_slug": "shop", "message": "Timeout", "url": "https://sentry.example/1"}), &["New error** in shop\nTimeout"], &[]),
        ("gitlab", "Pipeline Hook", json!({"object_kind": "pipeline", "object_attributes": {"status": "failed"}, "project": {"web_url": "https://git.example"}, "builds": builds}), &["[test](https://git.example/-/jobs/9) (script failure)"], &["lint"]),
        ("gitlab", "Confidential Issue Hook", json!({"object_kind": "issue", "object_attributes": {"action": "open", "description": "private"}}), &["Confidential issue opened"], &["private"]),
        ("gitlab", "Deployment Hook", json!({"object_kind": "deployment", "status": "failed", "environment": "live"}), &["Deployment to live failed"], &[]),
        ("uptime-kuma", "", json!({"heartbeat": {"status": 0}, "monitor": {"type": "port", "hostname": "db-1", "port": 5432}}), &["db-1:5432"], &[]),
        ("uptime-kuma", "", json!({"heartbeat": {"status": 1, "time": "2026-01-01 10:12:00", "lastDownTime": "2026-01-01 10:00:00"}, "monitor": {"type": "http", "url": "https://shop.example", "hostname": "old"}}), &["after 12 min", "shop.example"], &["old"]),
        ("stripe", "", stripe("customer.subscription.updated", json!({"object": "subscription", "status": "past_due", "items": {"data": [{"price": price, "quantity": 2}]}})), &["⚠️", "past due", "14.00 EUR every month\nTeam"], &[]),
        ("stripe", "", stripe("charge.dispute.created", json!({"object": "dispute", "status": "needs_response", "evidence_details": {"due_by": 1767225600}})), &["Respond by 2026-01-01"], &[]),
    ];
    let rig = Rig::serving(
        cases.iter().map(|(name, ..)| (*name, direct(json!({"preset": name, "prompt": null})))).collect(),
    );
    for (name, event_type, payload, has, lacks) in cases {
        let event = json!({"payload": payload.to_string(), "event_type": event_type});
        let preview = rig.api(&format!("routes/{name}/preview"), Some(event));
        assert_eq!(
            (&preview["verdict"], &preview["template_error"]),
            (&json!("passes"), &Value::Null),
            "{payload}"
        );
        assert_has(preview["text"].as_str().unwrap(), has);
        assert_lacks(preview["text"].as_str().unwrap(), lacks);
    }
}

#[test]
fn a_failed_pipeline_that_is_an_alert_shows_when_it_is_green_again() {
    let alert = json!({
        "key": "{project.id} {object_attributes.ref}",
        "when": {"field": "event", "equals": "Pipeline Hook"},
        "resolved_when": {"field": "object_attributes.status", "equals": "success"},
    });
    let rig = serving("gitlab", json!({"alert": alert}));
    for status in ["failed", "running", "success"] {
        let pipeline = json!({"object_kind": "pipeline", "project": {"id": 1}, "object_attributes": {"ref": "main", "status": status}});
        let headers = [("X-Gitlab-Token", SECRET), ("X-Gitlab-Event", "Pipeline Hook")];
        rig.send("/webhooks/r", &headers, pipeline.to_string().as_bytes());
    }
    assert_has(&rig.arrives("Resolved after").text, &["Pipeline failed"]);
}

#[test]
fn github_tells_of_failures_and_milestones_and_not_of_noise() {
    let rig = serving("github", json!({"filters": {"field": "sender.login", "not_equals": "a-bot"}}));
    let post = |event, fields| {
        let base = json!({"repository": {"full_name": "o/r"}, "sender": {"login": "dev"}});
        rig.post_with("r", &[("X-GitHub-Event", event)], &merged(base, fields)).body["status"].clone()
    };
    let pull = json!({"number": 2, "title": "Fix *it*", "merged": true, "html_url": "https://git.example/2"});
    let noise = [
        post("ping", json!({})),
        post("workflow_run", json!({"action": "completed", "workflow_run": {"conclusion": "success"}})),
        post("pull_request", json!({"action": "synchronize", "pull_request": pull})),
        post("pull_request", json!({"action": "opened", "pull_request": pull, "sender": {"login": "a-bot"}})),
    ];
    assert_eq!(noise, ["ignored"; 4]);
    post("pull_request", json!({"action": "closed", "pull_request": pull}));
    assert_eq!(rig.telegram.texts(""), ["🔀 Pull request merged in o/r\n#2 Fix *it*\nby dev"]);
}

#[test]
fn a_routes_own_keys_win_over_its_preset() {
    let rig = serving(
        "github",
        json!({"events": ["workflow_run", "star"], "filters": [], "prompt": "own {event_type}"}),
    );
    ["workflow_run", "star", "issues"]
        .iter()
        .for_each(|event| drop(rig.post_with("r", &[("X-GitHub-Event", event)], &json!({}))));
    assert_eq!(rig.telegram.texts(""), ["own workflow_run", "own star"]);
}

#[test]
fn a_large_group_of_alerts_is_counted_whole() {
    let rig = serving("alertmanager", json!({}));
    let alert = |n| json!({"status": "firing", "labels": {"alertname": "Down", "instance": format!("h{n}")}});
    let group = json!({"status": "firing", "commonLabels": {"alertname": "Down"}, "alerts": (0..3000).map(alert).collect::<Value>()});
    rig.hermes(&["webhook", "test", "r", "--payload", r#"{"custom": "body"}"#]);
    rig.send("/webhooks/r", &[("Authorization", &format!("Bearer {SECRET}"))], group.to_string().as_bytes());
    assert_has(&rig.arrives("Firing (3000): Down").text, &["instance=h0\n", "… and 2950 more"]);
    rig.arrives(r#"{"custom":"body"}"#);
}

#[test]
fn an_alerts_words_are_shown_whatever_annotation_holds_them() {
    let alert = |host| json!({"status": "firing", "labels": {"instance": host}, "annotations": {"Error": "refused", "message": format!("{host} is full")}, "values": {"A": 0.00004}});
    let group = json!({"status": "firing", "commonAnnotations": {"Error": "refused"}, "alerts": [alert("h1"), alert("h2")]});
    for (preset, own) in [("alertmanager", "instance=h2: h2"), ("grafana", "A=0.00004")] {
        let rig = serving(preset, json!({}));
        rig.hermes(&["webhook", "test", "r", "--payload", &group.to_string()]);
        assert_has(&rig.arrives("Firing").text, &["Error: refused", "h1 is full", "h2 is full", own]);
    }
}

#[test]
fn flux_says_nothing_of_a_reconciliation_that_changed_nothing() {
    let rig = serving("flux", json!({}));
    let event = json!({"severity": "info", "involvedObject": {}, "metadata": {"commit_status": "update"}});
    let answer = rig.send(
        "/webhooks/r",
        &[("Authorization", &format!("Bearer {SECRET}"))],
        event.to_string().as_bytes(),
    );
    assert_eq!(answer.body["status"], "ignored");
}

/// Posts each event to a route of the preset, and returns how many alerts are open after each.
fn open_alerts_after(preset: &str, events: &[Value]) -> Vec<usize> {
    let rig = serving(preset, json!({}));
    let post = |event: &Value| {
        rig.send(
            "/webhooks/r",
            &[("Authorization", &format!("Bearer {SECRET}"))],
            event.to_string().as_bytes(),
        );
        rig.hermes_json(&["alerts", "list"]).as_array().unwrap().len()
    };
    events.iter().map(post).collect()
}

#[test]
fn a_failed_release_stays_open_when_flux_undoes_it() {
    let release = json!({"kind": "HelmRelease", "namespace": "shop", "name": "web"});
    let events = [
        ("error", "UpgradeFailed"),
        ("info", "RollbackSucceeded"),
        ("info", "UninstallSucceeded"),
        ("info", "UpgradeSucceeded"),
    ];
    let events = events.map(|(severity, reason)| {
        json!({"severity": severity, "reason": reason, "message": "", "involvedObject": release})
    });
    assert_eq!(open_alerts_after("flux", &events), [1, 1, 1, 0]);
}

#[test]
fn a_rule_of_grafanas_legacy_alerting_is_an_alert() {
    let events = [(7, "alerting"), (8, "ok"), (9, "paused"), (7, "ok")]
        .map(|(rule, state)| json!({"ruleId": rule, "ruleName": "CPU", "title": "CPU", "state": state}));
    assert_eq!(open_alerts_after("grafana", &events), [1, 1, 1, 0]);
}
