//! A muted route's events are kept and not sent. When the mute ends, the route's chats hear how many there were,
//! and the alerts that still fire are posted.

mod labels;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::alerts::muting;
use crate::ledger::{Ledger, Transaction, Wakeup};
use crate::model::alert::words::MAX_NAME_CHARS;
use crate::model::cron::schedule::duration;
use crate::model::message::place::Place;
use crate::model::names::ProfileName;
use crate::model::route::Route;
use crate::model::route::routing::Destination;
use crate::model::text::one_line;
use crate::model::time::after;
use crate::model::time::moment::format_local;
use crate::notices::{Notice, Notices};
use crate::ports::{Clock, Mute, StoreResult};
use crate::profile::Profiles;
use crate::routes::Routes;
use crate::runtime::SWEEP_INTERVAL;

const MAX_REASON_CHARS: usize = 300;
const DEFAULT_MUTE: Duration = Duration::from_secs(3600);
/// This limit keeps a mute from being forgotten for good.
const LONGEST_MUTE: Duration = Duration::from_secs(30 * 86_400);

/// Reads the length of a mute as a person writes it. Blank text means the default.
pub fn mute_length(text: &str) -> Result<Duration, &'static str> {
    let length = if text.trim().is_empty() { Some(DEFAULT_MUTE) } else { duration(&text.to_lowercase()) };
    length
        .filter(|it| !it.is_zero() && *it <= LONGEST_MUTE)
        .ok_or("give a time of up to 30 days with its unit, such as 30m or 2h")
}

/// Like `length_and_reason`, for what follows a mute's route and labels. A misplaced label must not pass for the
/// reason, or far more would be muted than was meant.
pub(crate) fn mute_length_and_reason(text: &str) -> Result<(Duration, &str), &'static str> {
    let is_label = |word: &str| word.split_once('=').is_some_and(|(name, _)| !name.contains("://"));
    if text.split_whitespace().any(is_label) {
        return Err("write each label as NAME=VALUE with no spaces, and before the time, as in team=db 2h");
    }
    length_and_reason(text)
}

/// Splits text into a length and the reason that follows it. Blank text means the default length. A reason with no
/// length before it is refused, since it may be a mistyped label or length.
pub(crate) fn length_and_reason(text: &str) -> Result<(Duration, &str), &'static str> {
    let text = text.trim();
    let text =
        text.split_once(' ').filter(|(word, _)| word.eq_ignore_ascii_case("for")).map_or(text, |it| it.1);
    // A length may be several words, as in `2 hours` or `1h 30m`.
    let word_ends: Vec<_> = text.match_indices(char::is_whitespace).map(|(at, _)| at).take(2).collect();
    let ends = word_ends.into_iter().chain([text.len()]).rev();
    let mut splits = ends.filter_map(|end| Some((mute_length(&text[..end]).ok()?, text[end..].trim())));
    splits.next().ok_or(
        "give a time of up to 30 days with its unit, such as 30m or 2h. Labels such as team=db go before it, \
         and a reason after it",
    )
}

pub struct Mutes {
    pub(crate) ledger: Ledger,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) routes: Arc<Routes>,
    pub(crate) profiles: Profiles,
    pub(crate) notices: Notices,
}

impl Mutes {
    /// Mutes the route, and its events that are still waiting. If the route has no chat of its own, `asked_in`
    /// hears when the mute ends.
    pub async fn mute(&self, route: &Route, length: Duration, asked_in: Option<Place>) -> StoreResult<Mute> {
        let until = after(self.clock.now(), length);
        let mute =
            Mute { profile: route.profile.clone(), route: route.name.clone(), until, events: 0, asked_in };
        let stored = self.ledger.transact(move |ledger| {
            ledger.wake(Wakeup::AllLanes);
            ledger.wake(Wakeup::Routes);
            ledger.mute(&mute)
        });
        let stored = stored.await?;
        tracing::warn!(route = %route.name, "Muted until {until}");
        Ok(stored)
    }

