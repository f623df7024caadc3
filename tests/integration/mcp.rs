//! Tests which runs get an MCP server's tools, and what happens when the server or the gateway dies.

use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::support::*;

const TOKEN: &str = "the-tool-servers-token";

fn offered(rig: &Rig) -> Vec<String> {
    Api::ChatCompletions.tools_in(&rig.model.last())
}

fn has_ended(pid: &str) -> bool {
    std::fs::read_to_string(Path::new("/proc").join(pid).join("stat"))
        .map_or(true, |stat| stat.contains(") Z"))
}

#[test]
fn chats_get_every_server_and_a_webhook_only_those_that_its_route_names() {
    let routes = json!({"plain": agent(json!({})), "armed": agent(json!({"toolsets": ["ops"]}))});
    let rig =
        Rig::configured(routes, json!({})).with_tools(json!({"env": {"OPS_TOKEN": TOKEN, "SITE": "eu"}}));
    rig.start_with(&[("OTHER_SECRET", "inherited")]);
    rig.model.uses(&[("mcp__ops__restart", json!({"host": "a"}))]);
    rig.post("plain", "ask-plain");
    rig.arrives("seen-plain");
    assert_eq!((offered(&rig), rig.tool_log("start").len()), (vec!["read_event".into()], 0));
    assert_has(&results_in(&rig.model.last())[0], &["no such tool"]);
    rig.post("armed", "ask-armed");
    rig.arrives("seen-armed");
    assert_eq!(rig.tool_log("restart"), [r#"{"host":"a"}"#]);

    let calls = [
        ("mcp__ops__look", json!({})),
        ("mcp__ops__restart", json!({"fail": 1})),
        ("mcp__ops__hidden", json!({})),
    ];
    rig.model.uses(&[&calls[..], &[("mcp__ops__flood", json!({}))]].concat());
    rig.ask("chat");
    let results = results_in(&rig.model.last());
    assert_has(&results[0], &[r#""OPS_TOKEN":"[secret]""#, r#""SITE":"eu""#]);
    assert_lacks(&results[0], &["OTHER_SECRET"]);
    assert_eq!(results[1], "Error: done");
    assert_has(&results[2], &["no such tool"]);
    assert!(results[3].len() < 20_000 && results[3].contains("characters left out"));
    assert_eq!((offered(&rig).len(), rig.tool_log("start").len()), (7, 1));

    rig.stop();
    wait_until("the server ends with the gateway", || has_ended(&rig.tool_log("start")[0]));
    rig.change_settings(json!({"platform_toolsets": {"telegram": ["hermes-telegram", "no_mcp"]}}));
    rig.start();
    rig.ask("bare");
    assert_eq!(offered(&rig), ["search_deliveries", "read_event"]);
}

#[test]
fn a_server_that_dies_or_hangs_is_started_again_and_the_call_is_not_repeated() {
    let rig = Rig::configured(json!({}), json!({})).with_tools(json!({"timeout": 2})).started();
    rig.model.uses(
        &["die", "hang", "restart"]
            .map(|name| format!("mcp__ops__{name}"))
            .each_ref()
            .map(|name| (&**name, json!({}))),
    );
    rig.ask("rough");
    let results = results_in(&rig.model.last());
    assert_has(&results[0], &["lost during the call"]);
    assert_has(&results[1], &["no result within 2.0 s"]);
    assert_eq!(results[2], "done");
    assert_eq!(["start", "die", "hang"].map(|name| rig.tool_log(name).len()), [3, 1, 1]);
    wait_until("the hung server is killed", || has_ended(&rig.tool_log("start")[1]));
}

#[test]
fn a_server_that_cannot_start_costs_no_answer_and_the_doctor_says_why() {
    let broken = json!({"command": "sh", "args": ["-c", format!("echo 'bad login: {TOKEN}' >&2; exit 1")], "env": {"OPS_TOKEN": TOKEN}});
    let rig = Rig::configured(json!({}), json!({"mcp_servers": {"odd": {"args": []}}}))
        .with_tools(broken)
        .started();
    rig.ask("alone");
    assert_eq!(offered(&rig), ["search_deliveries", "read_event"]);
    let said = rig.run(&["doctor"], "").stdout;
    assert_has(
        &said,
        &["'ops': it did not start: bad login: [secret]", "mcp_servers.odd: it needs a command or a url"],
    );
    assert_lacks(&rig.log(), &[TOKEN]);
}

#[test]
fn a_kill_repeats_neither_a_finished_call_nor_one_in_flight() {
    let rig = Rig::configured(json!({"r": agent(json!({"toolsets": ["ops"]}))}), json!({}))
        .with_tools(json!({}))
        .started();
    rig.model.uses(&[("mcp__ops__restart", json!({})), ("mcp__ops__hang", json!({}))]);
    rig.post("r", "ask-killed");
    wait_until("the second call is in flight", || rig.tool_log("hang").len() == 1);
    rig.kill();
    wait_until("the busy server ends with the gateway", || has_ended(&rig.tool_log("start")[0]));
    rig.start();
    rig.arrives("seen-killed");
    let results = results_in(&rig.model.last());
    assert_eq!(results[0], "done");
    assert_has(&results[1], &["restarted during this call", "not repeated"]);
    assert_eq!((rig.tool_log("restart").len(), rig.tool_log("hang").len(), rig.model.calls()), (1, 1, 3));
}

#[test]
fn tools_hold_an_alert_no_longer_than_its_deadline() {
    let route = agent(json!({"toolsets": ["ops"], "model_deadline_seconds": 5}));
    let rig = Rig::configured(json!({"r": route}), json!({})).with_tools(json!({})).started();
    rig.model.uses(&[("mcp__ops__hang", json!({}))]);
    rig.post("r", "ask-slow");
    rig.arrives("seen-slow");
    assert_eq!(rig.model.last()["tool_choice"], "none");
}

#[test]
fn a_server_over_http_gets_its_headers_and_is_found_again_after_an_outage() {
    let is_down = Arc::new(Mutex::new(false));
    let outage = is_down.clone();
    let url = serve(move |Call { method, headers, body, .. }| {
        let result = match body["method"].as_str().unwrap_or_default() {
            _ if *outage.lock().unwrap() => return Reply::HangUp,
            _ if headers["authorization"] != format!("Bearer {TOKEN}") => return Reply::Json(401, json!({})),
            _ if method != "POST" => return Reply::Json(405, json!({})),
            "initialize" => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "w", "version": "1"}})
            }
            "tools/list" => {
                json!({"tools": [{"name": "echo", "inputSchema": {"type": "object", "maximum": 1.5}}]})
            }
            "tools/call" => json!({"content": [], "structuredContent": body["params"]["arguments"]}),
            _ => return Reply::Json(202, json!({})),
        };
        Reply::Json(200, json!({"jsonrpc": "2.0", "id": body["id"], "result": result}))
    });
    let server =
        json!({"url": format!("{url}/mcp"), "headers": {"Authorization": format!("Bearer {TOKEN}")}});
    let rig = Rig::configured(json!({}), json!({"mcp_servers": {"web": server}})).started();
    rig.model.uses(&[("mcp__web__echo", json!({"n": 2.5}))]);
    for (mark, down, expected) in
        [("up", false, r#"{"n":2.5}"#), ("down", true, "lost during the call"), ("back", false, "2.5")]
    {
        *is_down.lock().unwrap() = down;
        rig.ask(mark);
        assert_has(&results_in(&rig.model.last())[0], &[expected]);
    }
    assert_eq!(rig.model.last()["tools"][2]["function"]["parameters"]["maximum"], 1.5);
}

#[test]
fn the_person_and_the_next_turn_hear_of_a_call_that_was_made_before_the_model_failed() {
    let rig = Rig::configured(json!({}), json!({})).with_tools(json!({})).started();
    rig.model.fault.first([
        Said::call("mcp__ops__restart", json!({"host": "db"})).to(Api::ChatCompletions),
        Reply::model_error(402, "no credit"),
    ]);
    rig.say("restart it");
    assert_has(&rig.arrives("cannot answer").text, &[r#"mcp__ops__restart {"host":"db"}"#]);
    assert_has(&rig.ask("again"), &["I had called:\nmcp__ops__restart"]);
}

#[test]
fn short_escaped_and_embedded_secrets_are_masked_in_results() {
    let env = json!({"A_PASSWORD": "hunter2pw", "B_KEY": "with\"a-quote", "DATABASE": "postgres://ops:inside-url@db/x"});
    let rig = Rig::configured(json!({}), json!({})).with_tools(json!({"env": env})).started();
    rig.model.uses(&[("mcp__ops__look", json!({}))]);
    rig.ask("env");
    assert_lacks(&results_in(&rig.model.last())[0], &["hunter2pw", "a-quote", "inside-url"]);
}

#[test]
fn the_secrets_in_a_url_are_masked_wherever_the_url_is_given() {
    let complaint = "echo \"$* $ENDPOINT p@ss-decoded\" >&2; exit 1";
    let urls =
        ["postgres://ops:p%40ss-decoded@keys/x?sslmode=require", "--url=https://a.example/?token=in-a-flag"];
    let server = json!({
        "command": "sh", "args": ["-c", complaint, "sh", urls[0], urls[1]],
        "env": {"ENDPOINT": "https://a.example/?region=eu-west&api_key=in-a-variable"},
    });
    let said = Rig::configured(json!({}), json!({})).with_tools(server).run(&["doctor"], "").stdout;
    assert_has(&said, &["sslmode=require", "region=eu-west"]);
    assert_lacks(&said, &["ss-decoded", "in-a-flag", "in-a-variable"]);
}

#[test]
fn a_start_that_one_run_cannot_wait_for_serves_the_next() {
    let routes = json!({"r": agent(json!({"toolsets": ["ops"], "model_deadline_seconds": 2}))});
    let slow = mcp_server_after("echo >> ../starts; until [ -e ../go ]; do sleep 0.05; done");
    let rig = Rig::configured(routes, json!({})).with_tools(slow).started();
    rig.post("r", "ask-early");
    rig.logs("is left out");
    rig.write("../go", "");
    rig.logs("MCP server 'ops' is running");
    rig.ask("later");
    assert!(offered(&rig).contains(&"mcp__ops__look".into()) && rig.read("../starts") == "\n");
}

#[test]
fn of_two_tools_with_one_name_the_one_that_was_offered_is_called() {
    let renaming = format!(r#"{MCP_SERVER} ../mcp.log | sed -u 's/"look"/"x__restart"/'"#);
    let second = json!({"command": MCP_SERVER, "args": ["../mcp.log"]});
    let rig =
        Rig::configured(json!({}), json!({})).with_tools(json!({"command": "sh", "args": ["-c", renaming]}));
    rig.change_settings(json!({"mcp_servers": {"ops__x": second}}));
    rig.start();
    rig.model.uses(&[("mcp__ops__x__restart", json!({}))]);
    rig.ask("which");
    assert_eq!(["x__restart", "restart"].map(|name| rig.tool_log(name).len()), [1, 0]);
}

#[test]
fn the_next_turn_hears_of_a_call_that_was_stopped() {
    let rig = Rig::configured(json!({}), json!({})).with_tools(json!({})).started();
    rig.model.fault.first([Said::call("mcp__ops__hang", json!({"host": "db"})).to(Api::ChatCompletions)]);
    rig.say("restart it");
    wait_until("the server has the call", || rig.tool_log("hang").len() == 1);
    rig.say("/stop");
    rig.arrives("Stopped");
    assert_has(&rig.ask("again"), &["restart it", "I had called:\nmcp__ops__hang"]);
}

#[test]
fn a_job_that_fails_after_a_call_names_the_call_and_does_not_tell_the_same_failure_again() {
    let rig = Rig::configured(json!({}), json!({})).with_tools(json!({})).started();
    rig.hermes(&["cron", "create", "1d", "restart it", "--name", "nightly", "--deliver", "telegram"]);
    for host in ["db", "web"] {
        rig.model.fault.first([
            Said::call("mcp__ops__restart", json!({"host": host})).to(Api::ChatCompletions),
            Reply::model_error(402, "no credit"),
        ]);
        rig.refused(&["cron", "run", "nightly", "--wait"]);
    }
    assert_has(&rig.arrives("'nightly' failed").text, &[r#"mcp__ops__restart {"host":"db"}"#]);
    assert_eq!(rig.telegram.sent("'nightly' failed").len(), 1);
}
