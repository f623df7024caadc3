//! Presses of an alert's buttons, and reactions to its message.

use actix::{Context, Handler, Message, ResponseFuture};

use super::alerts::{self, Requester};
use super::{ChatInbox, InboxDeps, admission};
use crate::alerts::ActOnAlerts;
use crate::model::alert::controls::{ButtonKind, Fingerprint};
use crate::model::alert::life::AlertAction;
use crate::model::alert::{AlertId, AlertState};
use crate::model::message::place::Chat;
use crate::model::session::access::Incoming;
use crate::ports::{MessageReach, StoreError, StoreResult};

/// After an error, the adapter should hand the press over again. Doing so twice is harmless.
#[derive(Clone, Message)]
#[rtype(result = "StoreResult<PressAnswer>")]
pub struct Press {
    /// Who pressed, and where. It has no text.
    pub from: Incoming,
    pub kind: ButtonKind,
    pub on: Pressed,
}

#[derive(Clone, Debug)]
pub enum Pressed {
    /// A button names its alert.
    Alert(AlertId, Fingerprint),
    /// A reaction names only the id of the message that it is on.
    Message(String),
}

/// Each text is for the person who pressed, where the platform has a way to show them one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PressAnswer {
    Done(String),
    NotDone(String),
    /// The message tells of no alert.
    NotForUs,
}

impl Handler<Press> for ChatInbox {
    type Result = ResponseFuture<StoreResult<PressAnswer>>;

    fn handle(&mut self, press: Press, _: &mut Context<Self>) -> Self::Result {
        let deps = self.deps.clone();
        Box::pin(async move { obey(&deps, press).await })
    }
}

/// A pager reports that its owner has acknowledged a page. Whoever was paged may take the alert, so nobody's right to
/// talk to the bot is checked.
#[derive(Clone, Message)]
#[rtype(result = "StoreResult<()>")]
pub struct PageAcknowledged {
    pub chat: Chat,
    pub alert: AlertId,
}

impl Handler<PageAcknowledged> for ChatInbox {
    type Result = ResponseFuture<StoreResult<()>>;

    fn handle(
        &mut self,
        PageAcknowledged { chat, alert }: PageAcknowledged,
        _: &mut Context<Self>,
    ) -> Self::Result {
        let deps = self.deps.clone();
        Box::pin(async move {
            // Someone who only silences their phone must not take the alert from whoever has it.
            let stored = deps.ledger.transact(move |ledger| ledger.alert(alert)).await?;
            if stored.is_none_or(|alert| alert.state != AlertState::Firing) {
                return Ok(());
            }
            let by = deps.routes.roster(&chat.profile).reader_of_chat(&chat);
            let order = ActOnAlerts { alerts: vec![alert], action: AlertAction::Ack, by, answered_in: None };
            deps.alerts.send(order).await.map_err(|error| StoreError::transient(error.to_string()))?.map(drop)
        })
    }
}

async fn obey(deps: &InboxDeps, Press { from, kind, on }: Press) -> StoreResult<PressAnswer> {
    let chat = from.place.chat.clone();
    let Some((profile, bot)) = deps.profiles.get(&chat.profile).zip(deps.profiles.bot(&chat)) else {
        return Ok(PressAnswer::NotForUs);
    };
    let ids = match on {
        Pressed::Alert(id, fingerprint) => {
            let stored = deps.ledger.transact(move |ledger| ledger.alert(id)).await?;
            if stored.is_none_or(|alert| alert.fingerprint() != fingerprint) {
                return Ok(PressAnswer::NotDone("The gateway no longer has this alert on record.".into()));
            }
            vec![id]
        }
        Pressed::Message(id) => {
            deps.ledger
                .transact(move |ledger| ledger.alerts_in_message(&chat, &id, MessageReach::Itself))
                .await?
        }
    };
    if ids.is_empty() {
        return Ok(PressAnswer::NotForUs);
    }
    // Only its admins can write in a broadcast channel, but all its readers can press.
    let is_mere_reader = from.is_broadcast && !admission::is_known(profile, bot, &from).await;
    if is_mere_reader || !admission::may_ask(deps, profile, bot, &from).await? {
        tracing::warn!(profile = %profile.name, "Ignored a press by user {} in {}, who may not talk to the bot there", from.sender_id, from.place);
        return Ok(PressAnswer::NotDone("You may not act on alerts here. Ask whoever runs this bot.".into()));
    }
    let results = Requester { deps, profile, bot, message: &from }.act(ids, kind.action(), None).await?;
    let text = alerts::describe(&results, &profile.zone).text;
    Ok(if results.iter().any(alerts::is_done) { PressAnswer::Done(text) } else { PressAnswer::NotDone(text) })
}
