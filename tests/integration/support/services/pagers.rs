//! Stand-ins for the services that wake someone: Pushover, Twilio and PagerDuty.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;

use super::*;

fn form(text: &str) -> HashMap<String, String> {
    reqwest::Url::parse(&format!("http://form/?{text}")).unwrap().query_pairs().into_owned().collect()
}

fn segments(call: &Call) -> Vec<&str> {
    call.path.split('?').next().unwrap().split('/').skip(1).collect()
}

macro_rules! pager {
    ($service:ident, $name:literal, $chat:literal, can_edit: $can_edit:literal, $start:expr) => {
        impl Service for $service {
            const NAME: &str = $name;
            const CHAT: &str = $chat;
            const CAN_EDIT: bool = $can_edit;

            fn board(&self) -> &Board {
                &self.board
            }

            fn start(self: Arc<Self>) -> Value {
                $start(self)
            }
        }
    };
}

#[derive(Default)]
pub struct Pushover {
    board: Board,
    pub cancel_fault: Fault,
    /// It is given the last part of the path, such as `r1.json`.
    pub poll_fault: Fault,
    /// The emergency messages, by their receipts.
    pub receipts: Mutex<BTreeMap<String, PushoverReceipt>>,
}

#[derive(Default)]
pub struct PushoverReceipt {
    tag: String,
    pub acknowledged_by: Option<&'static str>,
    pub is_cancelled: bool,
}

#[derive(Default)]
pub struct Sms {
    board: Board,
}

#[derive(Default)]
pub struct PhoneCall {
    board: Board,
}

#[derive(Default)]
pub struct PagerDuty {
    board: Board,
    /// Each incident's `dedup_key`, severity and state, in the order in which they were opened.
    pub incidents: Mutex<Vec<[String; 3]>>,
}

pager!(Pushover, "pushover", "u23456789012345678901234567890", can_edit: false, pushover);
pager!(Sms, "sms", "+15551230000", can_edit: false, twilio);
pager!(PhoneCall, "call", "+15551230000", can_edit: false, twilio);
pager!(PagerDuty, "pagerduty", "default", can_edit: true, pagerduty);

fn pushover(service: Arc<Pushover>) -> Value {
    let refusal = |field: &str| {
        Reply::Json(
            400,
            json!({"status": 0, field: "invalid", "errors": [format!("{field} is invalid, {TOKEN}")]}),
        )
    };
    let url = serve(move |call| {
        let fields = form(call.path.split_once('?').map_or(&call.text, |(_, query)| query));
        let field = |name: &str| fields.get(name).cloned().unwrap_or_default();
        if let ["1", "receipts", id] = segments(&call)[..]
            && let Some(reply) = service.poll_fault.decide(&id.into())
        {
            return reply;
        }
        let mut receipts = service.receipts.lock().unwrap();
        match segments(&call)[..] {
            _ if field("token") != TOKEN => refusal("token"),
            ["1", "messages.json"] => {
                let is_urgent = field("priority") == "2";
                let [retry, expire] = ["retry", "expire"].map(|name| field(name).parse().unwrap_or(0));
                if !(1..=1024).contains(&field("message").chars().count()) {
                    return refusal("message");
                } else if is_urgent && (retry < 30 || !(1..=10_800).contains(&expire)) {
                    return refusal("expire");
                }
                let post = Post { text: field("message"), chat: field("user"), is_urgent, ..Post::default() };
                match service.board.take(post, None, |n| n.to_string()) {
                    Ok(id) if is_urgent => {
                        receipts.insert(
                            format!("r{id}"),
                            PushoverReceipt { tag: field("tags"), ..Default::default() },
                        );
                        ok(json!({"status": 1, "request": id, "receipt": format!("r{id}")}))
                    }
                    Ok(id) => ok(json!({"status": 1, "request": id})),
                    Err(Trouble::Revoked) => refusal("token"),
                    Err(Trouble::Refuses) => refusal("user"),
                    Err(trouble) => trouble.reply(),
                }
            }
            ["1", "receipts", "cancel_by_tag", _]
                if let Some(reply) = service.cancel_fault.decide(&call.body) =>
            {
                reply
            }
            ["1", "receipts", "cancel_by_tag", tag] => {
                receipts.values_mut().for_each(|it| it.is_cancelled |= format!("{}.json", it.tag) == tag);
                ok(json!({"status": 1}))
            }
            ["1", "receipts", id] => {
                let by = receipts[id.trim_end_matches(".json")].acknowledged_by;
                ok(
                    json!({"status": 1, "acknowledged": u8::from(by.is_some()), "acknowledged_by": by, "expired": 0}),
                )
            }
            _ => ok(json!({"status": 1, "remaining": 7000})),
        }
    });
    json!({"base_url": url, "token": TOKEN})
}

