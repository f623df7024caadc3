//! Everything that belongs to one profile. A profile borrows nothing from another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::RwLock;

#[doc(hidden)]
pub use crate::compat::profile::*;
use crate::model::cron::CronJob;
use crate::model::message::place::Chat;
use crate::model::names::ProfileName;
use crate::model::oncall::{Directory, Roster};
use crate::model::route::Route;
use crate::model::route::target::{Recipient, TargetError};
use crate::model::secret::Secret;
use crate::model::session::access::Access;
use crate::ports::{JobStore, Model, Models, PictureHosts, Platform, ProfileFiles, ToolServer};

pub struct Profile {
    pub name: ProfileName,
    /// The profile's bots, by the name of their platform.
    pub channels: BTreeMap<String, Bot>,
    /// The error says why the profile has no model.
    pub model: Result<Arc<dyn Model>, String>,
    /// These are asked in turn when a model fails.
    pub fallbacks: Vec<Arc<dyn Model>>,
    pub models: Arc<dyn Models>,
    pub tool_servers: Vec<Arc<dyn ToolServer>>,
    /// The servers that a platform's chats may use. A platform that is not listed gets them all.
    pub chat_servers: BTreeMap<String, Vec<String>>,
    /// How many replies with tool calls one run may have.
    pub max_steps: usize,
    /// How long a run may go on using tools.
    pub tool_time: Duration,
    /// Once the profile has spent this many tokens in a day, its routes and jobs stop using models.
    pub daily_tokens: Option<u64>,
    pub jobs: Arc<dyn JobStore>,
    pub picture_hosts: Arc<dyn PictureHosts>,
    /// How long a person waits for an answer before being told that the model failed.
    pub model_deadline: Duration,
    /// Webhooks, chats and jobs may each have this many runs in flight.
    pub run_slots: usize,
    /// A model's answer is cut at this length.
    pub max_answer_bytes: usize,
    pub zone: TimeZone,
    pub sharing: Sharing,
    pub mirror_retention: Option<Duration>,
    /// These are masked in outside text before it is stored.
    pub secrets: Vec<Secret>,
    pub files: Arc<dyn ProfileFiles>,
}

/// Says where each member of a chat has a session of their own.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    pub per_user_in_groups: bool,
    pub per_user_in_threads: bool,
}

impl Profile {
    /// Returns where deliveries to a platform go if they name no chat.
    pub(crate) fn home_chat(&self, platform: &str) -> Result<Option<String>, TargetError> {
        let bot = self.channels.get(platform).ok_or_else(|| not_set_up(&self.name, platform))?;
        Ok(bot.home())
    }
}

fn not_set_up(profile: &ProfileName, platform: &str) -> TargetError {
    TargetError::NoPlatform { platform: platform.into(), profile: profile.clone() }
}

/// The profiles that this gateway serves. They are fixed at its start.
#[derive(Clone)]
pub struct Profiles(Arc<BTreeMap<ProfileName, Arc<Profile>>>);

impl Profiles {
    pub(crate) fn new(profiles: impl IntoIterator<Item = Arc<Profile>>) -> Self {
        Self(Arc::new(profiles.into_iter().map(|profile| (profile.name.clone(), profile)).collect()))
    }

    pub fn get(&self, name: &ProfileName) -> Option<&Arc<Profile>> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.0.values()
    }

    /// Returns where a profile's deliveries to a platform go if they name no chat.
    pub fn home_chat(&self, profile: &ProfileName, platform: &str) -> Result<Option<String>, TargetError> {
        self.get(profile).ok_or_else(|| not_set_up(profile, platform))?.home_chat(platform)
    }

    /// Calls `work` with what is known at `now` of the profile's chats and people.
    pub(crate) fn with_directory<T>(
        &self,
        profile: &ProfileName,
        roster: &Roster,
        now: Timestamp,
        work: impl FnOnce(Directory) -> T,
    ) -> T {
        let homes = |platform: &str| self.home_chat(profile, platform);
        work(Directory { profile, homes: &homes, roster, now })
    }

    /// A profile that is not served has UTC.
    pub fn zone(&self, profile: &ProfileName) -> TimeZone {
        self.get(profile).map_or(TimeZone::UTC, |profile| profile.zone.clone())
    }

    pub(crate) fn bot(&self, chat: &Chat) -> Option<&Bot> {
        self.get(&chat.profile)?.channels.get(&chat.platform)
    }

    /// Finds a profile's job by its id or its name.
    pub(crate) async fn find_job(&self, profile: &ProfileName, wanted: &str) -> Result<CronJob, String> {
        let profile = self.get(profile).ok_or_else(|| format!("profile '{profile}' is not served"))?;
        profile.find_job(wanted).await
    }

    /// Returns the chats that hear about a route itself, such as the end of its mute. These are its targets, or its
    /// cron job's, if people read them and they do not depend on a payload.
    pub(crate) async fn audience_of(&self, route: &Route) -> Vec<Recipient> {
        let Some(profile) = self.get(&route.profile) else { return Vec::new() };
        let mut recipients = route.fixed_recipients(&|platform| profile.home_chat(platform));
        if let Some(wanted) = route.cron_job()
            && let Ok(job) = profile.find_job(wanted).await
        {
            recipients = profile.job_recipients(&job.task).reached;
        }
        recipients
            .retain(|it| self.bot(&it.place.chat).is_some_and(|bot| bot.platform.traits().takes_notices));
        recipients
    }
}

/// A profile's presence on one platform.
pub struct Bot {
    pub platform: Arc<dyn Platform>,
    pub access: Access,
    home: RwLock<HomeChannel>,
}

#[derive(Clone)]
struct HomeChannel {
    chat: Option<String>,
    /// Only cron jobs use this thread.
    thread: Option<String>,
}

impl Bot {
    pub fn new(platform: Arc<dyn Platform>, access: Access, home: Option<String>) -> Self {
        Self { platform, access, home: RwLock::new(HomeChannel { chat: home, thread: None }) }
    }

    /// Jobs that name no chat go to this thread of the home channel.
    pub fn with_home_thread(mut self, thread: Option<String>) -> Self {
        self.home.get_mut().thread = thread;
        self
    }

    /// Returns where deliveries go that name no chat.
    pub fn home(&self) -> Option<String> {
        self.home.read().chat.clone()
    }

    pub(crate) fn home_thread(&self) -> Option<String> {
        self.home.read().thread.clone()
    }

    /// This forgets the thread, which belonged to the old home channel.
    pub fn set_home(&self, chat: &str) {
        *self.home.write() = HomeChannel { chat: Some(chat.into()), thread: None };
    }
}
