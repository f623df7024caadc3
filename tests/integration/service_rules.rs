//! Limits, redirects, greetings and permissions that one service has and the others do not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::services::*;
use crate::support::*;

/// Posts an event, and returns its record once an attempt has failed.
fn failed_attempt<S>(stage: &Stage<S>, id: &str, text: &str) -> String {
    stage.rig.post_as(id, "r", text);
    eventually("an attempt has failed", || {
        Some(stage.rig.hermes(&["deliveries", "show", id])).filter(|shown| shown.contains("next attempt in"))
    })
}

#[test]
fn ntfys_daily_quota_pauses_every_topic_for_long_and_the_fallback_takes_over() {
    let keys = json!({"deliver": "ntfy:{text}", "direct_wait_seconds": 0, "fallback": "telegram", "fallback_after_seconds": 0.1});
    let stage = Stage::<Ntfy>::with(keys);
    let quota = json!({"code": 42908, "http": 429, "error": "limit reached: daily message quota reached"});
    stage.service.board().fault.always(Reply::Json(429, quota));
    assert_has(&failed_attempt(&stage, "a", "alerts"), &["daily message quota", "next attempt in 15 min"]);
    assert_has(&failed_attempt(&stage, "b", "second-topic"), &["all sends are paused"]);
    assert_has(&stage.rig.arrives("second-topic").text, &["cannot be reached"]);
    assert_eq!(stage.service.attempts(&stage.rig).len(), 1);
}

#[test]
fn ntfys_burst_limit_is_waited_out_for_longer_each_time() {
    let stage = Stage::<Ntfy>::with(json!({"direct_wait_seconds": 0}));
    stage
        .service
        .board()
        .fault
        .always(Reply::Json(429, json!({"code": 42901, "error": "too many requests"})));
    assert_has(&failed_attempt(&stage, "a", "alert"), &["next attempt in 5.0 s"]);
    stage.rig.logs("next attempt in 10");
}

#[test]
fn a_limit_of_githubs_pauses_every_issue_until_its_reset() {
    let stage = Stage::<GitHub>::with(json!({"deliver": "github_comment:{text}", "direct_wait_seconds": 0}));
    let reset = jiff::Timestamp::now().as_second() + 5 * 3600 + 600;
    let headers = vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", reset.to_string())];
    stage.service.board().fault.always(Reply::WithHeaders(
        429,
        json!({"message": "API rate limit"}),
        headers,
    ));
    assert_has(&failed_attempt(&stage, "a", "acme/shop#12"), &["next attempt in 5 h"]);
    assert_has(
        &failed_attempt(&stage, "b", "acme/shop#13"),
        &["all sends are paused", "next attempt in 5 h"],
    );
    assert_eq!(stage.service.attempts(&stage.rig).len(), 1);
}

#[test]
fn a_comment_follows_a_renamed_repository_and_the_doctor_does_too() {
    let stage = Stage::<GitHub>::with(json!({"deliver": "github_comment:acme/old-shop#12"}));
    assert_eq!(stage.rig.post("r", "moved").status, 200);
    assert_eq!(stage.posts()[0].text, "moved");
    assert_has(&stage.rig.hermes(&["doctor"]), &["the token reaches acme/old-shop#12"]);
}

#[test]
fn a_redirect_to_another_server_or_in_a_circle_is_a_dead_letter() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let elsewhere = serve(move |_| Reply::Json(201, json!({"id": counted.fetch_add(1, Ordering::Relaxed)})));
    let stage = Stage::<GitHub>::with(json!({}));
    for (id, location, why) in
        [("a", &*elsewhere, "out of base_url"), ("b", "comments", "too many redirects")]
    {
        let redirect =
            Reply::WithHeaders(307, json!({"message": "Moved"}), vec![("location", location.into())]);
        stage.service.board().fault.always(redirect);
        assert_eq!(stage.rig.post_as(id, "r", "alert").status, 502);
        assert_has(&stage.rig.hermes(&["deliveries", "show", id]), &[why]);
    }
    assert_eq!(calls.load(Ordering::Relaxed), 0);
}

