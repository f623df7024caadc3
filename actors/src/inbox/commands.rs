//! Slash commands.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use super::{AdmittedMessage, admission};
use crate::model::agent::usage;
use crate::model::alert::controls::ButtonKind;
use crate::model::event::{Message, Queue, RunSpec, State, Work};
use crate::model::session::command::{self, Command, MENU};
use crate::model::time::moment::today;
use crate::ports::{StoreError, StoreResult};
use crate::runner::Abandon;
use crate::session_store::Summarize;

/// `/usage` shows today and this much time before it.
const USAGE_SHOWN: Duration = Duration::from_secs(6 * 86_400);
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

impl AdmittedMessage<'_> {
    pub(super) fn say(&self, text: String) -> Work {
        Work::answer(&self.message.place, Message::plain(text))
    }

    pub(super) fn slash(&self) -> char {
        self.bot.platform.traits().command_sign
    }

    pub(super) async fn obey(&self, command: Command) -> StoreResult<Work> {
        let slash = self.slash();
        let arguments = command::arguments(self.message.text.as_deref().unwrap_or_default());
        Ok(self.say(match command {
            Command::New => return Ok(Work::Run(RunSpec::Reset(self.session.clone()))),
            Command::Approve => return self.approve().await,
            Command::Deny => return Ok(self.decision(false)),
            Command::Mute => return self.mute(arguments).await,
            Command::Unmute => return self.unmute(arguments).await,
            Command::Ack => return self.act_on_alerts(ButtonKind::Ack, arguments).await,
            Command::Snooze => return self.act_on_alerts(ButtonKind::Snooze, arguments).await,
            Command::Resolve => return self.act_on_alerts(ButtonKind::Resolve, arguments).await,
            Command::Investigate => return self.investigate(arguments).await,
            Command::Alerts => return self.list_alerts().await,
            Command::OnCall => self.who_is_on_call(),
            Command::Usage => self.usage().await?,
            Command::Start => return Ok(Work::End(State::Silent, "/start gets no reply".into())),
            Command::Help => MENU.map(|(name, what)| format!("{slash}{name} - {what}")).join("\n"),
            Command::Unknown => format!("I do not know that command. {slash}help lists the ones I do."),
            Command::Status => self.status().await,
            Command::SetHome if !self.may_change(self.bot.home().is_none()).await => {
                "You may not move the home channel. Ask whoever runs this bot.".into()
            }
            Command::SetHome => self.set_home().await,
            Command::Stop if !self.stop().await? => "There is nothing to stop.".into(),
            Command::Stop if self.profile.tool_servers.is_empty() => "Stopped.".into(),
            Command::Stop => "Stopped. What a tool had begun to do is not undone.".into(),
        }))
    }

    fn decision(&self, approves: bool) -> Work {
        Work::Run(RunSpec::Decision { session: self.session.clone(), approves })
    }

    /// A newer question replaces the call that waits, so the person may have another call in mind.
    async fn approve(&self) -> StoreResult<Work> {
        let session = self.session.clone();
        let request = self.deps.ledger.transact(move |ledger| ledger.approval_request(&session)).await?;
        let Some(request) = request else { return Ok(self.decision(true)) };
        let slash = self.slash();
        Ok(if request.is_unsent {
            self.say(format!("Nothing was approved, since the request had not reached you yet. Once it has, send {slash}approve again. If it does not come, repeat your question."))
        } else if self.earlier.answer_replied_to(&self.message).is_some_and(|event| event != request.event) {
            self.say(format!("Nothing was approved, since that is not the request that waits. Read the newest one, and reply {slash}approve to it."))
        } else {
            self.decision(true)
        })
    }

    /// Ends the session's oldest run and its pending approval. Returns false if it had neither.
    async fn stop(&self) -> StoreResult<bool> {
        let session = self.session.clone();
        let stoppable = self.deps.ledger.transact(move |ledger| {
            let waiting = ledger.take_pending_approval(&session, Timestamp::MAX)?;
            if let Some(entry) =
                waiting.as_ref().and_then(|(_, it)| it.entry_if_stopped(it.question.as_ref()?))
            {
                ledger.write_to_session(&entry, None)?;
            }
            Ok((ledger.oldest_run(&Queue::Session(session.clone()))?, waiting.is_some()))
        });
        let event = match stoppable.await? {
            (Some(event), _) => event,
            (None, was_waiting) => return Ok(was_waiting),
        };
        let stopped = self.deps.abandon.send(Abandon { event, reason: "stopped with /stop" }).await;
        stopped.map_err(|error| StoreError::transient(error.to_string()))?
    }

    /// Only admins and named or paired users may make a change that is not harmless. Otherwise any member of an open
    /// group could draw every alert there, or silence another chat's.
    pub(super) async fn may_change(&self, is_harmless: bool) -> bool {
        let has_admins = !self.bot.access.admins.is_empty();
        if has_admins {
            return self.message.sender_ids().any(|id| self.bot.access.admins.has(id));
        }
        is_harmless || admission::is_known(self.profile, self.bot, &self.message).await
    }

    async fn set_home(&self) -> String {
        let files = self.profile.files.clone();
        let chat = self.message.place.chat.clone();
        self.bot.set_home(&chat.id);
        let mut reply =
            format!("This chat ({chat}) is now the home channel: routes that name no chat deliver here.");
        if let Some(thread) = &self.message.place.thread {
            reply += &format!(" To reach this thread, give a route deliver: \"{chat}:{thread}\".");
        }
        let saved = tokio::task::spawn_blocking(move || files.save_home_chat(&chat.platform, &chat.id)).await;
        if let Err(error) = saved.map_err(std::io::Error::other).flatten() {
            reply += &format!(
                "\n\n⚠️ It lasts only until the gateway restarts, because it could not be saved: {error}"
            );
        }
        reply
    }

    async fn usage(&self) -> StoreResult<String> {
        let name = self.profile.name.clone();
        let today = today(self.deps.clock.now(), &self.profile.zone);
        let since = today.saturating_sub(USAGE_SHOWN);
        let spent = self.deps.ledger.transact(move |ledger| ledger.spending(&name, since)).await?;
        Ok(usage::report(&spent, today, self.profile.daily_tokens))
    }

    async fn status(&self) -> String {
        let summary = match self.deps.summaries.get(&self.profile.name) {
            Some(store) => timeout(STATUS_TIMEOUT, store.send(Summarize(self.session.clone())))
                .await
                .ok()
                .and_then(Result::ok),
            None => None,
        };
        let session = match summary {
            Some(Ok(Some(it))) => {
                format!("{} ({} turns, {} mirrored deliveries)", it.id, it.own_turns, it.mirrors)
            }
            Some(Ok(None)) => "starts with this message".into(),
            Some(Err(error)) => format!("cannot be read: {error}"),
            None => "cannot be read just now".into(),
        };
        let model = self
            .profile
            .model
            .as_ref()
            .map_or_else(|why| format!("none: {why}"), |model| model.name().into());
        let place = &self.message.place;
        let home = if self.bot.home().as_ref() == Some(&place.chat.id) { " (home channel)" } else { "" };
        format!("Profile: {}\nChat: {place}{home}\nSession: {session}\nModel: {model}", self.profile.name)
    }
}
