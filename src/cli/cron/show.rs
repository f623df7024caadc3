//! Prints jobs, their runs and their status for the `hermes cron` commands.

use anyhow::{Result, ensure};
use hermes_actors::model::cron::CronJob;
use hermes_actors::model::event::{Mirror, State};
use hermes_actors::model::text::one_line;
use hermes_actors::model::time::moment::format_local;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{find, names, records};
use crate::app::databases;
use crate::app::lock::Running;
use crate::app::plan::{Plan, gateway_home};
use crate::cli::output;
use crate::cli::service::start_command;
use crate::cron::alerts_report::PERIOD_FIELD;
use crate::cron::{JobEntry, JobReader};
use crate::home::documents::Documents;
use crate::home::{Home, cron_jobs, cron_record};
use crate::inspect::MirrorState;
use crate::inspect::preview::forecast;
use crate::problems::{Problem, Problems, Severity};

const TIMES_SHOWN: usize = 3;
const LINE_CHARS: usize = 300;

pub(super) fn skills(record: &Value) -> Vec<String> {
    let listed = record["skills"]
        .as_array()
        .filter(|all| !all.is_empty())
        .map_or(std::slice::from_ref(&record["skill"]), Vec::as_slice);
    listed.iter().filter_map(Value::as_str).map(Into::into).collect()
}

fn text(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        Value::Null => String::new(),
        other => one_line(&other.as_str().map_or_else(|| other.to_string(), Into::into), LINE_CHARS),
    }
}

fn schedule(record: &Value) -> String {
    let written = [
        &record["schedule_display"],
        &record["schedule"]["display"],
        &record["schedule"]["expr"],
        &record["schedule"],
    ];
    written.into_iter().map(text).find(|text| !text.is_empty()).unwrap_or_default()
}

fn next_times(reader: &JobReader, job: &CronJob) -> Vec<Timestamp> {
    let first = job.next_time(Timestamp::now(), &reader.zone).filter(|_| job.is_active);
    let count = job
        .runs_left
        .and_then(|left| left.try_into().ok())
        .map_or(TIMES_SHOWN, |left: usize| left.min(TIMES_SHOWN));
    job.schedule.times(first, &reader.zone).take(count).collect()
}

fn deliver(record: &Value) -> String {
    match text(&record["deliver"]).as_str() {
        "" | "local" => "local (a file in cron/output, and no chat)".into(),
        other => other.into(),
    }
}

/// Prints a job that was just created or changed, with any warnings about it.
pub(super) fn saved(reader: &JobReader, record: &Value, job: &CronJob, warnings: &[Problem]) {
    say!("  Name: {}\n  Schedule: {}\n  Deliver: {}", job.task.name, schedule(record), deliver(record));
    if !job.task.targets.is_empty() {
        print_mirror(record, job);
    }
    print_next_runs(reader, record, job);
    for warning in warnings.iter().chain(&digest_warnings(reader, job)) {
        remark!("Warning: {}", warning.message);
    }
    warn_of_missing_sessions(reader, job);
    warn_if_stopped(reader);
}

fn print_mirror(record: &Value, job: &CronJob) {
    if job.task.targets.iter().any(|target| target.mirrors) {
        say!("  Mirror: on");
    } else if record["attach_to_session"] == true {
        say!(
            "  Mirror: off. It needs a named chat that people can answer in, and the target 'all' is not one"
        );
    } else {
        say!("  Mirror: off. To let the model answer questions about the job's messages, add --mirror");
    }
}

fn print_next_runs(reader: &JobReader, record: &Value, job: &CronJob) {
    let home = &reader.config.home;
    let has_seconds_field =
        record["schedule"]["expr"].as_str().is_some_and(|it| it.split_whitespace().count() == 6);
    let with_second = |time: &Timestamp| match format_local(*time, &reader.zone) {
        minute if has_seconds_field => format!("{minute}, second {}", time.strftime("%S")),
        minute => minute,
    };
    let times: Vec<_> = next_times(reader, job).iter().map(with_second).collect();
    match times.split_first() {
        Some((next, later)) => say!(
            "  Next run: {next}{}",
            later.iter().map(|time| format!("\n      then: {time}")).collect::<String>()
        ),
        None => say!("  Next run: none, until: hermes{} cron resume {}", home.flag(), job.task.id),
    }
}