/// A call's post holds its TwiML.
fn twilio<S: Service>(service: Arc<S>) -> Value {
    let credentials = format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("AC1:{TOKEN}")));
    let url = serve(move |call| {
        let fields = form(&call.text);
        let (text, limit) = match segments(&call)[..] {
            _ if call.headers.get("authorization") != Some(&credentials) => return Trouble::Revoked.reply(),
            ["2010-04-01", "Accounts", "AC1.json"] => return ok(json!({"status": "active", "type": "Full"})),
            ["2010-04-01", "Accounts", "AC1", "Messages.json"] => (&fields["Body"], 1600),
            ["2010-04-01", "Accounts", "AC1", "Calls.json"] => (&fields["Twiml"], 4000),
            _ => return Reply::Json(404, json!({"code": 20404})),
        };
        if let Some(reply) = service.board().scripted(&call) {
            return reply;
        }
        if !(1..=limit).contains(&text.chars().count())
            || !["To", "From"].iter().all(|it| fields[*it].starts_with('+'))
        {
            return bad("not a valid request");
        }
        let said = text
            .split_once("\">")
            .map(|(_, rest)| rest.rsplit("\">").next().unwrap().split('<').next().unwrap());
        let post = match said.filter(|_| S::NAME == "call") {
            Some(said) => {
                let action = text
                    .split_once("action=\"")
                    .map(|(_, rest)| rest.split('"').next().unwrap().replace("&amp;", "&"));
                let text = said
                    .trim_end_matches('.')
                    .replace("&lt;", "<")
                    .replace("&gt;", ">")
                    .replace("&amp;", "&");
                Post { text, links: Vec::from_iter(action), ..Post::default() }
            }
            None => Post { text: text.clone(), ..Post::default() },
        };
        let taken =
            service.board().take(Post { chat: fields["To"].clone(), ..post }, None, |n| format!("SM{n}"));
        taken.map_or_else(Trouble::reply, |sid| Reply::Json(201, json!({"sid": sid, "status": "queued"})))
    });
    json!({"api_base": url, "account_sid": "AC1", "auth_token": TOKEN, "phone_number": "+15559870000"})
}

fn pagerduty(service: Arc<PagerDuty>) -> Value {
    let routing_key = format!("{TOKEN:x<32}");
    let settings = json!({"routing_key": routing_key});
    let url = serve(move |Call { body, path, .. }| {
        if let Some(reply) = service.board.fault.decide(&body) {
            return reply;
        }
        let [key, action] = ["dedup_key", "event_action"].map(|name| text(&body[name]).unwrap());
        let payload = &body["payload"];
        let mut incidents = service.incidents.lock().unwrap();
        let open = incidents.iter().position(|[own, _, state]| *own == key && state != "resolve");
        if path != "/v2/enqueue" || body["routing_key"] != *routing_key || key.len() > 255 {
            return bad("Invalid routing key");
        }
        if action != "trigger" {
            open.into_iter().for_each(|at| incidents[at][2].clone_from(&action));
            return Reply::Json(202, json!({"status": "success"}));
        }
        let severity =
            text(&payload["severity"]).filter(|it| ["critical", "error", "warning", "info"].contains(&&**it));
        let summary = text(&payload["summary"]).filter(|summary| summary.chars().count() <= 1024);
        let (Some(severity), Some(_), Some(_)) = (severity, summary, text(&payload["source"])) else {
            return bad("Event object is invalid");
        };
        let earlier =
            service.board.posts.lock().unwrap().iter().find(|it| it.key.as_ref() == Some(&key)).cloned();
        let post = Post {
            text: text(&payload["custom_details"]["message"]).unwrap(),
            key: Some(key.clone()),
            ..Post::default()
        };
        let taken = service.board.take(post, earlier.as_ref().map(|post| &*post.id), |n| n.to_string());
        if matches!(taken, Ok(_) | Err(Trouble::HangsUp | Trouble::TakesAndFails(_))) && open.is_none() {
            incidents.push([key, severity, action]);
        }
        match taken {
            Ok(_) => Reply::Json(202, json!({"status": "success"})),
            Err(Trouble::Down) => Reply::Json(503, json!({"message": routing_key})),
            Err(Trouble::Refuses | Trouble::Revoked) if let Err(trouble) = taken => Reply::Json(
                if trouble == Trouble::Revoked { 401 } else { 400 },
                json!({"errors": [routing_key]}),
            ),
            Err(trouble) => trouble.reply(),
        }
    });
    merged(settings, json!({"events_url": url}))
}
