//! `hermes deliveries`, which lists, shows, replays and drops the events in the ledger.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Subcommand};
use hermes_actors::model::event::State;
use hermes_actors::model::text::one_line;
use jiff::Timestamp;

use super::{connect, moment, output};
use crate::admin::client::ApiError;
use crate::app::databases;
use crate::app::plan::gateway_home;
use crate::home::Home;
use crate::inspect::headline::ListedEvent;
use crate::inspect::story::Story;
use crate::reports::{EventCount, EventFilter, EventSummary, LedgerReports};

const ID_CHARS_IN_TABLE: usize = 36;
const STEP_CHARS_IN_TABLE: usize = 70;
const TEXT_CHARS_IN_TABLE: usize = 60;
const TIME_TO_COUNT: Duration = Duration::from_secs(2);

#[derive(Subcommand)]
pub enum DeliveriesCommand {
    /// List events, the newest first
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        filter: FilterArgs,
        /// List only events in this state
        #[arg(long, value_parser = PossibleValuesParser::new(State::WORDS).try_map(|word| State::from_word(&word).ok_or("no such state")))]
        state: Option<State>,
        /// The most events to list, or 0 to list all
        #[arg(long, default_value_t = 50)]
        limit: usize,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show everything that happened to an event
    Show {
        /// The event's id, such as ev_12, or the delivery id that its sender gave it
        id: String,
        /// Print the event as JSON, including its payload
        #[arg(long)]
        json: bool,
    },
    /// Send events again, the oldest first, to the targets that their routes have now
    Replay {
        #[command(flatten)]
        chosen: ReplaySelection,
        /// Render the event and call the model again. Without this flag, the stored message is sent
        #[arg(long)]
        rerun: bool,
    },
    /// Drop unfinished events or dead letters, so that they are not sent
    Drop(DropSelection),
}

#[derive(Args)]
pub struct ReplaySelection {
    /// The event's id, such as ev_12, or the delivery id that its sender gave it
    #[arg(required_unless_present = "dead", conflicts_with_all = ["dead", "route", "chat", "since", "until", "search"])]
    id: Option<String>,
    /// Select every dead letter. Flags such as --route narrow the selection
    #[arg(long)]
    dead: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Args)]
#[command(group(ArgGroup::new("events").required(true).args(["id", "dead", "waiting", "stranded"])))]
pub struct DropSelection {
    /// The event's id, such as ev_12, or the delivery id that its sender gave it
    #[arg(conflicts_with_all = ["route", "chat", "since", "until", "search"])]
    id: Option<String>,
    /// Select every dead letter. Flags such as --route narrow the selection
    #[arg(long)]
    dead: bool,
    /// Select every unfinished event that matches --route, --chat, --since, --until or --search. Give at least one
    /// of those flags
    #[arg(long, requires = "FilterArgs")]
    waiting: bool,
    /// Select every unfinished event of a profile that the gateway no longer serves
    #[arg(long)]
    stranded: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Args, Clone)]
pub struct FilterArgs {
    /// Select only events of this route
    #[arg(long)]
    route: Option<String>,
    /// Select only events for this chat, given as its id or as platform:id
    #[arg(long, allow_hyphen_values = true)]
    chat: Option<String>,
    /// Select only events received since this time: an age such as 2h, or a time such as 2026-03-02T14:00
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// Select only events received up to this time, written as for --since. A day or a minute counts to its end
    #[arg(long, value_name = "TIME", value_parser = moment::parse_last)]
    until: Option<Timestamp>,
    /// Select only events that have all these words in their payload, prompt, message or timeline. Put a phrase in
    /// double quotes
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
}

pub async fn run(home: &Home, command: DeliveriesCommand) -> Result<()> {
    let ledger = VisibleEvents::open(home)?;
    match command {
        DeliveriesCommand::List { filter, state, limit, json } => {
            let filter = ledger.filter(filter, state, Some(limit).filter(|limit| *limit > 0));
            ledger.print_list(&filter, json)?
        }
        DeliveriesCommand::Show { id, json } => {
            for event in ledger.find(&id)? {
                ledger.show(event, json)?;
            }
        }
        DeliveriesCommand::Replay { chosen: ReplaySelection { id: Some(id), .. }, rerun } => {
            replay(home, &[ledger.find_one(&id)?], rerun).await?
        }
        DeliveriesCommand::Replay { chosen, rerun } => match ledger.all(chosen.filter, State::Dead)? {
            dead if dead.is_empty() => say!("No dead letters to replay."),
            dead => replay(home, &dead, rerun).await?,
        },
        DeliveriesCommand::Drop(chosen @ DropSelection { id: None, .. }) => {
            drop_many(home, &ledger, chosen).await?
        }
        DeliveriesCommand::Drop(DropSelection { id: Some(id), .. }) => {
            let event = ledger.find_one(&id)?.id;
            connect(home)?.drop_event(event).await.with_context(|| format!("cannot drop {event}"))?;
            say!("Dropped {event}. To send it after all: hermes{} deliveries replay {event}", home.flag());
        }
    }
    Ok(())
}

