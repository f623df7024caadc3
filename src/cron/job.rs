//! A job as it is written, read into what the scheduler runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::cron::{CronJob, JobTarget, Task};
use hermes_actors::model::kit::DELIVERIES;
use hermes_actors::model::place::split_target;
use hermes_actors::model::schedule::{Schedule, moment};
use hermes_actors::model::script::Script;
use hermes_actors::model::text::one_line;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{TOLD, file};
use crate::config::Config;
use crate::config::node::Node;
use crate::config::problems::{Problems, Severity};
use crate::config::routes::{Audience, Destinations, Facts, ServedProfile, paths};

/// Ends the message of a mistake that leaves a job out.
pub(super) const DOES_NOT_RUN: &str = "does not run";
/// As a target by itself it means no chat.
const LOCAL: &str = "local";
const DEFAULT_SCRIPT_TIME: Duration = Duration::from_secs(3600);
const DEFAULT_OUTPUTS_KEPT: usize = 50;
const MAX_MINUTES: f64 = 3660.0 * 1440.0;
pub(super) const HAS_NO_HOME: &str = "has no home channel yet";
const NAME_CHARS: usize = 200;
/// Fields of Python Hermes that we do not act on, with what happens instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("context_from", "the job does not see other jobs' output"),
    ("monitor_script", "the job runs every time"),
    ("monitor_url", "the job runs every time"),
    ("failure_deliver", "failures go to the job's own targets"),
];

/// The `cron:` block.
#[derive(Clone)]
pub struct CronSettings {
    pub mirrors: bool,
    pub wraps: bool,
    pub catches_up: bool,
    /// 0 for all.
    pub outputs_kept: usize,
    pub script_time: Duration,
    /// For a job that names no toolsets. `None` for every server.
    pub servers: Option<Vec<String>>,
    telegram_thread: Option<String>,
}

impl CronSettings {
    pub fn read(config: &Config, servers: Option<Vec<String>>, problems: &Problems) -> Self {
        let keys = config.root(problems).get("cron");
        keys.suspect_keys(&[
            "mirror_delivery",
            "wrap_response",
            "catch_up_missed",
            "output_retention",
            "script_timeout_seconds",
        ]);
        Self {
            mirrors: keys.get("mirror_delivery").switch().unwrap_or(false),
            wraps: keys.get("wrap_response").switch().unwrap_or(true),
            catches_up: keys.get("catch_up_missed").switch().unwrap_or(true),
            outputs_kept: keys.get("output_retention").number(0..=1_000_000).unwrap_or(DEFAULT_OUTPUTS_KEPT),
            script_time: keys.get("script_timeout_seconds").seconds(1.0).unwrap_or(DEFAULT_SCRIPT_TIME),
            servers,
            telegram_thread: config.variable("TELEGRAM_CRON_THREAD_ID", problems).text(),
        }
    }
}

/// What one profile's jobs are read against.
pub struct JobReader {
    pub config: Arc<Config>,
    pub settings: CronSettings,
    pub zone: TimeZone,
    pub known_platforms: Vec<&'static Facts>,
    pub profile: ServedProfile,
    /// The home channels that the files name, by platform.
    pub homes: BTreeMap<&'static str, String>,
}

impl JobReader {
    /// Leaves out those whose id or schedule cannot be read. Any other mistake makes the job's runs fail.
    pub fn all(&self, file: &Value, problems: &Problems) -> Vec<CronJob> {
        let mut jobs: Vec<CronJob> = Vec::new();
        let records = file["jobs"].as_array().map_or(&[][..], Vec::as_slice);
        for (index, record) in records.iter().enumerate() {
            let own = Problems::default();
            let job = self.one(record, &own);
            // One that is switched off harms nobody.
            if job.as_ref().map_or(record["enabled"] != false, |job| job.is_active) {
                problems.add_all(own);
            }
            match job {
                Some(job) if records[..index].iter().any(|earlier| file::has_id(earlier, &job.task.id)) => {
                    problems.error(
                        &self.config.home.jobs(),
                        &job.task.id,
                        format!("two jobs have this id, and the second {DOES_NOT_RUN}"),
                    )
                }
                job => jobs.extend(job),
            }
        }
        jobs
    }

