//! Reads a job's record into the `CronJob` that the scheduler runs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::agent::options::DELIVERIES;
use hermes_actors::model::cron::schedule::{Schedule, moment};
use hermes_actors::model::cron::{CronJob, Task};
use hermes_actors::model::route::script::Script;
use hermes_actors::model::text::one_line;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{ANNOUNCED_FAILURE, alerts_report, home_thread};
use crate::config::Config;
use crate::config::node::Node;
use crate::config::routes::{PlatformInfo, ServedProfile, paths};
use crate::home::{Home, cron_jobs, cron_record};
use crate::problems::{ProblemKind, Problems, Severity};

const DEFAULT_SCRIPT_TIME: Duration = Duration::from_secs(3600);
const DEFAULT_OUTPUTS_KEPT: usize = 50;
const MAX_MINUTES: f64 = 3660.0 * 1440.0;
const NAME_CHARS: usize = 200;
const LABEL_CHARS: usize = 50;
/// The fields of Python Hermes that this gateway ignores, each with what happens instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("context_from", "the job does not see other jobs' output"),
    ("monitor_script", "the job runs every time"),
    ("monitor_url", "the job runs every time"),
    ("failure_deliver", "failures go to the job's own targets"),
    ("reasoning_effort", "the job's model reasons as much as the profile's"),
];

/// The settings in the `cron:` block of config.yaml.
#[derive(Clone)]
pub struct CronSettings {
    pub mirrors: bool,
    pub wraps: bool,
    pub catches_up: bool,
    /// How many output files are kept for each job. 0 keeps them all.
    pub outputs_kept: usize,
    pub script_time: Duration,
    /// The MCP servers of a job that names no toolsets. `None` stands for every server.
    pub servers: Option<Vec<String>>,
    pub(super) telegram_thread: Option<String>,
    /// The thread of each platform's home channel, if it has one.
    pub(crate) home_threads: BTreeMap<&'static str, String>,
}

impl CronSettings {
    pub fn read(config: &Config, servers: Option<Vec<String>>, problems: &Problems) -> Self {
        let keys = config.root(problems).get("cron");
        if keys.is_map() {
            keys.suspect_keys(&[
                "mirror_delivery",
                "wrap_response",
                "catch_up_missed",
                "output_retention",
                "script_timeout_seconds",
            ]);
        } else if keys.is_used() {
            keys.warn("the cron block holds only settings, so no job is read from it. Add each job with: hermes cron create SCHEDULE PROMPT");
        }
        Self {
            mirrors: keys.get("mirror_delivery").switch().unwrap_or(false),
            wraps: keys.get("wrap_response").switch().unwrap_or(true),
            catches_up: keys.get("catch_up_missed").switch().unwrap_or(true),
            outputs_kept: keys.get("output_retention").number(0..=1_000_000).unwrap_or(DEFAULT_OUTPUTS_KEPT),
            script_time: keys.get("script_timeout_seconds").seconds(1.0).unwrap_or(DEFAULT_SCRIPT_TIME),
            servers,
            telegram_thread: config.variable("TELEGRAM_CRON_THREAD_ID", problems).text(),
            home_threads: home_thread::read_all(config, problems),
        }
    }
}

/// Reads jobs, and checks them against one profile's settings.
pub struct JobReader {
    pub config: Arc<Config>,
    pub settings: CronSettings,
    pub zone: TimeZone,
    pub known_platforms: Vec<&'static PlatformInfo>,
    pub profile: ServedProfile,
    /// The home channels that the files name, by platform.
    pub homes: BTreeMap<&'static str, String>,
}

/// One entry of the jobs file, with the result of reading it.
pub(crate) struct JobEntry<'f> {
    pub record: &'f Value,
    /// The job, or `None` if a mistake keeps it off the schedule.
    pub job: Option<CronJob>,
    pub problems: Problems,
}

impl JobReader {
    /// Returns the jobs in `file`, except those whose id or schedule cannot be read. A job with any other mistake
    /// is returned, and its runs fail.
    pub fn all(&self, file: &Value, problems: &Problems) -> Vec<CronJob> {
        let mut jobs = Vec::new();
        let records = file["jobs"].as_array().map_or(&[][..], Vec::as_slice);
        for JobEntry { record, job, problems: own } in self.entries(records) {
            // The problems of a job that is switched off are not reported, since they do no harm.
            if job.as_ref().map_or(record["enabled"] != false, |job| job.is_active) {
                problems.add_all(own);
            }
            jobs.extend(job);
        }
        for (key, _) in file[cron_jobs::NOT_JOBS].as_object().into_iter().flatten() {
            let message = "this entry is not a job, so nothing runs for it. Remove it, or write it as a job";
            problems.warn(&self.config.home.shown(Home::jobs), &one_line(key, LABEL_CHARS), message);
        }
        jobs
    }