/// The events that one profile may see. The profile that runs the gateway sees all events, and any other profile
/// sees only its own.
pub struct VisibleEvents<'h> {
    /// This is `None` until a gateway has run and created the ledger.
    pub reader: Option<Box<dyn LedgerReports>>,
    /// If set, only this profile's events are visible.
    only: Option<&'h Home>,
}

impl<'h> VisibleEvents<'h> {
    pub fn open(home: &'h Home) -> Result<Self> {
        let gateway = gateway_home(home);
        let reader = databases::ledger_reports(&gateway)
            .with_context(|| format!("cannot read {}", databases::ledger_name(&gateway)))?;
        Ok(Self { reader, only: (gateway != *home).then_some(home) })
    }

    fn filter(&self, flags: FilterArgs, state: Option<State>, limit: Option<usize>) -> EventFilter {
        let FilterArgs { route, chat, since, until, search } = flags;
        EventFilter {
            profile: self.only.map(|home| home.profile.clone()),
            route,
            state,
            chat,
            since,
            until,
            limit,
            text: search,
            ..EventFilter::default()
        }
    }

    fn all(&self, flags: FilterArgs, state: State) -> Result<Vec<EventSummary>> {
        // An unset variable in a script would otherwise select every event.
        let is_blank = |search: &str| search.chars().all(|c| c.is_whitespace() || c == '"');
        ensure!(
            !flags.search.as_deref().is_some_and(is_blank),
            "--search has no words, so nothing was changed"
        );
        let Some(reader) = &self.reader else { return Ok(Vec::new()) };
        Ok(reader.search(&self.filter(flags, Some(state), None), Duration::MAX)?.events)
    }

    fn print_list(&self, filter: &EventFilter, as_json: bool) -> Result<()> {
        let mut events = Vec::new();
        let mut total = None;
        if let Some(reader) = self.reader.as_deref() {
            let page = reader.search(filter, Duration::MAX)?;
            events.extend(page.events.into_iter().map(|event| ListedEvent::of(reader, event)));
            total =
                (page.next.is_some() && !as_json).then(|| reader.count(filter, TIME_TO_COUNT)).transpose()?;
        }
        if as_json {
            say!("{}", output::json(&events)?)
        } else {
            print_table(&events)
        }
        let shown = events.len() as u64;
        match total {
            Some(EventCount { events, is_exact }) if events > shown => {
                let at_least = if is_exact { "" } else { "at least " };
                remark!("These are the newest {shown} of {at_least}{events}. --limit 0 lists all.");
            }
            Some(EventCount { is_exact: false, .. }) => {
                remark!("These are the newest {shown}. --limit 0 lists all.")
            }
            _ => {}
        }
        Ok(())
    }

    fn find(&self, id: &str) -> Result<Vec<EventSummary>> {
        let mut found = self.reader.as_ref().map_or(Ok(Vec::new()), |reader| reader.find(id.trim()))?;
        found.retain(|event| self.only.is_none_or(|home| event.profile == home.profile.as_str()));
        ensure!(
            !found.is_empty(),
            "no event has the id '{id}'. The event may be old and already removed. If the gateway refused the request, look in its log"
        );
        Ok(found)
    }

    pub fn find_one(&self, id: &str) -> Result<EventSummary> {
        match <[_; 1]>::try_from(self.find(id)?) {
            Ok([event]) => Ok(event),
            Err(several) => {
                let choices: Vec<_> =
                    several.iter().map(|event| format!("{} (route {})", event.id, event.route)).collect();
                bail!(
                    "several events have the delivery id '{id}'. Use one of these ids: {}",
                    choices.join(", ")
                )
            }
        }
    }

