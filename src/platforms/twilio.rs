//! The Twilio adapter, which is the two platforms `sms` and `call`. A chat is a phone number.

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::secret::Secret;
use hermes_actors::model::text::head;
use hermes_actors::ports::{Features, Limits, Metering, Platform, SendOutcome, SendRequest, Takes};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use super::common::keys::{PlatformKeys, no_threads, valid_if};
use super::common::rest::Rest;
use super::text::html::escaped;
use super::text::short_text::short_text;
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::{Finding, Level};
use crate::net;

pub(super) const SMS_INFO: PlatformInfo = PlatformInfo {
    name: "sms",
    title: "SMS",
    audience: Audience::Paged,
    needs: "TWILIO_ACCOUNT_SID, TWILIO_AUTH_TOKEN and TWILIO_PHONE_NUMBER",
    home_variable: "SMS_HOME_CHANNEL",
    check_chat: check_number,
    check_thread: no_threads,
};
pub(super) const CALL_INFO: PlatformInfo =
    PlatformInfo { name: "call", title: "Calls", home_variable: "CALL_HOME_CHANNEL", ..SMS_INFO };

const API_URL: &str = "https://api.twilio.com";
/// This is three segments, or seven in a script that GSM lacks. Each segment is billed.
const MAX_SMS_CHARS: usize = 450;
const MAX_SPOKEN_CHARS: usize = 300;
/// Twilio would otherwise keep a message in its queue for hours, and deliver it when it is no longer news.
const SMS_VALIDITY_SECONDS: &str = "3600";
const SMS_PACE: &[Rate] = &[Rate::new(1, 1), Rate::new(6, 60)];
/// A second call would find the line busy with the first.
const CALL_PACE: &[Rate] = &[Rate::new(1, 90)];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Medium {
    Sms,
    Call,
}

struct Twilio {
    rest: Rest,
    medium: Medium,
    account: String,
    token: Secret,
    from: String,
    daily_cap: u32,
    language: String,
    is_paced: bool,
}

fn without_spacing(number: &str) -> String {
    number.replace([' ', '-', '(', ')', '.'], "")
}

/// A number with no `+` is never guessed at, since its first digits would be taken for another country's code.
fn check_number(written: &str) -> Result<(), &'static str> {
    let is_number =
        |digits: &str| digits.bytes().all(|it| it.is_ascii_digit()) && (7..=15).contains(&digits.len());
    valid_if(
        without_spacing(written).strip_prefix('+').is_some_and(is_number),
        "a phone number starts with + and its country's code. In YAML it needs quotes, as in \"+15551230000\"",
    )
}

pub(super) fn configure_sms(keys: &PlatformKeys) -> Option<Setup> {
    configure(keys, Medium::Sms)
}

pub(super) fn configure_call(keys: &PlatformKeys) -> Option<Setup> {
    configure(keys, Medium::Call)
}

fn configure(keys: &PlatformKeys, medium: Medium) -> Option<Setup> {
    let setting =
        |key: &str| keys.variable(&format!("TWILIO_{}", key.to_uppercase())).or(keys.block.get(key));
    let given = ["account_sid", "auth_token", "phone_number"].map(setting);
    // The two platforms share their variables, and one warning is enough.
    if let Some(missing) = given.iter().find(|node| !node.is_set()).filter(|_| medium == Medium::Sms) {
        keys.require(missing.clone(), &given.each_ref());
    }
    let [account, token, from] = given;
    let (account_sid, token, number) = (account.text()?, keys.token(&token)?, from.text()?);
    let url = setting("api_base").url().unwrap_or_else(|| API_URL.into());
    let proxy = keys.proxy(&url);
    let usual_cap = if medium == Medium::Sms { 50 } else { 20 };
    let daily_cap = keys.either("daily_cap").number(1..=100_000).unwrap_or(usual_cap);
    let language = keys.either("language").text().unwrap_or_else(|| "en-US".into());
    let is_paced = keys.is_paced();
    // A text message may also come from a name.
    let from = if check_number(&number).is_ok() { without_spacing(&number) } else { number };
    let shown =
        json!({"api_base": net::without_password(&url), "phone_number": from, "daily_cap": daily_cap});
    Some(Setup {
        secrets: vec![token.clone()],
        ..Setup::new(keys.home(), shown, move |clients| {
            let rest = Rest::new(clients.get(&proxy)?, url, "Twilio", vec![token.clone()]);
            Ok(Twilio { rest, medium, account: account_sid, token, from, daily_cap, language, is_paced })
        })
    })
}

