//! `/ack`, `/snooze`, `/resolve`, `/alerts` and `/oncall`.

use jiff::tz::TimeZone;

use super::{AdmittedMessage, InboxDeps, admission, name_of_sender};
use crate::alerts::{ActOnAlerts, ActionResult};
use crate::ledger::Transaction;
use crate::model::alert::controls::ButtonKind;
use crate::model::alert::life::AlertAction;
use crate::model::alert::{Alert, AlertId, AlertState};
use crate::model::event::{Message, Work};
use crate::model::message::place::Chat;
use crate::model::session::access::Incoming;
use crate::mutes::length_and_reason;
use crate::ports::{AlertScope, MessageReach, StoreError, StoreResult};
use crate::profile::{Bot, Profile};

const LISTED: usize = 20;

/// Someone who may talk to the bot in this chat.
pub(super) struct Requester<'a> {
    pub deps: &'a InboxDeps,
    pub profile: &'a Profile,
    pub bot: &'a Bot,
    pub message: &'a Incoming,
}

impl Requester<'_> {
    /// Anyone may act on this chat's alerts. Only a named or paired user may act on the profile's others.
    pub async fn act(
        &self,
        ids: Vec<AlertId>,
        action: AlertAction,
        answered_in: Option<Chat>,
    ) -> StoreResult<Vec<ActionResult>> {
        let is_known = admission::is_known(self.profile, self.bot, self.message).await;
        let chat = self.message.place.chat.clone();
        let sorted = self.deps.ledger.transact(move |ledger| {
            let mut permitted = Vec::new();
            let mut unknown = Vec::new();
            for &id in &ids {
                let is_of_profile = |alert: Alert| alert.identity.profile == chat.profile;
                if ledger.is_alert_in_chat(id, &chat)?
                    || (is_known && ledger.alert(id)?.is_some_and(is_of_profile))
                {
                    permitted.push(id);
                } else {
                    unknown.push(id);
                }
            }
            Ok((permitted, unknown))
        });
        let (alerts, unknown) = sorted.await?;
        let order = ActOnAlerts { alerts, action, by: name_of_sender(self.deps, self.message), answered_in };
        let sent = self.deps.alerts.send(order).await;
        let mut results = sent.map_err(|error| StoreError::transient(error.to_string()))??;
        results.extend(unknown.into_iter().map(ActionResult::Unknown));
        Ok(results)
    }
}

impl AdmittedMessage<'_> {
    pub(super) async fn act_on_alerts(&self, kind: ButtonKind, arguments: &str) -> StoreResult<Work> {
        let (mut ids, rest) = AlertId::leading(arguments);
        let action = match (kind, length_and_reason(rest)) {
            (ButtonKind::Ack, _) => AlertAction::Ack,
            (ButtonKind::Snooze, Ok((length, _))) => AlertAction::Snooze(length),
            (ButtonKind::Snooze, _) => {
                return Ok(self.say(
                    "To snooze it, give a time of up to 30 days with its unit, such as 30m or 2h.".into(),
                ));
            }
            (ButtonKind::Resolve, _) => AlertAction::Resolve { note: Some(rest.into()) },
        };
        // An id that is mistyped or misplaced must not make this act on another alert.
        let starts_with_typo =
            kind != ButtonKind::Snooze && rest.split_whitespace().next().is_some_and(looks_like_id);
        let names_an_alert = rest.split_whitespace().any(|word| !AlertId::leading(word).0.is_empty());
        if ids.is_empty() && !names_an_alert {
            let message = self.message.clone();
            let meant =
                self.deps.ledger.transact(move |ledger| alerts_meant_by(ledger, &message, !starts_with_typo));
            ids = meant.await?;
        }
        if ids.is_empty() {
            let how = match self.message.reply_to {
                _ if names_an_alert => "Give its id first",
                Some(_) => "The gateway has no alert on record for that message. Give its id",
                None => "Reply to its message, or give its id",
            };
            let slash = self.slash();
            let command = kind.word();
            return Ok(self.say(format!(
                "Which alert? {how}, as in {slash}{command} al_12. {slash}alerts lists the open ones."
            )));
        }
        let Self { deps, profile, bot, message, .. } = self;
        let results = Requester { deps, profile, bot, message }
            .act(ids, action, Some(message.place.chat.clone()))
            .await?;
        Ok(Work::answer(&message.place, describe(&results, &profile.zone)))
    }

    /// In private, a named or paired user sees all the profile's alerts.
    pub(super) async fn list_alerts(&self) -> StoreResult<Work> {
        let chat = self.message.place.chat.clone();
        let sees_all =
            !self.message.in_group && admission::is_known(self.profile, self.bot, &self.message).await;
        let scope = if sees_all { AlertScope::Profile(chat.profile) } else { AlertScope::Chat(chat) };
        let read = self.deps.ledger.transact(move |ledger| {
            let mut counts = Vec::new();
            let mut alerts = Vec::new();
            for &state in AlertState::OPEN {
                counts.push((state, ledger.count_alerts(&scope, state)?));
                alerts.extend(ledger.list_alerts(&scope, state, LISTED - alerts.len())?);
            }
            Ok((counts, alerts))
        });
        let (counts, alerts) = read.await?;
        let total: usize = counts.iter().map(|(_, count)| count).sum();
        if total == 0 {
            return Ok(self.say(format!("No alert is open{}.", if sees_all { "" } else { " in this chat" })));
        }
        let counts = counts
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(state, count)| format!("{count} {}", state.word()));
        let mut lines = vec![format!("Open alerts: {}", counts.collect::<Vec<_>>().join(", "))];
        lines.extend(alerts.iter().map(|alert| alert.summary(self.deps.clock.now())));
        if total > alerts.len() {
            lines.push(format!(
                "… and {} more: hermes{} alerts list",
                total - alerts.len(),
                self.profile.name.flag()
            ));
        }
        let untrusted = alerts.iter().any(|alert| alert.details.is_untrusted);
        Ok(Work::answer(&self.message.place, Message { untrusted, ..Message::plain(lines.join("\n")) }))
    }

    pub(super) fn who_is_on_call(&self) -> String {
        let lines = self.deps.routes.roster(&self.profile.name).describe(self.deps.clock.now());
        if lines.is_empty() {
            return "There is no schedule. Whoever runs this bot can add people and schedules to config.yaml.".into();
        }
        lines.join("\n")
    }
}

