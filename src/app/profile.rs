//! Reads one profile's settings, and builds the profile's adapters from them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::names::ProfileName;
use hermes_actors::model::route::target::TargetError;
use hermes_actors::model::secret::Secret;
use hermes_actors::model::session::command::sethome_on;
use hermes_actors::ports::{Model, ProfileFiles, ToolServer};
use hermes_actors::profile::{Bot, Profile, Sharing};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::agent::{AgentPlan, ConfiguredModels};
use super::plan::gateway_home;
use crate::config::gateway::{days, gateway_keys};
use crate::config::routes::{DEFAULT_MODEL_DEADLINE, Reach, ServedProfile};
use crate::config::{Config, skills};
use crate::cron::{JobFiles, JobReader};
use crate::home::Home;
use crate::home::pairings::Pairings;
use crate::home::{documents, dotenv, files, home_channels};
use crate::llm;
use crate::llm::{Endpoint, Remote};
use crate::mcp::McpServer;
use crate::net::{Clients, NoClient};
use crate::picture_hosts::HttpPictureHosts;
use crate::platforms::{self, Adapter, Setup};
use crate::problems::Problems;

pub struct ProfilePlan {
    pub home: Home,
    pub platforms: BTreeMap<&'static str, Setup>,
    /// The home channel that the settings give each platform. In a cluster, `/sethome` may have replaced it.
    pub(super) configured_homes: BTreeMap<&'static str, Option<String>>,
    pub model: Result<Endpoint, String>,
    pub agent: AgentPlan,
    pub model_deadline: Duration,
    pub run_slots: usize,
    pub max_answer_bytes: usize,
    pub zone: TimeZone,
    /// The settings name no zone.
    pub(super) uses_system_zone: bool,
    pub sharing: Sharing,
    pub mirror_retention: Option<Duration>,
    instructions: Option<String>,
    config: Arc<Config>,
}

/// A bot that receives messages, and so needs a task that listens for them.
pub(super) struct BotListener {
    pub profile: ProfileName,
    pub platform: &'static str,
    pub adapter: Arc<dyn Adapter>,
}

impl ProfilePlan {
    pub fn read(config: &Arc<Config>, problems: &Problems) -> Self {
        let keys = gateway_keys(config, problems);
        let zone = config.variable("HERMES_TIMEZONE", problems).or(keys.get("timezone"));
        let named_zone = zone.text().and_then(|name| {
            TimeZone::get(&name)
                .inspect_err(|_| {
                    zone.warn(format!("'{name}' is not a time zone, so the system's zone is used. Write a name such as Europe/Berlin"))
                })
                .ok()
        });
        let instructions = config
            .variable("HERMES_EPHEMERAL_SYSTEM_PROMPT", problems)
            .or(keys.get("agent").get("system_prompt"));
        let platforms: BTreeMap<_, _> = platforms::configured(config, problems).collect();
        let mut plan = Self {
            home: config.home.clone(),
            configured_homes: platforms.iter().map(|(name, setup)| (*name, setup.home.clone())).collect(),
            platforms,
            model: llm::primary(config, problems),
            agent: AgentPlan::read(config, problems),
            config: config.clone(),
            model_deadline: keys.get("model_deadline_seconds").seconds(0.1).unwrap_or(DEFAULT_MODEL_DEADLINE),
            run_slots: keys.get("max_concurrent_runs").number(1..=1024).unwrap_or(8),
            max_answer_bytes: keys.get("max_answer_bytes").number(1000..=8 << 20).unwrap_or(64 << 10),
            uses_system_zone: named_zone.is_none(),
            zone: named_zone.unwrap_or_else(TimeZone::system),
            sharing: Sharing {
                per_user_in_groups: keys.get("group_sessions_per_user").switch().unwrap_or(true),
                per_user_in_threads: keys.get("thread_sessions_per_user").switch().unwrap_or(false),
            },
            mirror_retention: days(&keys.get("retention").get("mirrors_days"), 90.0),
            instructions: instructions.verbatim(),
        };
        for (name, setup) in &mut plan.platforms {
            if let Some(chat) = home_channels::chosen(&plan.home, name, setup.home.as_deref()) {
                setup.home = Some(chat);
                plan.agent.cron.home_threads.remove(name);
            }
        }
        plan
    }