    /// Returns the mute that it ended, or `None` if the route was not muted.
    pub async fn unmute(&self, route: &str) -> StoreResult<Option<Mute>> {
        match self.all().await?.iter().find(|mute| mute.route == route) {
            Some(mute) => self.end(mute, Timestamp::MAX).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn all(&self) -> StoreResult<Vec<Mute>> {
        self.ledger.transact(|ledger| ledger.mutes()).await
    }

    /// Ends the mutes whose time is up, and returns when to look again.
    pub(crate) async fn end_due(&self) -> Option<Timestamp> {
        let now = self.clock.now();
        let mutes = self.ledger.transact_with_retry(|ledger| ledger.mutes()).await;
        for mute in mutes.iter().filter(|mute| mute.until <= now) {
            if self.end(mute, now).await.is_err() {
                return Some(after(now, SWEEP_INTERVAL));
            }
        }
        let next_of_labels = self.end_due_label_mutes().await;
        mutes.iter().map(|mute| mute.until).filter(|until| *until > now).chain(next_of_labels).min()
    }

    /// Tells the route's chats who has muted it, and why. The chat in which the mute was asked for has its answer.
    pub async fn announce(&self, mute: &Mute, by: &str, reason: &str) -> StoreResult<()> {
        let mut audience = self.audience(mute).await;
        audience.retain(|place| Some(place) != mute.asked_in.as_ref());
        let what = format!("route '{}'", mute.route);
        let text = self.start_notice(&mute.profile, &what, mute.until, by, reason);
        let route = mute.route.clone();
        self.ledger.transact(move |ledger| tell(ledger, &route, "muted", &audience, &text)).await
    }

    fn start_notice(
        &self,
        profile: &ProfileName,
        what: &str,
        until: Timestamp,
        by: &str,
        reason: &str,
    ) -> String {
        let until = format_local(until, &self.profiles.zone(profile));
        let reason = if reason.is_empty() { ".".into() } else { format!(": {}", self.cleaned(reason)) };
        format!("🔕 {} has muted {what} until {until}{reason}", one_line(by, MAX_NAME_CHARS))
    }

    fn cleaned(&self, reason: &str) -> String {
        one_line(&self.routes.scrubber().text(reason), MAX_REASON_CHARS)
    }

    /// `if_due_by` spares a mute that someone has extended since it was read.
    async fn end(&self, mute: &Mute, if_due_by: Timestamp) -> StoreResult<Option<Mute>> {
        let audience = self.audience(mute).await;
        let name = mute.route.clone();
        let end = self.ledger.transact(move |ledger| {
            let Some(ended) = ledger.unmute(&name, if_due_by)? else { return Ok(None) };
            let text = route_end_text(&ended);
            let line = text.clone();
            ledger.log_after_commit(move || tracing::info!("{line}"));
            tell(ledger, &name, "unmuted", &audience, &text)?;
            muting::release(ledger, &ended.profile, Some(&name), |_| true)?;
            Ok(Some(ended))
        });
        end.await
    }

    /// Returns the places that hear when the mute begins and ends.
    pub(crate) async fn audience(&self, mute: &Mute) -> Vec<Place> {
        let Some(route) = self.routes.get(&mute.profile, &mute.route) else {
            return Vec::from_iter(mute.asked_in.clone());
        };
        let own_chats = self.chats_of(&route).await;
        if own_chats.is_empty() {
            return Vec::from_iter(mute.asked_in.clone().or_else(|| self.notices.last_resort(&route)));
        }
        own_chats
    }

    /// Returns the route's own chats, and those of the people whom its rules name just now.
    async fn chats_of(&self, route: &Route) -> Vec<Place> {
        let mut places: Vec<_> =
            self.profiles.audience_of(route).await.into_iter().map(|it| it.place).collect();
        let roster = self.routes.roster(&route.profile);
        self.profiles.with_directory(&route.profile, &roster, self.clock.now(), |directory| {
            for destination in route.destinations() {
                let Destination::Responder { who, mirror } = destination else { continue };
                for recipient in directory.recipients(who, *mirror).into_iter().flatten() {
                    if !places.contains(&recipient.place) {
                        places.push(recipient.place);
                    }
                }
            }
        });
        places
    }
}

fn tell(
    ledger: &mut Transaction,
    route: &str,
    event_type: &str,
    places: &[Place],
    text: &str,
) -> StoreResult<()> {
    places
        .iter()
        .try_for_each(|place| Notice::new(route, event_type, place.clone(), text.into()).enqueue(ledger))
}

pub(crate) fn route_end_text(Mute { profile, route, events, .. }: &Mute) -> String {
    let mut text = format!("🔔 Route '{route}' is no longer muted. {events} event(s) came meanwhile.");
    if *events > 0 {
        text +=
            &format!(" To see them: hermes{} deliveries list --route {route} --state muted", profile.flag());
    }
    text
}
