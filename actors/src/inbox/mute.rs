//! `/mute` and `/unmute`.

use super::{AdmittedMessage, name_of_sender};
use crate::model::alert::label_mute::{LabelMute, Matcher, MuteSelection, selector};
use crate::model::event::{State, Work};
use crate::model::route::Route;
use crate::model::text::one_line;
use crate::model::time::after;
use crate::model::time::moment::format_local;
use crate::mutes::{mute_length_and_reason, route_end_text};
use crate::ports::{Mute, StoreResult};

const NAME_CHARS: usize = 100;

impl AdmittedMessage<'_> {
    /// `arguments` are a route, labels or both, and then perhaps a time and a reason. With none, this lists the mutes.
    pub(super) async fn mute(&self, arguments: &str) -> StoreResult<Work> {
        let MuteSelection { route: name, matchers, rest } = match MuteSelection::parse(arguments) {
            Ok(selection) => selection,
            Err(mistake) => return Ok(self.say(format!("Nothing was muted: {mistake}."))),
        };
        let route = name.and_then(|name| self.deps.routes.get(&self.profile.name, name));
        if let (Some(name), None) = (name, &route) {
            return Ok(self.say(format!("There is no route '{}'.", one_line(name, NAME_CHARS))));
        }
        if !matchers.is_empty() {
            return Ok(self.say(self.mute_labels(route.as_deref(), matchers, rest).await?));
        }
        let Some(route) = route else { return Ok(self.say(self.list("mute ROUTE 2h").await?)) };
        let name = &route.name;
        let delivers_here = self
            .deps
            .profiles
            .audience_of(&route)
            .await
            .iter()
            .any(|it| it.place.chat == self.message.place.chat);
        Ok(self.say(match mute_length_and_reason(rest) {
            _ if !self.may_change(delivers_here && !route.is_routed()).await => "You may not mute that route. Ask whoever runs this bot.".into(),
            Err(advice) => format!("Nothing was muted: {advice}."),
            Ok((length, reason)) => {
                let mute = self.deps.mutes.mute(&route, length, Some(self.message.place.clone())).await?;
                self.deps.mutes.announce(&mute, &name_of_sender(self.deps, &self.message), reason).await?;
                let until = format_local(mute.until, &self.profile.zone);
                let slash = self.slash();
                format!("🔕 Route '{name}' is muted until {until}. Its events are kept. To end that sooner: {slash}unmute {name}")
            }
        }))
    }

    async fn mute_labels(
        &self,
        route: Option<&Route>,
        matchers: Vec<Matcher>,
        rest: &str,
    ) -> StoreResult<String> {
        if route.is_some_and(|route| !route.tracks_alerts()) {
            return Ok("That route has no alert setting, so its events have no labels. Mute the whole route instead.".into());
        }
        let (length, reason) = match mute_length_and_reason(rest) {
            Ok(both) => both,
            Err(advice) => return Ok(format!("Nothing was muted: {advice}.")),
        };
        let here = &self.message.place;
        let mute = LabelMute {
            profile: self.profile.name.clone(),
            route: route.map(|route| route.name.clone()),
            matchers,
            until: after(self.deps.clock.now(), length),
            by: one_line(&name_of_sender(self.deps, &self.message), NAME_CHARS),
            reason: reason.into(),
            told: vec![here.clone()],
        };
        // As for a whole route, it is harmless if each event comes here. With rules or no route, it reaches other teams.
        let affected = self.deps.mutes.chats_affected_by(&mute).await;
        let is_harmless = route.is_some_and(|route| !route.is_routed())
            && affected.iter().any(|place| place.chat == here.chat);
        if !self.may_change(is_harmless).await {
            return Ok("You may not mute those alerts. Ask whoever runs this bot.".into());
        }
        let selector = mute.selector();
        let until = format_local(mute.until, &self.profile.zone);
        let slash = self.slash();
        Ok(if self.deps.mutes.mute_labels(mute).await? {
            format!(
                "🔕 The alerts that match {selector} are muted until {until}. To end that sooner: {slash}unmute {selector}"
            )
        } else {
            format!("There are too many mutes already. End some with {slash}unmute.")
        })
    }

    /// Anyone who may talk to the bot may end a mute. It need not be named if it is the only one.
    pub(super) async fn unmute(&self, name: &str) -> StoreResult<Work> {
        let mutes = self.mutes().await?;
        let label_mutes = self.deps.mutes.label_mutes(&self.profile.name).await?;
        let is_only_one = name.is_empty() && mutes.len() + label_mutes.len() == 1;
        let wanted = MuteSelection::parse(name).ok().map(|it| selector(it.route, &it.matchers));
        if let Some(mut mute) =
            label_mutes.into_iter().find(|it| is_only_one || Some(it.selector()) == wanted)
        {
            mute.told.retain(|place| *place != self.message.place);
            let answer = mute.end_text();
            self.deps.mutes.unmute_labels(mute).await?;
            return Ok(self.say(answer));
        }
        let Some(mute) = mutes.iter().find(|mute| mute.route == name || is_only_one) else {
            return Ok(self.say(self.list("unmute ROUTE").await?));
        };
        let is_told_here = self.deps.mutes.audience(mute).await.contains(&self.message.place);
        Ok(match self.deps.mutes.unmute(&mute.route).await? {
            Some(_) if is_told_here => {
                Work::End(State::Silent, "the notice of the mute's end is the answer".into())
            }
            Some(ended) => self.say(route_end_text(&ended)),
            // The mute has ended by itself meanwhile.
            None => self.say(self.list("unmute ROUTE").await?),
        })
    }

    async fn mutes(&self) -> StoreResult<Vec<Mute>> {
        let all = self.deps.mutes.all().await?;
        Ok(all.into_iter().filter(|mute| mute.profile == self.profile.name).collect())
    }

    async fn list(&self, usage: &str) -> StoreResult<String> {
        let line = |it: &Mute| {
            format!(
                "'{}' is muted until {}: {} event(s).\n",
                it.route,
                format_local(it.until, &self.profile.zone),
                it.events
            )
        };
        let label_line = |it: &LabelMute| {
            let reason = if it.reason.is_empty() { ".".into() } else { format!(": {}", it.reason) };
            let until = format_local(it.until, &self.profile.zone);
            format!("{} is muted until {until} by {}{reason}\n", it.selector(), it.by)
        };
        let mut listed: String = self.mutes().await?.iter().map(line).collect();
        listed.extend(self.deps.mutes.label_mutes(&self.profile.name).await?.iter().map(label_line));
        if listed.is_empty() {
            listed = "No route is muted.\n".into();
        }
        Ok(format!("{listed}Write: {}{usage}", self.slash()))
    }
}