    pub(super) fn config(&self) -> Arc<Config> {
        self.config.clone()
    }

    pub(super) fn log_bots_and_model(&self) {
        let profile = &self.home.profile;
        for (name, Setup { home, .. }) in self.platforms.iter().filter(|(_, setup)| setup.token.is_some()) {
            let home = home.clone().unwrap_or_else(|| format!("not set (send {})", sethome_on(name)));
            tracing::info!(%profile, "Bot: {name}, home channel {home}");
        }
        match &self.model {
            Ok(endpoint) => tracing::info!(%profile, "Model: {} ({})", endpoint.model, endpoint.provider),
            Err(why_none) => tracing::info!(%profile, "Model: none ({why_none})"),
        }
    }

    /// Reads a profile for a command. Mistakes are ignored here, since `config check` reports them.
    pub fn of(home: &Home) -> Self {
        let ignored_problems = Problems::default();
        Self::read(
            &Config::read(home, gateway_home(home) == *home, &ignored_problems).into(),
            &ignored_problems,
        )
    }

    /// Returns where deliveries to a platform go if they name no chat.
    pub fn home_chat(&self, platform: &str) -> Result<Option<String>, TargetError> {
        let missing =
            || TargetError::NoPlatform { platform: platform.into(), profile: self.home.profile.clone() };
        self.platforms.get(platform).map(|setup| setup.home.clone()).ok_or_else(missing)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let tokens = self.platforms.values().flat_map(|setup| setup.token.iter().chain(&setup.secrets));
        tokens.chain(self.model.iter().flat_map(Endpoint::secrets)).chain(self.agent.secrets())
    }

    pub(super) fn served(&self) -> ServedProfile {
        let reach = |setup: &Setup| Reach { has_home: setup.home.is_some(), chats: setup.chats.clone() };
        ServedProfile {
            platforms: self.platforms.iter().map(|(name, setup)| (*name, reach(setup))).collect(),
            has_model: self.model.is_ok() || !self.agent.fallbacks.is_empty(),
            zone: self.zone.clone(),
            capabilities: self.agent.capabilities.clone(),
        }
    }

    pub fn job_reader(&self) -> JobReader {
        JobReader {
            config: self.config.clone(),
            settings: self.agent.cron.clone(),
            zone: self.zone.clone(),
            known_platforms: platforms::all(),
            profile: self.served(),
            homes: self
                .platforms
                .iter()
                .filter_map(|(name, setup)| Some((*name, setup.home.clone()?)))
                .collect(),
        }
    }

    /// Builds the profile, and adds its bots to `bots` so that the caller can start their listeners.
    pub(super) fn open(
        self,
        clients: &Arc<Clients>,
        bots: &mut Vec<BotListener>,
    ) -> Result<Profile, NoClient> {
        let profile = self.home.profile.clone();
        let jobs = JobFiles::new(self.job_reader().into(), super::databases::ledger_reports_for_profile);
        let secrets = self.secrets().cloned().collect();
        let mut bots_by_platform = BTreeMap::new();
        for (name, Setup { access, home, token, polls, open, .. }) in self.platforms {
            let adapter = open(clients)?;
            let thread = self.agent.cron.home_threads.get(name).cloned();
            bots_by_platform
                .insert(name.into(), Bot::new(adapter.clone(), access, home).with_home_thread(thread));
            if token.is_some() || polls {
                bots.push(BotListener { profile: profile.clone(), platform: name, adapter });
            }
        }
        let open_model = |endpoint| Remote::open(endpoint, clients).map(|it| Arc::new(it) as Arc<dyn Model>);
        let open_server = |settings| Arc::new(McpServer::new(settings, clients)) as Arc<dyn ToolServer>;
        let model = match self.model {
            Ok(endpoint) => Ok(open_model(endpoint)?),
            Err(why_none) => Err(why_none),
        };
        Ok(Profile {
            name: profile,
            channels: bots_by_platform,
            model,
            fallbacks: self.agent.fallbacks.into_iter().map(open_model).collect::<Result<_, _>>()?,
            picture_hosts: Arc::new(HttpPictureHosts {
                config: self.config.clone(),
                clients: clients.clone(),
            }),
            models: Arc::new(ConfiguredModels { config: self.config, clients: clients.clone() }),
            tool_servers: self.agent.servers.into_iter().map(open_server).collect(),
            chat_servers: self.agent.chat_servers,
            max_steps: self.agent.max_steps,
            tool_time: self.agent.tool_time,
            daily_tokens: self.agent.daily_tokens,
            jobs: Arc::new(jobs),
            model_deadline: self.model_deadline,
            run_slots: self.run_slots,
            max_answer_bytes: self.max_answer_bytes,
            zone: self.zone,
            sharing: self.sharing,
            mirror_retention: self.mirror_retention,
            secrets,
            files: Arc::new(Files {
                home: self.home,
                instructions: self.instructions,
                runbooks: self.agent.capabilities.runbooks.clone(),
                configured_homes: self.configured_homes,
            }),
        })
    }
}

