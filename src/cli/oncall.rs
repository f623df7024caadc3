//! `hermes oncall`, which shows who is on call, and lets someone cover a shift. It needs no running gateway.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use hermes_actors::model::cron::schedule;
use hermes_actors::model::oncall::{Roster, Rotation, ShiftOverride};
use hermes_actors::model::time::moment::{self, format_local};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{output, require_set_up, warn_if_gateway_is_behind};
use crate::app::plan::{Plan, gateway_home};
use crate::home::{Home, shift_overrides};
use crate::problems::{Problems, Severity, suggestion};

const LONGEST_OVERRIDE_DAYS: u64 = 366;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct OnCallArgs {
    #[command(subcommand)]
    command: Option<OnCallCommand>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum OnCallCommand {
    /// Put a person on call in the place of whoever has the shift
    Override {
        /// The schedule's name
        schedule: String,
        /// The name of one of `people`
        person: String,
        /// For how long, such as 2h or 3d
        length: String,
        /// When it begins, such as '2026-03-02 18:00' in the schedule's time zone. Default: now
        #[arg(long, value_name = "TIME")]
        from: Option<String>,
    },
    /// Remove a schedule's overrides, present and future
    Clear {
        /// The schedule's name
        schedule: String,
        /// Remove only this person's
        person: Option<String>,
    },
}

pub async fn run(home: &Home, options: OnCallArgs) -> Result<()> {
    let mut roster = Arc::unwrap_or_clone(read_roster(home).await?);
    let now = Timestamp::now();
    let cannot_save = || format!("cannot change {}", home.shown(Home::shift_overrides).display());
    match options.command {
        None if options.json => {
            say!("{}", output::json(&as_json(&roster, now))?);
            return Ok(());
        }
        None => {}
        Some(OnCallCommand::Override { schedule, person, length, from }) => {
            let new = new_override(&roster, schedule, person, &length, from.as_deref(), now)?;
            let saved = shift_overrides::edit(home, now, |all| {
                all.push(new);
                all.clone()
            });
            roster.overrides = saved.with_context(cannot_save)?;
        }
        Some(OnCallCommand::Clear { schedule, person }) => {
            rotation(&roster, &schedule)?;
            let is_meant = |it: &ShiftOverride| {
                it.schedule == schedule && person.as_ref().is_none_or(|name| it.person == *name)
            };
            let saved = shift_overrides::edit(home, now, |all| {
                (all.extract_if(.., |it| is_meant(it)).count(), all.clone())
            });
            let (removed, left) = saved.with_context(cannot_save)?;
            say!("Removed {removed} override(s).");
            roster.overrides = left;
        }
    }
    print(&roster, now);
    Ok(())
}

/// A mistake elsewhere in the settings does not keep anyone from covering a shift.
async fn read_roster(home: &Home) -> Result<Arc<Roster>> {
    let gateway = gateway_home(home);
    require_set_up(&gateway)?;
    let problems = Problems::default();
    let plan = Plan::read(&gateway, &problems);
    if let Some(why) = &plan.routes.unreachable {
        bail!("cannot read the overrides: {why}");
    }
    let is_of_roster =
        |key: &str| key.is_empty() || key.starts_with("people") || key.starts_with("schedules");
    let mistakes = problems
        .of(Severity::Error)
        .into_iter()
        .filter(|it| it.file == home.config() && is_of_roster(&it.key));
    let unreadable = problems.remarks().into_iter().filter(|it| it.file == home.shown(Home::shift_overrides));
    if let Some(problem) = mistakes.chain(unreadable).next() {
        bail!("{problem}");
    }
    let roster = plan.routes.rosters.get(&home.profile).cloned().unwrap_or_default();
    ensure!(
        !roster.schedules.is_empty(),
        "there is no schedule. Add people and schedules to {}",
        home.config().display()
    );
    // The gateway takes up a new `timezone` only at its start, and pages by the old one until then.
    warn_if_gateway_is_behind(&gateway, &plan, &home.profile).await;
    Ok(roster)
}

fn rotation<'r>(roster: &'r Roster, name: &str) -> Result<&'r Rotation> {
    let known: Vec<_> = roster.schedules.keys().map(String::as_str).collect();
    roster
        .schedules
        .get(name)
        .with_context(|| format!("there is no schedule '{name}'. {}", suggestion(name, &known)))
}

fn new_override(
    roster: &Roster,
    schedule: String,
    person: String,
    length: &str,
    from: Option<&str>,
    now: Timestamp,
) -> Result<ShiftOverride> {
    let rotation = rotation(roster, &schedule)?;
    let zone = &rotation.zone;
    let known: Vec<_> = roster.people.keys().map(String::as_str).collect();
    ensure!(
        known.contains(&person.as_str()),
        "'{person}' is not listed under people. {}",
        suggestion(&person, &known)
    );
    let length = schedule::duration(&length.to_lowercase())
        .filter(|length| (1..=LONGEST_OVERRIDE_DAYS * 86_400).contains(&length.as_secs()))
        .context("give a length of up to a year with its unit, such as 2h or 3d")?;
    let from = match from {
        None => now,
        // Elsewhere `2h` means two hours ago, which nobody means here.
        Some(text) => moment::parse(text, now, zone)
            .ok()
            .filter(|_| schedule::duration(text).is_none())
            .context("--from takes a time, such as '2026-03-02 18:00'")?,
    };
    let until = rotation.end_of_override(from, length);
    ensure!(until > now, "that override would have ended already, at {}", format_local(until, zone));
    Ok(ShiftOverride { schedule, person, from, until })
}

fn print(roster: &Roster, now: Timestamp) {
    for line in roster.describe(now) {
        say!("{line}");
    }
    for ShiftOverride { schedule, person, from, until } in roster.overrides.iter().filter(|it| it.until > now)
    {
        if let Some(Rotation { zone, .. }) = roster.schedules.get(schedule) {
            let is_listed = roster.people.contains_key(person);
            let remark =
                if is_listed { "" } else { ". It has no effect, since that name is not under people" };
            say!(
                "Override: {person} covers {schedule} from {} until {}{remark}",
                format_local(*from, zone),
                format_local(*until, zone)
            );
        }
    }
}

fn as_json(roster: &Roster, now: Timestamp) -> Value {
    let schedule = |name: &String| {
        let (shift, next) = roster.now_and_next(name, now)?;
        let overrides: Vec<_> =
            roster.overrides.iter().filter(|it| it.schedule == *name && it.until > now).collect();
        Some(json!({"schedule": name, "now": shift, "next": next, "overrides": overrides}))
    };
    roster.schedules.keys().filter_map(schedule).collect()
}
