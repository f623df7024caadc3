//! Input that is made to crash the gateway, to get past a limit, or to leak a secret.

use crate::support::services::*;
use crate::support::*;

#[test]
fn a_secret_in_a_key_is_neither_stored_nor_sent() {
    let routes = json!({
        "part": direct(json!({})),
        "whole": direct(json!({"prompt": "{__raw__}"})),
        "script": direct(json!({"prompt": "{__raw__}", "script": "print.sh"})),
    });
    let rig = Rig::configured(routes, json!({}));
    let body =
        r#"{"text": "hello", "tags": {"1001\u003afirst-bots-secret-token": 1, "the%2Droute-secret": 2}}"#;
    rig.write("scripts/print.sh", format!("cat <<'END'\n{body}\nEND\n"));
    rig.start();
    for route in ["part", "whole", "script"] {
        let sent = rig.try_send_signed(
            &format!("/webhooks/{route}"),
            &[("X-GitHub-Delivery", route)],
            body.as_bytes(),
        );
        assert_eq!(sent.unwrap().status, 200);
        let shown = rig.hermes_json(&["deliveries", "show", route]).to_string();
        assert_has(&shown, &["[secret]"]);
        assert_lacks(&shown, &["bots-secret-token", "route-secret"]);
    }
    assert_lacks(&rig.telegram.texts("").concat(), &["bots-secret-token", "route-secret"]);
}

#[test]
fn an_answer_of_5000_nested_quotes_is_sent_and_can_be_viewed() {
    let rig = Rig::serving(json!({"r": agent(json!({}))}));
    let said = Said { text: ">".repeat(5000) + " deep", ..Said::default() };
    rig.model.fault.set(move |request| Some(said.to(Api::of(request))));
    rig.post("r", "hello");
    rig.arrives("deep");
    rig.reaches("ev_1", "delivered");
    assert_has(&rig.api("deliveries/ev_1", None)["formatted"].to_string(), &["quote", "deep"]);
}

#[test]
fn a_namespace_that_is_put_into_itself_stops_nothing() {
    let template = "{% set ns = namespace() %}{% set ns.me = ns %}{{ text }} {{ ns | string }}";
    let rig = Rig::serving(json!({"r": direct(json!({"prompt": null, "template": template}))}));
    assert_eq!(rig.post("r", "hello").status, 200);
    assert_eq!(rig.telegram.texts(""), ["hello {'me': {}}"]);
}

#[test]
fn the_spans_that_guard_names_count_toward_a_parts_limit() {
    fn check<S: Service>() {
        let stage = Stage::<S>::with(json!({}));
        let text: String = (0..200).map(|n| format!("@user{n} ")).collect();
        assert_eq!(stage.rig.post("r", &text).status, 200);
        let counts: Vec<_> = stage.posts().iter().map(|post| post.text.matches('@').count()).collect();
        assert!(counts.iter().all(|count| *count < 100) && counts.iter().sum::<usize>() == 200, "{counts:?}");
    }
    check::<TelegramGroup>();
    check::<Mattermost>();
    check::<GitHub>();
}

#[test]
fn a_link_that_is_longer_than_a_message_arrives_as_text() {
    fn check<S: Service>(length: usize) {
        let stage = Stage::<S>::with(json!({"prompt": "Down: [the graph]({text}) since noon"}));
        assert_eq!(stage.rig.post("r", &format!("https://a.example/{}", "z".repeat(length))).status, 200);
        let seen: String = stage.posts().into_iter().map(|post| post.text).collect();
        assert_has(&seen, &["Down:", "the graph", "since noon"]);
        assert_eq!(seen.matches('z').count(), length);
    }
    check::<Discord>(5000);
    check::<Mattermost>(5000);
    check::<Ntfy>(5000);
    check::<Slack>(70_000);
    check::<Matrix>(70_000);
    check::<GitHub>(70_000);
}
