//! `notify_failures`: the operator hears once when an outage begins, and once when it ends.
//!
//! A notice is committed together with the fact that it reports. Of many outages with one cause, the first is
//! reported at once and the others are counted.

mod notice;
mod outage;

use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use self::notice::Notice;
use self::outage::Cause;
pub(crate) use self::outage::Outage;
use crate::ledger::{Transaction, Wakeup};
use crate::model::event::{Kind, Origin};
use crate::model::message::notice_group::NoticeGroup;
use crate::model::message::place::{Chat, Place};
use crate::model::names::{EventId, ProfileName};
use crate::model::route::Route;
use crate::ports::{SetAside, StoreResult};
use crate::profile::Profiles;

#[derive(Clone, Debug)]
pub struct NoticeTarget {
    pub profile: ProfileName,
    pub platform: String,
    /// `None` means the home channel.
    pub chat: Option<String>,
    pub thread: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Notices {
    target: Option<Arc<NoticeTarget>>,
    profiles: Profiles,
}

impl Notices {
    pub fn new(target: Option<NoticeTarget>, profiles: Profiles) -> Self {
        Self { target: target.map(Arc::new), profiles }
    }

    pub fn report_failing(&self, ledger: &mut Transaction, outage: Outage, detail: &str) -> StoreResult<()> {
        if self.target.is_none() || !ledger.set_outage(&outage.key(), true)? {
            return Ok(());
        }
        self.report_change(ledger, &outage, true, format!("⚠️ {} is failing: {detail}", outage.subject()))
    }

    pub fn report_recovered(&self, ledger: &mut Transaction, outage: Outage) -> StoreResult<()> {
        if self.target.is_none() || !ledger.set_outage(&outage.key(), false)? {
            return Ok(());
        }
        let mut text = format!("✅ {} has recovered.", outage.subject());
        if let Outage::DeadLetters(..) = outage {
            text += " To resend what died: hermes deliveries replay --dead";
        }
        self.report_change(ledger, &outage, false, text)
    }

    /// Reports that an event has become a dead letter, on its way to `chat` or before it had one.
    pub fn report_dead(
        &self,
        ledger: &mut Transaction,
        event: EventId,
        origin: &Origin,
        chat: Option<&Chat>,
        reason: &str,
    ) -> StoreResult<()> {
        if origin.kind == Kind::Notice {
            let line = format!("{}: a notice could not be sent: {reason}", origin.route);
            ledger.log_after_commit(move || tracing::error!(%event, "{line}"));
            // The operator has not heard of the outage, so its next failure is reported, with fresher news.
            if let Some(key) = ledger.outage_of(event)? {
                ledger.forget_outage(&key)?;
            }
            ledger.abandon(event, "a notice is not kept for replay")?;
            return Ok(());
        }
        let route = origin.route.clone();
        let line = dead_letter_line(event, reason);
        ledger.log_after_commit(move || tracing::error!(%event, %route, "{line}"));
        let detail =
            format!("{event} is a dead letter: {reason}\n\nSee: hermes deliveries list --state dead");
        self.report_failing(ledger, Outage::DeadLetters(origin, chat), &detail)
    }

    pub fn report_set_aside(
        &self,
        ledger: &mut Transaction,
        &SetAside { event, ref reason }: &SetAside,
    ) -> StoreResult<()> {
        let line = dead_letter_line(event, reason);
        ledger.log_after_commit(move || tracing::error!(%event, "{line}"));
        let detail = format!("{event} is a dead letter: {reason}\n\nSee: hermes deliveries show {event}");
        self.report_failing(ledger, Outage::UnreadableRow(event), &detail)
    }

    /// No notice can be stored while the ledger fails, so this one comes afterwards.
    pub fn report_unstored(&self, ledger: &mut Transaction, requests: u64) -> StoreResult<()> {
        let text = format!(
            "⚠️ The ledger could not store events for a while, and {requests} requests got 503. It works again. \
             Senders that do not retry, such as GitHub, need a redelivery."
        );
        self.notify(ledger, "ledger", false, text)
    }

    /// Sends the counts whose pause is over, and returns when the next is due.
    pub fn send_due_counts(&self, ledger: &mut Transaction) -> StoreResult<Option<Timestamp>> {
        let mut later = Vec::new();
        for mut group in ledger.untold_notice_groups()? {
            let is_failing = group.began > 0;
            match group.take_summary(ledger.now()) {
                Some(text) => {
                    ledger.save_notice_group(&group)?;
                    self.notify(ledger, &group.cause, is_failing, text)?;
                }
                None => later.push(group.paused_until),
            }
        }
        Ok(later.into_iter().min())
    }

    /// Returns the place that `notify_failures` names.
    pub fn operator(&self) -> Option<Place> {
        let NoticeTarget { profile, platform, chat, thread } = self.target.as_deref()?;
        let chat = chat.clone().or_else(|| self.home_chat(profile, platform))?;
        Some(Place::new(profile, platform, &chat, thread.as_deref()))
    }

    /// Returns who hears about a route that has no chat of its own: the operator, or else a home channel.
    pub fn last_resort(&self, route: &Route) -> Option<Place> {
        self.operator().or_else(|| {
            route.targets.iter().find_map(|target| {
                let home = self.home_chat(&route.profile, &target.platform)?;
                Some(Place::new(&route.profile, &target.platform, &home, None))
            })
        })
    }

    fn home_chat(&self, profile: &ProfileName, platform: &str) -> Option<String> {
        self.profiles.home_chat(profile, platform).ok().flatten()
    }

    /// Sends the notice that an outage began or ended, or counts it with others of its cause.
    fn report_change(
        &self,
        ledger: &mut Transaction,
        outage: &Outage,
        is_failing: bool,
        text: String,
    ) -> StoreResult<()> {
        if let Some(Cause { key, subject }) = outage.cause() {
            let known = ledger.notice_group(&key)?;
            let mut group = known.unwrap_or(NoticeGroup { cause: key, subject, ..NoticeGroup::default() });
            let was_counting = group.has_news();
            let is_sent_now = group.add(&outage.key(), is_failing, &text, ledger.now());
            ledger.save_notice_group(&group)?;
            if group.has_news() && !was_counting {
                ledger.wake(Wakeup::NoticeCounts);
            }
            if !is_sent_now {
                return Ok(());
            }
        }
        self.notify(ledger, &outage.key(), is_failing, text)
    }

    fn notify(
        &self,
        ledger: &mut Transaction,
        outage: &str,
        is_failing: bool,
        text: String,
    ) -> StoreResult<()> {
        let Some(target) = &self.target else { return Ok(()) };
        let Some(place) = self.operator() else {
            let line = format!("notify_failures: {} has no home channel for this: {text}", target.platform);
            ledger.log_after_commit(move || tracing::warn!("{line}"));
            return Ok(());
        };
        let event_type = if is_failing { "failing" } else { "recovered" };
        Notice { outage: Some(outage), ..Notice::new("notify_failures", event_type, place, text) }
            .enqueue(ledger)
    }
}

fn dead_letter_line(event: EventId, reason: &str) -> String {
    format!("Dead letter: {reason}. See: hermes deliveries show {event}")
}
