//! Telegram, both ways.

use crate::support::*;

#[test]
fn a_stranger_is_logged_and_never_reaches_the_model() {
    let rig = Rig::serving(json!({}));
    rig.telegram.say(BOT, 4242, 4242, "ask-stranger", json!({}));
    rig.ask("owner");
    assert_eq!((rig.model.calls(), rig.telegram.sent_count()), (1, 1));
    assert_has(&rig.log(), &["add 4242 to TELEGRAM_ALLOWED_USERS"]);
}

#[test]
fn with_require_mention_a_group_must_call_the_bot() {
    let rig = Rig::configured(json!({}), json!({"telegram": {"require_mention": true}})).started();
    rig.telegram.say(BOT, GROUP, ME, "ask-overheard", json!({}));
    rig.telegram.say(BOT, GROUP, ME, "@gateway_bot ask-called", json!({}));
    rig.arrives("seen-called");
    assert_eq!(rig.model.calls(), 1);
}

#[test]
fn commands_and_unreadable_messages_are_answered_without_the_model() {
    let rig = Rig::serving(json!({}));
    for (said, answered) in [
        ("/new", "New session started"),
        ("/status", "Model: stand-in"),
        ("/help", "/sethome"),
        ("/stop", "nothing to stop"),
    ] {
        rig.say(said);
        rig.arrives(answered);
    }
    rig.telegram.say(BOT, ME, ME, "", json!({"text": null, "voice": {}}));
    rig.arrives("I can only read text");
    assert_eq!((rig.model.calls(), rig.telegram.sent_count()), (0, 5));
}

#[test]
fn sethome_takes_effect_at_once_and_lasts() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    rig.telegram.say(BOT, GROUP, ME, "/sethome", json!({}));
    rig.arrives("home channel");
    rig.post("r", "first");
    rig.stop();
    rig.start();
    rig.post("r", "second");
    assert_eq!([rig.arrives("first").chat, rig.arrives("second").chat], [GROUP; 2]);
}

#[test]
fn a_slow_answer_shows_typing_and_can_be_stopped() {
    let rig = Rig::serving(json!({}));
    let gate = rig.model.fault.hold();
    rig.say("ask-slow");
    wait_until("typing is shown", || rig.telegram.was_called("sendChatAction"));
    rig.say("/stop");
    rig.arrives("Stopped.");
    gate.open();
    rig.ask("next");
    assert_eq!(rig.telegram.texts("seen-"), ["seen-next"]);
}

#[test]
fn a_payloads_text_is_never_markup() {
    let rig = Rig::serving(json!({"r": direct(json!({"prompt": "**Alert** {text}"}))}));
    let text = "<b>5%</b> & __init__ *x* [click](https://example.com) `y";
    rig.post("r", text);
    let sent = rig.arrives("Alert");
    assert_eq!(sent.text, format!("Alert {text}"));
    assert!(sent.raw.starts_with("<b>Alert</b> &lt;b&gt;") && !sent.raw.contains("href"), "{}", sent.raw);
}

#[test]
fn a_long_answer_arrives_whole_and_without_its_reasoning() {
    let rig = Rig::serving(json!({"r": agent(json!({}))}));
    let answer = format!(
        "<think>private</think>{}\n\n```\n{}```\n\n**END**",
        "🔥".repeat(3000),
        "a<b && c\n".repeat(900)
    );
    rig.model.fault.always(Reply::answer(&answer));
    rig.post("r", "x");
    rig.arrives("END");
    let whole = rig.telegram.texts("").concat();
    assert_eq!(
        [whole.matches('🔥').count(), whole.matches("a<b && c").count(), whole.matches("private").count()],
        [3000, 900, 0]
    );
}

#[test]
fn polling_recovers_from_conflicts_and_broken_connections() {
    let rig = Rig::configured(json!({}), json!({}));
    let conflict = refusal(409, "Conflict: can't use getUpdates method while webhook is active", Value::Null);
    rig.telegram.polling_fault.first([conflict, Reply::HangUp]);
    rig.start();
    rig.ask("hello");
    assert!(rig.telegram.was_called("deleteWebhook"));
}

#[test]
fn a_proxy_carries_the_bots_calls() {
    let rig = Rig::configured(json!({}), json!({}));
    // Only the proxy, which is the stand-in, can reach a name under .invalid.
    rig.change_settings(json!({"platforms": {"telegram": {"base_url": "http://telegram.invalid/bot", "proxy_url": rig.telegram_url}}}));
    rig.start();
    assert_has(&rig.ask("hello"), &["ask-hello"]);
}

#[test]
fn a_guest_in_an_open_group_cannot_move_the_home_channel() {
    let rig =
        Rig::configured(json!({}), json!({"platforms": {"telegram": {"group_allowed_chats": [GROUP]}}}))
            .started();
    rig.telegram.say(BOT, GROUP, 999, "/sethome", json!({}));
    rig.arrives("You may not move");
    assert_lacks(&rig.read(".env"), &[&GROUP.to_string()]);
}