    pub(crate) fn entries<'f>(&self, records: &'f [Value]) -> Vec<JobEntry<'f>> {
        let mut ids = HashSet::new();
        let mut entries = Vec::new();
        for (record, number) in records.iter().zip(1_usize..) {
            let problems = Problems::default();
            let node = Node::root(record, self.config.home.shown(Home::jobs), &self.config.env, &problems);
            let job = match cron_record::id(record) {
                None => leave_out(
                    &node.labelled(&format!("entry {number}")),
                    "expected a job's fields between { and }. This entry does not run",
                ),
                Some(id) if !ids.insert(id.clone()) => leave_out(
                    &node.labelled(&one_line(&id, LABEL_CHARS)),
                    "two jobs have this id, and the second does not run. Give it another id",
                ),
                Some(_) => self.one(record, &problems),
            };
            entries.push(JobEntry { record, job, problems });
        }
        entries
    }

    /// Reads one job. `problems` must hold no error yet, since its first error becomes the job's mistake.
    pub fn one(&self, record: &Value, problems: &Problems) -> Option<CronJob> {
        let id = cron_record::id(record).unwrap_or_default();
        let record = &cron_record::for_reading(record, &self.zone);
        let node = Node::root(record, self.config.home.shown(Home::jobs), &self.config.env, problems)
            .labelled(&one_line(record["name"].as_str().unwrap_or(&id), LABEL_CHARS));
        if id.is_empty() || !cron_record::is_usable_id(&id) {
            return leave_out(
                &node.get("id"),
                "an id may hold only letters, digits, spaces and - _ . : but no leading dot. The job does not run",
            );
        }
        let schedule = self.schedule(&node.get("schedule"), record)?;
        warn_of_ignored_fields(&node, record);
        let task = self.task(id, &node);
        let state = record["state"].as_str().unwrap_or_default();
        let times = cron_jobs::count(record, "times").filter(|times| *times > 0);
        let runs_left =
            times.map(|times| times.saturating_sub(cron_jobs::count(record, "completed").unwrap_or(0)));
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
            told: self.announced_failure(record),
        })
    }

    /// Returns the hash of the last failure that the job's chats were told of, and when they were told.
    fn announced_failure(&self, record: &Value) -> Option<(String, Timestamp)> {
        let failure = &record[ANNOUNCED_FAILURE];
        Some((failure["digest"].as_str()?.into(), self.time(&failure["at"])?))
    }

    pub fn time(&self, value: &Value) -> Option<Timestamp> {
        moment(value.as_str()?, &self.zone)
    }

    fn schedule(&self, node: &Node, record: &Value) -> Option<Schedule> {
        let read = match record["schedule"]["kind"].as_str() {
            Some("once") => {
                let at = node.get("run_at").raw().and_then(|at| self.time(at));
                at.map(Schedule::Once).ok_or_else(|| "run_at is not a time such as 2030-01-31T09:00".into())
            }
            Some("interval") => match node.get("minutes").raw().and_then(Value::as_f64) {
                Some(minutes @ 0.0..=MAX_MINUTES) => Schedule::every(Duration::from_secs_f64(minutes * 60.0)),
                _ => Err("minutes must be a number, and at most ten years' worth".into()),
            },
            Some("cron") => Schedule::cron(&node.get("expr").verbatim().unwrap_or_default()),
            _ if let Some(text) = record["schedule"].as_str() => {
                cron_record::text_schedule(text, record, &self.zone)
            }
            _ => Err("expected a text such as 'every 2h', or a kind of once, interval or cron".into()),
        };
        match read {
            Ok(schedule) => Some(schedule),
            Err(why) => leave_out(node, format!("{why}. The job does not run")),
        }
    }

    fn task(&self, id: String, node: &Node) -> Task {
        let prompt = node.get("prompt").verbatim().unwrap_or_default();
        let toolsets = node.get("enabled_toolsets");
        let script = self.script(node);
        let is_report = node.get(alerts_report::PERIOD_FIELD).is_used();
        let alerts_report = alerts_report::read(node);
        let no_agent = is_report || node.get("no_agent").switch().unwrap_or(false);
        let mut options = if no_agent {
            Default::default()
        } else {
            self.profile.capabilities.run_options(node, &toolsets)
        };
        if no_agent && !is_report && !node.get("script").is_used() {
            node.get("no_agent").error::<()>("with no agent, the job needs a script (--script)");
        } else if !is_report
            && prompt.trim().is_empty()
            && !["script", "skills", "skill"].iter().any(|key| node.get(key).is_used())
        {
            node.get("prompt").error::<()>("the job needs a prompt, a skill or a script");
        } else if !no_agent && !self.profile.has_model && options.model == Default::default() {
            node.warn(
                "the profile has no model, so the job will fail. Set one up, or use a script with --no-agent",
            );
        }
        if !toolsets.is_used()
            && let Some(servers) = &self.settings.servers
        {
            options.toolsets = servers.iter().cloned().chain([DELIVERIES.into()]).collect();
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
            alerts_report,
            targets: self.targets(node),
            wraps: self.settings.wraps,
            kit: options,
            has_every_toolset: !toolsets.is_used() && self.settings.servers.is_none(),
            mistake: None,
        }
    }

    fn script(&self, job: &Node) -> Option<Script> {
        let node = job.get("script");
        let home = &self.config.home;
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
                .error(format!("{} is not the full path of a folder that exists", folder.display()));
        }
        match paths::locate(&script) {
            Ok(_) => Some(script),
            Err(unusable) => node.error(unusable.to_string()),
        }
    }
}

/// Reports a mistake that keeps the job off the schedule, and returns `None`.
fn leave_out<T>(node: &Node, message: impl Into<String>) -> Option<T> {
    node.report(Severity::Error, ProblemKind::JobLeftOut, message);
    None
}

fn warn_of_ignored_fields(job: &Node, record: &Value) {
    let enabled = job.get("enabled");
    if enabled.is_written() && (record["enabled"].is_null() || record["enabled"] == "") {
        enabled
            .warn("enabled is empty, so the job runs. Python Hermes would leave it off. Write true or false");
    }
    for (field, instead) in UNSUPPORTED.iter().filter(|(field, _)| job.get(field).is_used()) {
        job.get(field).note(format!("not supported: {instead}"));
    }
    if cron_record::has_unreadable_repeat(record) {
        job.get("repeat").warn(
            "repeat is not a number of runs, so the job repeats without end. Write a number, such as 3",
        );
    }
}