    /// `problems` must hold no error yet.
    pub fn one(&self, record: &Value, problems: &Problems) -> Option<CronJob> {
        let label = [&record["name"], &record["id"]].into_iter().find_map(Value::as_str).unwrap_or("a job");
        let node = Node::root(record, self.config.home.jobs(), &self.config.env, problems)
            .labelled(&one_line(label, 50));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let Some(id) = node.get("id").verbatim().filter(|id| !id.is_empty() && id.chars().all(is_plain))
        else {
            return node.get("id").error(format!("expected letters and digits. The job {DOES_NOT_RUN}"));
        };
        let schedule = self.schedule(&node.get("schedule"))?;
        for (field, instead) in UNSUPPORTED.iter().filter(|(field, _)| node.get(field).is_used()) {
            node.get(field).note(format!("not supported: {instead}"));
        }
        let task = self.task(id, &node);
        let state = record["state"].as_str().unwrap_or_default();
        let times = file::count(record, "times").filter(|times| *times > 0);
        let runs_left =
            times.map(|times| times.saturating_sub(file::count(record, "completed").unwrap_or(0)));
        let next_run = self.time(&record["next_run_at"]);
        let is_spent =
            matches!(schedule, Schedule::Once(_)) && next_run.is_none() && !record["last_run_at"].is_null();
        let is_on = node.get("enabled").switch().unwrap_or(true) && !matches!(state, "paused" | "completed");
        let mistake = problems.of(Severity::Error).into_iter().next().map(|problem| problem.message);
        Some(CronJob {
            task: Task { mistake, ..task },
            schedule,
            is_active: is_on && !is_spent && runs_left != Some(0),
            next_run,
            runs_left,
            catches_up: self.settings.catches_up,
            told: record[TOLD]["digest"].as_str().map(String::from).zip(self.time(&record[TOLD]["at"])),
        })
    }

    pub fn time(&self, value: &Value) -> Option<Timestamp> {
        moment(value.as_str()?, &self.zone)
    }

    fn schedule(&self, node: &Node) -> Option<Schedule> {
        let read = match node.get("kind").verbatim().as_deref() {
            Some("once") => {
                let at = node.get("run_at").raw().and_then(|at| self.time(at));
                at.map(Schedule::Once).ok_or_else(|| "run_at is not a time".into())
            }
            Some("interval") => match node.get("minutes").raw().and_then(Value::as_f64) {
                Some(minutes @ 0.0..=MAX_MINUTES) => Schedule::every(Duration::from_secs_f64(minutes * 60.0)),
                _ => Err("minutes is not a number of minutes".into()),
            },
            Some("cron") => Schedule::cron(&node.get("expr").verbatim().unwrap_or_default()),
            _ => Err("expected a kind of once, interval or cron".into()),
        };
        read.map_or_else(|why| node.error(format!("{why}. The job {DOES_NOT_RUN}")), Some)
    }

    fn task(&self, id: String, node: &Node) -> Task {
        let (prompt, toolsets) =
            (node.get("prompt").verbatim().unwrap_or_default(), node.get("enabled_toolsets"));
        let (script, no_agent) = (self.script(node), node.get("no_agent").switch().unwrap_or(false));
        let mut kit = if no_agent { Default::default() } else { self.profile.equipment.kit(node, &toolsets) };
        if no_agent && !node.get("script").is_used() {
            node.get("no_agent").error::<()>("with no agent, the job needs a script (--script)");
        } else if prompt.trim().is_empty()
            && !["script", "skills", "skill"].iter().any(|key| node.get(key).is_used())
        {
            node.get("prompt").error::<()>("the job needs a prompt, a skill or a script");
        } else if !no_agent && !self.profile.has_model && kit.model == Default::default() {
            node.warn(
                "the profile has no model, so the job will fail. Set one up, or use a script with --no-agent",
            );
        }
        if let (false, Some(servers)) = (toolsets.is_used(), &self.settings.servers) {
            kit.toolsets = servers.iter().cloned().chain([DELIVERIES.into()]).collect();
        }
        let name = node
            .get("name")
            .verbatim()
            .map(|name| one_line(&name, NAME_CHARS))
            .filter(|name| !name.is_empty());
        Task {
            name: name.unwrap_or_else(|| id.clone()),
            id,
            prompt,
            script,
            no_agent,
            targets: self.targets(node),
            wraps: self.settings.wraps,
            kit,
            has_every_toolset: !toolsets.is_used() && self.settings.servers.is_none(),
            mistake: None,
        }
    }