    pub fn story(&self, event: EventSummary) -> Result<Story> {
        let id = event.id;
        let story = match self.reader.as_deref() {
            Some(reader) => Story::of(reader, event)?,
            None => None,
        };
        story.with_context(|| format!("event {id} has just been removed from the ledger"))
    }

    fn show(&self, event: EventSummary, as_json: bool) -> Result<()> {
        let story = self.story(event)?;
        if as_json {
            say!("{}", output::json(&story)?);
            return Ok(());
        }
        let Story { summary: event, timeline, prompt, message, whole_answer, mirror, .. } = story;
        say!("Event:       {} ({})\nDelivery id: {}", event.id, event.state.word(), event.delivery_id);
        say!("Route:       {} (profile {})", event.route, event.profile);
        say!("Target:      {}\n", event.target.as_deref().unwrap_or("none"));
        let steps = timeline
            .into_iter()
            .map(|entry| entry.step)
            .map(|step| [step.at.map(output::exact_time).unwrap_or_default(), step.stage, step.detail]);
        output::table(["TIME", "STAGE", "DETAIL"], steps);
        for (heading, text) in [("Prompt", prompt), ("Message", message), ("The whole answer", whole_answer)]
        {
            if let Some(text) = text {
                say!("\n{heading}:\n{}", output::indented(&text));
            }
        }
        if let Some(advice) = mirror.and_then(|mirror| mirror.advice) {
            say!("\nThe mirror was not written. {advice}.");
        }
        if event.state == State::Dead {
            let flag = self.only.map(Home::flag).unwrap_or_default();
            say!("\nFix the cause, and then run: hermes{flag} deliveries replay {}", event.id);
        }
        say!();
        Ok(())
    }
}

fn print_table(events: &[ListedEvent]) {
    if events.is_empty() {
        return say!("No events.");
    }
    let rows = events.iter().map(|ListedEvent { summary: it, headline }| {
        let route =
            if it.profile == "default" { it.route.clone() } else { format!("{}/{}", it.profile, it.route) };
        let id = one_line(&it.delivery_id, ID_CHARS_IN_TABLE);
        let step = one_line(&it.last_step, STEP_CHARS_IN_TABLE);
        let text = one_line(headline, TEXT_CHARS_IN_TABLE);
        let target = it.target.clone().unwrap_or_default();
        [
            it.id.to_string(),
            output::time(it.received_at),
            route,
            id,
            target,
            it.state.word().into(),
            step,
            text,
        ]
    });
    output::table(["ID", "RECEIVED", "ROUTE", "DELIVERY ID", "TARGET", "STATE", "LAST STEP", "TEXT"], rows);
}

/// Replays `events`, which are listed newest first, from the oldest on. An event that is refused does not stop the
/// rest.
async fn replay(home: &Home, events: &[EventSummary], rerun: bool) -> Result<()> {
    let gateway = connect(home)?;
    let mut refused = 0;
    for EventSummary { id, .. } in events.iter().rev() {
        match gateway.replay(*id, rerun).await {
            Ok(Some(target)) => say!("Replaying {id} to {target}"),
            Ok(None) => say!("Replaying {id} through the model"),
            Err(ApiError::Refused(reason)) if events.len() > 1 => {
                remark!("Cannot replay {id}: {reason}");
                refused += 1;
            }
            Err(error) => bail!("cannot replay {id}: {error}"),
        }
    }
    ensure!(refused == 0, "{refused} of {} events could not be replayed", events.len());
    Ok(())
}

async fn drop_many(home: &Home, ledger: &VisibleEvents<'_>, chosen: DropSelection) -> Result<()> {
    let gateway = connect(home)?;
    let states: &[State] =
        if chosen.dead { &[State::Dead] } else { &[State::Waiting, State::Running, State::Sending] };
    let mut events = Vec::new();
    for state in states {
        events.extend(ledger.all(chosen.filter.clone(), *state)?);
    }
    if chosen.stranded {
        let served = gateway.status().await?.profiles;
        events.retain(|event| !served.iter().any(|profile| profile.as_str() == event.profile));
    }
    let ids: Vec<_> = events.iter().map(|event| event.id).collect();
    let dropped = gateway.drop_events(&ids).await.context("cannot drop all of the selected events")?;
    say!("Dropped {dropped} {}.", if chosen.dead { "dead letter(s)" } else { "unfinished event(s)" });
    Ok(())
}