fn warn_of_missing_sessions(reader: &JobReader, job: &CronJob) {
    let home = &reader.config.home;
    for target in job.task.targets.iter().filter(|target| target.mirrors) {
        let Some(place) = reader.place_of(target) else { continue };
        if forecast(Mirror::IntoSession, &place, &gateway_home(home)).outcome == MirrorState::Skipped {
            remark!(
                "Warning: {place} has no session, so the job's messages are not mirrored until someone writes to the bot there"
            );
        }
    }
}

fn digest_warnings(reader: &JobReader, job: &CronJob) -> Vec<Problem> {
    // Mistakes in the other settings and jobs are not about this job, so they are not shown.
    let ignored = Problems::default();
    let problems = Problems::default();
    let plan = Plan::read(&gateway_home(&reader.config.home), &ignored);
    let routes: Vec<_> = plan.routes.table().into_values().collect();
    reader.check_digest(job, &reader.read(&ignored).unwrap_or_default(), &routes, &problems);
    problems.remarks()
}

fn warn_if_stopped(reader: &JobReader) {
    if let Err(why) = crate::cli::require_running(&reader.config.home) {
        remark!("Warning: no job runs while {why}");
    }
}

pub(super) fn list(reader: &JobReader, lists_all: bool, as_json: bool) -> Result<()> {
    let records = records(&reader.config.home)?;
    let is_shown = |entry: &JobEntry| lists_all || entry.job.as_ref().is_none_or(|job| job.is_active);
    let (shown, hidden): (Vec<_>, Vec<_>) = reader.entries(&records).into_iter().partition(is_shown);
    if as_json {
        say!("{}", output::json(&shown.iter().map(|entry| entry.record).collect::<Vec<_>>())?);
        return Ok(());
    }
    if shown.is_empty() {
        say!(
            "No scheduled jobs. Add one with: hermes{} cron create SCHEDULE PROMPT",
            reader.config.home.flag()
        );
    }
    for JobEntry { record, job, problems } in &shown {
        describe(reader, record, job.as_ref(), &problems.of(Severity::Error));
    }
    if !hidden.is_empty() {
        say!("{} more are paused or completed. To see them, add --all.", hidden.len());
    }
    if !shown.is_empty() {
        warn_if_stopped(reader);
    }
    Ok(())
}

fn describe(reader: &JobReader, record: &Value, job: Option<&CronJob>, mistakes: &[Problem]) {
    let record = &cron_record::for_reading(record, &reader.zone);
    let state = match (job, record["state"].as_str()) {
        (None, _) => "broken",
        (Some(job), _) if job.is_active => "active",
        (_, Some(state @ ("paused" | "completed"))) => state,
        _ => "disabled",
    };
    let (id, name) = names(record);
    say!("  {} [{state}]", one_line(&id, LINE_CHARS));
    let time = |time: Timestamp| format_local(time, &reader.zone);
    let last_run = reader.time(&record["last_run_at"]).map(|at| {
        let outcome = [&record["last_status"], &record["last_error"]].map(text).join(": ");
        format!("{}  {}", time(at), outcome.trim_end_matches(": "))
    });
    let repeat = match cron_jobs::count(record, "times") {
        Some(times) => format!("{}/{times}", text(&record["repeat"]["completed"])),
        None => "∞".into(),
    };
    let next_run = job.and_then(|job| next_times(reader, job).first().copied());
    let is_mirrored = job.is_some_and(|job| job.task.targets.iter().any(|target| target.mirrors));
    let mode = match job.and_then(|job| job.task.alerts_report.as_ref()) {
        Some(report) => {
            format!("a report of the alerts of the last {}, by {}", text(&record[PERIOD_FIELD]), report.by)
        }
        None if record["no_agent"] == true => "no-agent: the script's output is the brief".into(),
        None => String::new(),
    };
    let lines = [
        ("Name", one_line(&name, LINE_CHARS)),
        ("Schedule", schedule(record)),
        ("Repeat", repeat),
        ("Next run", next_run.map(time).unwrap_or_default()),
        ("Deliver", deliver(record)),
        ("Mirror", if is_mirrored { "on" } else { "" }.into()),
        ("Prompt", text(&record["prompt"])),
        ("Model", text(&record["model"])),
        ("Skills", skills(record).join(", ")),
        ("Script", text(&record["script"])),
        ("Mode", mode),
        ("Workdir", text(&record["workdir"])),
        ("Last run", last_run.unwrap_or_default()),
        ("Not sent", text(&record["last_delivery_error"])),
    ];
    let mistakes = mistakes.iter().map(|mistake| ("Mistake", mistake.message.clone()));
    for (label, value) in lines.into_iter().chain(mistakes).filter(|(_, value)| !value.is_empty()) {
        say!("    {:<11}{value}", format!("{label}:"));
    }
    say!();
}

