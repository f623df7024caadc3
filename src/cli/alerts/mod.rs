//! `hermes alerts`, which lists alerts, acts on them and sums them up. Only a change needs a running gateway.

mod act;
mod markdown;
mod mute;
mod report;
mod show;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use hermes_actors::model::alert::controls::ButtonKind;
use hermes_actors::model::alert::{Alert, AlertId, AlertState};
use hermes_actors::model::names::ProfileName;
use jiff::Timestamp;

use self::act::NameArgs;
pub(super) use self::mute::describe as describe_mute;
use super::{moment, output};
use crate::admin::alerts::actions::ActionBody;
use crate::app::databases;
use crate::app::plan::gateway_home;
use crate::app::profile::ProfilePlan;
use crate::home::Home;
use crate::reports::{AlertFilter, AlertStory, LedgerReports, MutesInForce};

#[derive(Subcommand)]
pub enum AlertsCommand {
    /// List alerts, the newest first
    #[command(visible_alias = "ls")]
    List(ListArgs),
    /// Show an alert, with its timeline
    Show {
        /// The alert's id, such as al_12
        #[arg(value_parser = parse_id)]
        id: AlertId,
        /// Print the alert as JSON
        #[arg(long)]
        json: bool,
        /// Print the timeline as Markdown, for a post-mortem
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
    /// Say that you have these alerts, which stops their escalation
    Ack {
        /// The alerts' ids, such as al_12
        #[arg(required = true, value_name = "ID", value_parser = parse_id)]
        ids: Vec<AlertId>,
        #[command(flatten)]
        name: NameArgs,
    },
    /// Keep an alert quiet for a while. If it still fires then, it is posted again
    Snooze {
        /// The alert's id, such as al_12
        #[arg(value_parser = parse_id)]
        id: AlertId,
        /// How long to snooze the alert, such as 30m or 2h. Default: 1h
        duration: Option<String>,
        #[command(flatten)]
        name: NameArgs,
    },
    /// Close an alert. If it fires again, that is a new alert
    Resolve {
        /// The alert's id, such as al_12
        #[arg(value_parser = parse_id)]
        id: AlertId,
        /// The ids of further alerts, and then what fixed them. The next such alert shows this note
        note: Vec<String>,
        #[command(flatten)]
        name: NameArgs,
    },
    /// Count the alerts of a period, with their times to ack and to resolve
    Report(report::ReportArgs),
    /// Mute the alerts whose labels match. With no arguments, list the mutes
    Mute(mute::MuteArgs),
    /// End a mute by label, and post the alerts that still fire
    Unmute {
        /// The route and the labels, as the mute was given them. Leave them out if there is only one mute
        #[arg(value_name = "[ROUTE] NAME=VALUE")]
        selection: Vec<String>,
    },
}

#[derive(Args)]
pub struct ListArgs {
    /// List only alerts in this state. `open` is firing, acked or snoozed
    #[arg(long, default_value = "open", value_parser = PossibleValuesParser::new(AlertState::FILTER_WORDS).try_map(|word| AlertState::named(&word).ok_or("no such state")))]
    state: &'static [AlertState],
    /// List only alerts of this route
    #[arg(long)]
    route: Option<String>,
    /// List only alerts that began since this time: an age such as 2h, or a time such as 2026-03-02T14:00
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// List only alerts that began before this time, written as for --since
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    until: Option<Timestamp>,
    /// The most alerts to list, or 0 to list all
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn parse_id(text: &str) -> Result<AlertId, &'static str> {
    AlertId::try_from(text.trim().trim_end_matches(',').to_owned())
}

pub async fn run(home: &Home, command: AlertsCommand) -> Result<()> {
    let visible = VisibleAlerts::open(home)?;
    match command {
        AlertsCommand::List(options) => list(&visible, options),
        AlertsCommand::Show { id, json, markdown } => {
            let story = visible.story(id)?;
            if json {
                say!("{}", output::json(&story)?);
            } else if markdown {
                say!("{}", markdown::post_mortem(&story, &ProfilePlan::of(home).zone));
            } else {
                show::story(&story);
            }
            Ok(())
        }
        AlertsCommand::Ack { ids, name } => act::run(&visible, &ids, ButtonKind::Ack, &name.into()).await,
        AlertsCommand::Snooze { id, duration, name } => {
            act::run(&visible, &[id], ButtonKind::Snooze, &ActionBody { duration, ..name.into() }).await
        }
        AlertsCommand::Resolve { id, note, name } => {
            let only_ids = |word: &String| match AlertId::leading(word) {
                (ids, "") => Some(ids),
                _ => None,
            };
            let id_words: Vec<_> = note.iter().map_while(only_ids).collect();
            let body = ActionBody { note: Some(note[id_words.len()..].join(" ")), ..name.into() };
            act::run(&visible, &[vec![id], id_words.concat()].concat(), ButtonKind::Resolve, &body).await
        }
        AlertsCommand::Report(options) => report::run(&visible, options),
        AlertsCommand::Mute(options) => mute::begin(&visible, options).await,
        AlertsCommand::Unmute { selection } => mute::end(&visible, selection).await,
    }
}

fn list(visible: &VisibleAlerts, options: ListArgs) -> Result<()> {
    let ListArgs { state, route, since, until, limit, json } = options;
    let filter = AlertFilter { states: state, profile: visible.only.clone(), route, since, until };
    let mut alerts = Vec::new();
    let mut has_more = false;
    if let Some(reader) = &visible.reader {
        let mutes = MutesInForce::read(&**reader, Timestamp::now())?;
        if limit == 0 {
            reader.for_each_alert(&filter, &mut |alert| alerts.push(mutes.list(alert)))?;
        } else {
            let page = reader.alerts(&filter, None, limit)?;
            alerts.extend(page.alerts.iter().map(|alert| mutes.list(alert)));
            has_more = page.next.is_some();
        }
    }
    if json {
        say!("{}", output::json(&alerts)?);
    } else if !alerts.is_empty() {
        show::table(&alerts);
    } else if state.contains(&AlertState::Resolved) {
        say!("No alerts.");
    } else {
        say!("No alerts. To list resolved ones too, use --state all.");
    }
    if has_more {
        remark!("These are the newest {limit}. --limit 0 lists all.");
    }
    Ok(())
}

/// The alerts that one profile may see and change. The profile that runs the gateway has all alerts, and any other
/// profile has only its own.
struct VisibleAlerts<'h> {
    home: &'h Home,
    /// This is `None` until a gateway has run and created the ledger.
    reader: Option<Box<dyn LedgerReports>>,
    only: Option<ProfileName>,
}

impl<'h> VisibleAlerts<'h> {
    fn open(home: &'h Home) -> Result<Self> {
        let gateway = gateway_home(home);
        let reader = databases::ledger_reports(&gateway)
            .with_context(|| format!("cannot read {}", databases::ledger_name(&gateway)))?;
        Ok(Self { home, reader, only: (gateway != *home).then(|| home.profile.clone()) })
    }

    fn includes(&self, profile: &ProfileName) -> bool {
        self.only.as_ref().is_none_or(|own| own == profile)
    }

    fn find(&self, id: AlertId) -> Result<Alert> {
        let found = self.reader.as_ref().map_or(Ok(None), |reader| reader.alert(id))?;
        found.filter(|alert| self.includes(&alert.identity.profile)).with_context(|| {
            format!(
                "no alert has the id {id}. To list them, run: hermes{} alerts list --state all",
                self.home.flag()
            )
        })
    }

    fn story(&self, id: AlertId) -> Result<AlertStory> {
        let alert = self.find(id)?;
        Ok(AlertStory::of(self.reader.as_deref().context("the ledger is gone")?, &alert, Timestamp::now())?)
    }
}
