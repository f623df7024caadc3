//! Reads a job's `deliver` and `origin` into the chats that get its output.

use hermes_actors::model::cron::JobTarget;
use hermes_actors::model::message::place::{Place, split_target};
use serde_json::Value;

use super::JobReader;
use crate::config::node::Node;
use crate::config::routes::{Audience, Destinations, Reach};
use crate::problems::{ProblemKind, Severity};

/// The target `local` with no chat id means that the output goes to no chat.
const LOCAL: &str = "local";

/// The chat in which a job was made.
struct OriginChat {
    platform: String,
    id: String,
}

fn read_origin_chat(origin: &Node) -> Option<OriginChat> {
    let platform = origin.get("platform").text();
    let id = origin.get("chat_id").text();
    Some(OriginChat { platform: platform?, id: id? })
}

impl JobReader {
    /// Returns where a target delivers according to the files, or `None` if it needs a home channel and they name
    /// none.
    pub(crate) fn place_of(&self, target: &JobTarget) -> Option<Place> {
        let platform = target.platform.as_str();
        let (chat, home_thread) = match &target.chat {
            Some(chat) => (chat, None),
            None => (self.homes.get(platform)?, self.settings.home_threads.get(platform)),
        };
        let thread = target.thread.as_ref().or(home_thread).map(String::as_str);
        Some(Place::new(&self.config.home.profile, platform, chat, thread))
    }

    pub(super) fn targets(&self, job: &Node) -> Vec<JobTarget> {
        let deliver = job.get("deliver");
        let origin = job.get("origin");
        let attach_to_session = job.get("attach_to_session").raw().and_then(Value::as_bool);
        let mirrors = attach_to_session.unwrap_or(self.settings.mirrors);
        let origin_chat = read_origin_chat(&origin);
        let mut targets = Vec::new();
        for written in deliver.list() {
            let (platform, chat, thread) = split_target(&written);
            match (platform.to_lowercase().as_str(), &origin_chat) {
                (LOCAL, _) if chat.is_none() => {}
                ("all", _) => {
                    for (name, _) in self.private_platforms() {
                        targets.push(JobTarget { is_optional: true, ..self.target(name, None, None, false) });
                    }
                }
                ("origin", Some(made_in)) => {
                    let thread = origin.get("thread_id").text();
                    targets.push(self.target(&made_in.platform, Some(made_in.id.clone()), thread, mirrors));
                }
                // As in Python Hermes, the chat that made the job stands in for a missing home channel.
                (platform, Some(made_in))
                    if chat.is_none() && made_in.platform == platform && self.lacks_home(platform) =>
                {
                    let thread = thread.or(origin.get("thread_id").text());
                    targets.push(self.target(platform, Some(made_in.id.clone()), thread, mirrors));
                }
                // No chat made the job, so it goes to the first platform, preferring one with a home channel.
                ("origin", None) => {
                    if let Some((name, _)) = self.private_platforms().min_by_key(|(_, reach)| !reach.has_home)
                    {
                        targets.push(self.target(name, None, None, mirrors));
                    }
                }
                (platform, _)
                    if self.is_reachable(&deliver, platform, chat.as_deref(), thread.as_deref()) =>
                {
                    if chat.is_none() {
                        self.note_other_origin(&deliver, platform, origin_chat.as_ref());
                    }
                    let is_origin = origin_chat.as_ref().is_some_and(|made_in| {
                        made_in.platform == platform && Some(&made_in.id) == chat.as_ref()
                    });
                    let mirrors =
                        if chat.is_none() || is_origin { mirrors } else { attach_to_session == Some(true) };
                    targets.push(self.target(platform, chat, thread, mirrors));
                }
                _ => {}
            }
        }
        targets
    }

    fn target(
        &self,
        platform: &str,
        chat: Option<String>,
        thread: Option<String>,
        mirrors: bool,
    ) -> JobTarget {
        let default_thread =
            if platform == "telegram" { self.settings.telegram_thread.clone() } else { None };
        JobTarget {
            platform: platform.into(),
            chat,
            thread: thread.or(default_thread),
            mirrors: mirrors && self.has_audience(platform, Audience::Chat),
            is_optional: false,
        }
    }

    /// Returns the platforms that a job may reach without naming them, which excludes `local`, pagers and public ones.
    fn private_platforms(&self) -> impl Iterator<Item = (&&'static str, &Reach)> {
        let platforms = self.profile.platforms.iter();
        let must_be_named =
            |name| [Audience::Public, Audience::Paged].into_iter().any(|it| self.has_audience(name, it));
        platforms.filter(move |(name, _)| **name != LOCAL && !must_be_named(name))
    }

    fn has_audience(&self, platform: &str, audience: Audience) -> bool {
        self.known_platforms.iter().any(|it| it.name == platform && it.audience == audience)
    }

    fn lacks_home(&self, platform: &str) -> bool {
        self.profile.platforms.get(platform).is_some_and(|reach| !reach.has_home)
    }

    /// Notes when the job goes to the home channel although another chat made it. Otherwise a private reminder
    /// could move to the team's chat unnoticed.
    fn note_other_origin(&self, deliver: &Node, platform: &str, origin: Option<&OriginChat>) {
        if let Some(OriginChat { platform: made_on, id: made_in }) = origin
            && made_on == platform
            && self.homes.get(platform).is_some_and(|home| home != made_in)
        {
            deliver.note(format!(
                "this is the home channel, but Python Hermes 0.19 would use the chat that made the job, {made_in}. \
                 To deliver to that chat, write origin"
            ));
        }
    }

    /// Returns false only if the platform is unknown. A platform that is not set up yet just gets a warning.
    fn is_reachable(&self, node: &Node, platform: &str, chat: Option<&str>, thread: Option<&str>) -> bool {
        let profile = &self.config.home.profile;
        let destinations = Destinations {
            known: self.known_platforms.clone(),
            served: [(profile.clone(), self.profile.clone())].into(),
        };
        if chat.is_none()
            && self.lacks_home(platform)
            && let Some(info) = destinations.info(platform)
        {
            let advice = info.home_advice();
            let message =
                format!("{platform} has no home channel yet. {advice}, or name a chat as {platform}:ID");
            node.report(Severity::Warning, ProblemKind::NoHomeChannel, message);
        }
        let of_chat = chat.and_then(|id| destinations.chat_complaint(profile, platform, id));
        if let Some(complaint) = of_chat.or(thread.and_then(|id| destinations.thread_complaint(platform, id)))
        {
            node.error::<()>(complaint);
        }
        destinations.platform(node, platform, profile).is_some()
    }
}