pub(super) fn runs(reader: &JobReader, wanted: Option<&str>, limit: usize, as_json: bool) -> Result<()> {
    let home = &reader.config.home;
    let id = wanted.map(|wanted| find(home, wanted)).transpose()?.map(|(id, _)| id);
    let ledger = databases::ledger_reports(&gateway_home(home))?;
    let limit = if limit == 0 { usize::MAX } else { limit };
    let runs =
        ledger.map_or(Ok(Vec::new()), |ledger| ledger.job_runs(&home.profile, id.as_deref(), limit))?;
    if as_json {
        let listed = runs.iter().map(|(event, outcome)| {
            let mut whole = json!(event);
            whole["outcome"] = outcome.as_str().into();
            whole
        });
        say!("{}", output::json(&listed.collect::<Vec<_>>())?);
    } else if runs.is_empty() {
        say!("No runs yet.");
    } else {
        let rows = runs.iter().map(|(event, outcome)| {
            let detail =
                if outcome.is_empty() || event.state == State::Dead { &event.last_step } else { outcome };
            let [job, kind, detail] =
                [&event.route, &event.event_type, detail].map(|text| one_line(text, LINE_CHARS / 3));
            [
                event.id.to_string(),
                format_local(event.received_at, &reader.zone),
                job,
                kind,
                event.state.word().into(),
                detail,
            ]
        });
        output::table(["ID", "TIME", "JOB OR ROUTE", "CAUSE", "STATE", "OUTCOME"], rows);
    }
    Ok(())
}

/// Prints the state of the jobs, and fails if `cron/jobs.json` has a mistake.
pub(super) fn status(reader: &JobReader) -> Result<()> {
    let home = &reader.config.home;
    // While a cluster's database is away, no job runs and none can be counted.
    Documents::of(home)?;
    let problems = Problems::default();
    match Running::on(home) {
        Some(running) => say!("The gateway is running (pid {}), so jobs run at their times.", running.pid),
        None => say!(
            "The gateway is not running, so no job runs. Start it with: {}",
            start_command(&gateway_home(home))
        ),
    }
    let jobs = reader.read(&problems).unwrap_or_default();
    let active: Vec<_> = jobs.iter().filter(|job| job.is_active).collect();
    say!("  {} active job(s), and {} paused or completed", active.len(), jobs.len() - active.len());
    let next =
        active.iter().filter_map(|job| Some((*next_times(reader, job).first()?, &job.task.name))).min();
    if let Some((at, name)) = next {
        say!("  Next run: {} ({name})", format_local(at, &reader.zone));
    }
    for record in records(home).unwrap_or_default().iter().filter(|record| record["state"] != "paused") {
        for (field, what) in [("last_error", "failed"), ("last_delivery_error", "was not delivered")] {
            if let Some(why) = record[field].as_str() {
                say!("  The last run of '{}' {what}: {}", names(record).1, one_line(why, LINE_CHARS));
            }
        }
    }
    let errors = problems.of(Severity::Error);
    for problem in errors.iter().chain(&problems.remarks()) {
        say!("  {problem}");
    }
    ensure!(errors.is_empty(), "{} has {} mistake(s)", home.shown(Home::jobs).display(), errors.len());
    Ok(())
}