#[test]
fn slacks_passing_errors_and_a_wrong_kind_of_token_are_retried() {
    let stage = Stage::<Slack>::with(json!({}));
    for error in
        ["team_added_to_org", "org_login_required", "message_limit_exceeded", "not_allowed_token_type"]
    {
        stage.service.board().fault.first([Reply::Json(200, json!({"ok": false, "error": error}))]);
        assert_eq!(stage.rig.post("r", error).status, 200);
        assert_eq!(stage.posts().pop().unwrap().text, error);
    }
}

#[test]
fn an_endpoints_500_is_retried_with_the_same_text() {
    let stage = Stage::<Endpoint>::with(json!({}));
    stage.service.board().fault.first([Reply::Json(500, Value::Null)]);
    assert_eq!(stage.rig.post("r", "alert").status, 200);
    assert_eq!(stage.posts()[0].text, "alert");
}

#[test]
fn mail_greets_with_the_senders_domain_or_the_name_that_is_set() {
    let stage = Stage::<Smtp>::with(json!({}));
    assert_eq!(stage.rig.post("r", "alert").status, 200);
    assert_eq!(*stage.service.greeting.lock().unwrap(), "example.com");
    stage.rig.stop();
    let set = |name: &str| stage.rig.change_settings(json!({"platforms": {"email": {"smtp_hello": name}}}));
    for (name, greeting) in [("bücher.example", "xn--bcher-kva.example"), ("192.0.2.1", "[192.0.2.1]")] {
        set(name);
        assert_has(&stage.rig.run(&["doctor"], "").stdout, &["accepts the login"]);
        assert_eq!(*stage.service.greeting.lock().unwrap(), greeting);
    }
    set("two words");
    assert_has(&stage.rig.run(&["config", "check"], "").stdout, &["smtp_hello", "expected a host's name"]);
}

#[test]
fn a_mattermost_thread_may_be_named_by_a_reply_but_not_in_another_channel() {
    let stage = Stage::<Mattermost>::with(json!({"deliver_extra": {"thread_id": "{text}"}}));
    assert_eq!(stage.rig.post("r", Mattermost::REPLY).status, 200);
    assert_eq!(stage.posts()[0].under.as_deref(), Some(Mattermost::ROOT));
    assert_eq!(stage.rig.post("r", Mattermost::POST_ELSEWHERE).status, 502);
}

#[test]
fn the_doctor_names_discord_channels_that_take_no_message() {
    let report = |targets: &[&str]| {
        let targets: Vec<_> = targets.iter().map(|target| format!("discord:{target}")).collect();
        Stage::<Discord>::with(json!({"deliver": targets})).rig.run(&["doctor"], "").stdout
    };
    let [category, forum, read_only] = [Discord::CATEGORY, Discord::FORUM, Discord::READ_ONLY];
    assert_has(
        &report(&[category, forum, read_only]),
        &[
            &format!("{category}: it is a category"),
            &format!("{forum}: it is a forum"),
            &format!("{read_only}: it lacks Send Messages"),
        ],
    );
    let working = report(&[Discord::CHAT, &format!("{forum}:77"), &format!("{read_only}:78")]);
    assert_lacks(&working, &["cannot post", "cannot be read"]);
}

#[test]
fn an_endpoints_error_that_repeats_its_address_is_masked() {
    let url = serve(|call| Reply::Json(404, json!({"message": format!("Cannot POST {}", call.path)})));
    let endpoint = json!({"url": format!("{url}/hooks/secret-path?key=secret-query"), "secret": SECRET});
    let settings = json!({"platforms": {"http": {"endpoints": {"a": endpoint}}}});
    let rig = Rig::configured(json!({"r": direct(json!({"deliver": "http:a"}))}), settings).started();
    rig.post("r", "alert");
    rig.logs("Cannot POST");
    assert_lacks(&rig.log(), &["secret-path", "secret-query"]);
}