/// One emoji or typographic sign would more than double the number of segments. Letters of any script stay.
fn without_signs(text: &str) -> String {
    let is_sign =
        |c: char| matches!(c, '\u{2190}'..='\u{2BFF}' | '\u{FE0F}' | '\u{200D}' | '\u{1F000}'..='\u{1FAFF}');
    let plain = text.replace('→', "->").replace(['·', '•', '–', '—'], "-").replace('…', "...");
    let plain = plain.replace(['“', '”'], "\"").replace(['‘', '’'], "'").replace(is_sign, "");
    let lines: Vec<_> = plain.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() { text.into() } else { lines.join("\n") }
}

impl Twilio {
    fn request(&self, method: Method, resource: &[&str]) -> RequestBuilder {
        let path = [&["2010-04-01", "Accounts"], resource].concat();
        self.rest.request(method, &path).basic_auth(&self.account, Some(self.token.expose()))
    }

    fn sms_body(outgoing: &SendRequest) -> String {
        let text = without_signs(&short_text(outgoing, MAX_SMS_CHARS));
        outgoing.controls.link.as_ref().map_or(text.clone(), |link| format!("{text}\n{link}"))
    }

    /// The text is said twice, since someone who has just woken misses its start.
    fn twiml(&self, outgoing: &SendRequest) -> String {
        let attribute = |text: &str| escaped(text).replace('"', "&quot;");
        let sentence = |line: &str| {
            let words = line.split_whitespace().filter(|word| !word.contains("://"));
            words.collect::<Vec<_>>().join(" ").replace(char::is_control, "").trim_end_matches('.').to_owned()
                + "."
        };
        let sentences: Vec<_> = without_signs(outgoing.part.text()).lines().map(sentence).collect();
        let spoken = escaped(&head(&sentences.join(" "), MAX_SPOKEN_CHARS));
        let say = |more: &str| {
            format!(r#"<Say loop="2" language="{}">{spoken}{more}</Say>"#, attribute(&self.language))
        };
        match &outgoing.controls.link {
            Some(link) => format!(
                r#"<Response><Gather numDigits="1" finishOnKey="" method="POST" action="{}">{}</Gather></Response>"#,
                attribute(&format!("{link}&action=ack&answer=twiml")),
                say(" Press 1 to take this alert."),
            ),
            None => format!("<Response>{}</Response>", say("")),
        }
    }
}

impl Platform for Twilio {
    fn limits(&self, _chat: &str) -> Limits {
        let pace = if self.medium == Medium::Sms { SMS_PACE } else { CALL_PACE };
        Limits { per_chat: if self.is_paced { pace } else { &[] }, ..Limits::NONE }
    }

    /// A digest is cut short. A text would then hide alerts, but a call is only there to wake someone, and a call for
    /// each alert of a storm would keep another route's waiting.
    fn traits(&self) -> Features {
        Features {
            takes: if self.medium == Medium::Sms { Takes::AlertsAndUpdates } else { Takes::OnlyFiring },
            metering: Some(Metering { daily_cap: self.daily_cap }),
            takes_digests: self.medium == Medium::Call,
            takes_notices: false,
            ..Features::default()
        }
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        if let Err(reason) = check_number(&outgoing.place.chat.id) {
            return Box::pin(async { SendOutcome::Refused { reason: reason.into() } });
        }
        let mut form = vec![("To", without_spacing(&outgoing.place.chat.id)), ("From", self.from.clone())];
        let resource = match self.medium {
            Medium::Sms => {
                form.extend([
                    ("Body", Self::sms_body(outgoing)),
                    ("ValidityPeriod", SMS_VALIDITY_SECONDS.into()),
                ]);
                "Messages.json"
            }
            Medium::Call => {
                form.push(("Twiml", self.twiml(outgoing)));
                "Calls.json"
            }
        };
        let request = self.request(Method::POST, &[&self.account, resource]).form(&form);
        Box::pin(async {
            let sent = self.rest.call(request).await;
            sent.map_or_else(Into::into, |made| outgoing.sent_as(made.id("sid").unwrap_or_default()))
        })
    }
}

impl Adapter for Twilio {
    fn examine<'a>(&'a self, _chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(async {
            let account =
                self.rest.call(self.request(Method::GET, &[&format!("{}.json", self.account)])).await;
            vec![match account.map(|reply| reply.body) {
                Ok(account) if account["status"] != "active" => Finding::new(
                    Level::Error,
                    "the Twilio account is not active",
                    "Look at its billing in Twilio's console",
                ),
                Ok(account) if account["type"] == "Trial" => Finding::new(
                    Level::Warning,
                    "the Twilio account is a trial, which reaches only verified numbers",
                    "Upgrade the account, or verify each number in Twilio's console",
                ),
                Ok(_) => Finding::ok(
                    "the Twilio account is active. Whether a number is reached shows with hermes send",
                ),
                Err(failure) => failure.finding(
                    "Twilio cannot be used",
                    "Check TWILIO_ACCOUNT_SID and TWILIO_AUTH_TOKEN in .env",
                ),
            }]
        })
    }
}