    fn script(&self, job: &Node) -> Option<Script> {
        let (node, home) = (job.get("script"), &self.config.home);
        let script = Script {
            folder: home.scripts(),
            path: paths::read(&node, home)?,
            time_limit: self.settings.script_time,
            workdir: paths::read(&job.get("workdir"), home),
        };
        if let Some(folder) =
            script.workdir.as_ref().filter(|folder| !folder.is_absolute() || !folder.is_dir())
        {
            return job
                .get("workdir")
                .error(format!("{} is not the full path of a folder", folder.display()));
        }
        paths::locate(&script).map_or_else(|unusable| node.error(unusable.to_string()), |_| Some(script))
    }

    fn targets(&self, job: &Node) -> Vec<JobTarget> {
        let (deliver, origin) = (job.get("deliver"), job.get("origin"));
        let switch = job.get("attach_to_session").raw().and_then(Value::as_bool);
        let mirrors = switch.unwrap_or(self.settings.mirrors);
        let is_for = |name: &str, audience| {
            self.known_platforms.iter().any(|it| it.name == name && it.audience == audience)
        };
        let chats = self
            .profile
            .platforms
            .iter()
            .filter(|(name, _)| **name != LOCAL && !is_for(name, Audience::Public));
        let target = |platform: &str, chat, thread: Option<String>, mirrors: bool| JobTarget {
            thread: thread.or(self.settings.telegram_thread.clone().filter(|_| platform == "telegram")),
            platform: platform.into(),
            chat,
            mirrors: mirrors && is_for(platform, Audience::Chat),
            is_optional: false,
        };
        let origin_chat = origin.get("platform").text().zip(origin.get("chat_id").text());
        let mut targets = Vec::new();
        for written in deliver.list() {
            let (platform, chat, thread) = split_target(&written);
            match (platform.to_lowercase().as_str(), &origin_chat) {
                (LOCAL, _) if chat.is_none() => {}
                ("all", _) => {
                    let optional = |name| JobTarget { is_optional: true, ..target(name, None, None, false) };
                    targets.extend(chats.clone().map(|(name, _)| optional(name)));
                }
                ("origin", Some((platform, chat))) => targets.push(target(
                    platform,
                    Some(chat.clone()),
                    origin.get("thread_id").text(),
                    mirrors,
                )),
                ("origin", None) => {
                    let at_home = chats.clone().min_by_key(|(_, reach)| !reach.has_home);
                    targets.extend(at_home.map(|(name, _)| target(name, None, None, mirrors)));
                }
                (platform, _)
                    if self.is_reachable(&deliver, platform, chat.as_deref(), thread.as_deref()) =>
                {
                    let is_origin = origin_chat
                        .as_ref()
                        .is_some_and(|(of, id)| of == platform && Some(id) == chat.as_ref());
                    let mirrors = if chat.is_none() || is_origin { mirrors } else { switch == Some(true) };
                    targets.push(target(platform, chat, thread, mirrors));
                }
                _ => {}
            }
        }
        targets
    }

    /// False only for a mistake. What is merely not set up yet draws a warning.
    fn is_reachable(&self, node: &Node, platform: &str, chat: Option<&str>, thread: Option<&str>) -> bool {
        let profile = &self.config.home.profile;
        let destinations = Destinations {
            known: self.known_platforms.clone(),
            served: [(profile.clone(), self.profile.clone())].into(),
        };
        if let (None, Some(facts), Some(false)) =
            (chat, destinations.facts(platform), destinations.reach(profile, platform).map(|it| it.has_home))
        {
            node.warn(format!(
                "{platform} {HAS_NO_HOME}. {}, or name one as {platform}:ID",
                facts.home_advice()
            ));
        }
        let of_chat = chat.and_then(|id| destinations.chat_complaint(profile, platform, id));
        if let Some(complaint) = of_chat.or(thread.and_then(|id| destinations.thread_complaint(platform, id)))
        {
            node.error::<()>(complaint);
        }
        destinations.platform(node, platform, profile).is_some()
    }
}