/// Builds each profile. `own_secrets` are the gateway's, and are masked in all of them.
pub(super) fn open_profiles(
    plans: Vec<ProfilePlan>,
    own_secrets: &[Secret],
    bots: &mut Vec<BotListener>,
) -> Result<Vec<Profile>, NoClient> {
    let clients = Arc::default();
    let open = |plan: ProfilePlan| {
        let mut profile = plan.open(&clients, bots)?;
        profile.secrets.extend_from_slice(own_secrets);
        Ok(profile)
    };
    plans.into_iter().map(open).collect()
}

struct Files {
    home: Home,
    configured_homes: BTreeMap<&'static str, Option<String>>,
    instructions: Option<String>,
    runbooks: Option<PathBuf>,
}

impl ProfileFiles for Files {
    fn persona(&self) -> Option<String> {
        let soul = files::read_text(&self.home.soul()).inspect_err(|error| {
            tracing::warn!("SOUL.md is left out of the prompt, since it cannot be read: {error}")
        });
        let parts = soul
            .iter()
            .flatten()
            .chain(&self.instructions)
            .map(|part| part.trim())
            .filter(|part| !part.is_empty());
        Some(parts.collect::<Vec<_>>().join("\n\n")).filter(|persona| !persona.is_empty())
    }

    fn skill(&self, path: &Path) -> io::Result<(String, String)> {
        skills::read(path).map(|skill| (skill.name, skill.instructions))
    }

    fn runbooks(&self) -> Option<PathBuf> {
        self.runbooks.clone()
    }

    fn list_folder(&self, folder: &Path) -> io::Result<Vec<String>> {
        crate::home::folder::list(folder)
    }

    fn read_in_folder(&self, folder: &Path, path: &str) -> io::Result<String> {
        crate::home::folder::read(folder, path)
    }

    fn save_home_chat(&self, platform: &str, chat: &str) -> io::Result<()> {
        if documents::are_shared(&self.home) {
            let replaces = self.configured_homes.get(platform).cloned().flatten();
            return home_channels::save(
                &self.home,
                platform,
                home_channels::ChosenChannel { chat: chat.into(), replaces },
            );
        }
        save_home_chat_in(&self.home.writable_dotenv(), platform, chat)
    }

    fn is_paired(&self, platform: &str, user: &str) -> io::Result<bool> {
        Ok(Pairings::new(&self.home, platform).approved()?.iter().any(|person| person.id == user))
    }

    fn pairing_code(
        &self,
        platform: &str,
        user: &str,
        name: &str,
        now: Timestamp,
    ) -> io::Result<Option<String>> {
        Pairings::new(&self.home, platform).request(user, name, now)
    }
}

/// Sets a platform's home channel in a `.env` file.
pub(super) fn save_home_chat_in(path: &Path, platform: &str, chat: &str) -> io::Result<()> {
    let name = platforms::named(platform).ok_or(io::ErrorKind::NotFound)?.home_variable;
    // The old home channel's thread is cleared, or jobs would look for that thread in the new channel.
    let thread = format!("{name}_THREAD_ID");
    let is_inherited = std::env::var_os(&thread).is_some();
    if is_inherited || files::read_text(path)?.is_some_and(|text| text.contains(&thread)) {
        dotenv::set(path, &thread, "")?;
    }
    dotenv::set(path, name, chat)
}