fn looks_like_id(word: &str) -> bool {
    word.contains('_') || word.ends_with(|c: char| c.is_ascii_digit())
}

/// Returns the alerts of the message that is replied to, or the open ones of the thread, or the chat's only open alert.
fn alerts_meant_by(
    ledger: &mut Transaction,
    message: &Incoming,
    may_guess: bool,
) -> StoreResult<Vec<AlertId>> {
    let chat = &message.place.chat;
    let thread = message.place.thread.as_ref();
    if let Some(replied) = message.explicit_reply_to() {
        return ledger.alerts_in_message(chat, replied, MessageReach::Itself);
    }
    if let Some(root) = thread {
        let first = ledger.alerts_in_message(chat, root, MessageReach::Itself)?;
        if !first.is_empty() {
            let mut open = Vec::new();
            for id in ledger.alerts_in_message(chat, root, MessageReach::Thread)? {
                open.extend(ledger.alert(id)?.filter(Alert::is_open).map(|alert| alert.id));
            }
            return Ok(if open.is_empty() { first } else { open });
        }
    }
    let mut open = Vec::new();
    for &state in AlertState::OPEN {
        open.extend(
            ledger.list_alerts(&AlertScope::Chat(chat.clone()), state, 2)?.into_iter().map(|alert| alert.id),
        );
    }
    Ok(if may_guess && open.len() == 1 { open } else { Vec::new() })
}

pub(super) fn is_done(result: &ActionResult) -> bool {
    matches!(result, ActionResult::Done(_))
}

pub(super) fn describe(results: &[ActionResult], zone: &TimeZone) -> Message {
    let paragraph = |result: &ActionResult| match result {
        ActionResult::Done(alert) => alert.news(zone),
        ActionResult::Unchanged(alert) => format!("Nothing changed: {}", alert.news(zone)),
        ActionResult::Unknown(id) => format!("There is no alert {id} here."),
    };
    let mut paragraphs: Vec<_> = results.iter().take(LISTED).map(paragraph).collect();
    if results.len() > LISTED {
        let done = results.iter().filter(|result| is_done(result)).count();
        paragraphs.push(format!("… and {} more. In all, {done} were changed.", results.len() - LISTED));
    }
    let is_untrusted = |result: &ActionResult| matches!(result, ActionResult::Done(alert) | ActionResult::Unchanged(alert) if alert.details.is_untrusted);
    Message { untrusted: results.iter().any(is_untrusted), ..Message::plain(paragraphs.join("\n\n")) }
}
