//! `hermes alerts mute` and `unmute`, which keep the alerts with certain labels from people.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use hermes_actors::model::alert::label_mute;
use jiff::Timestamp;

use super::{NameArgs, VisibleAlerts};
use crate::admin::alerts::mutes::{LabelMuteBody, MuteSummary, parse_matchers};
use crate::cli::{connect, output};

#[derive(Args)]
pub struct MuteArgs {
    /// The labels that an alert must have, such as team=db, env!=prod or 'host=db-*'. Name a route first to mute only
    /// its alerts
    #[arg(value_name = "[ROUTE] NAME=VALUE")]
    selection: Vec<String>,
    /// How long to mute them, such as 30m or 2h. Default: 1h
    #[arg(long = "for", value_name = "DURATION", requires = "selection")]
    duration: Option<String>,
    /// Why they are muted, which the chats are told
    #[arg(long, value_name = "TEXT", requires = "selection")]
    reason: Option<String>,
    #[command(flatten)]
    name: NameArgs,
}

pub(super) async fn begin(visible: &VisibleAlerts<'_>, options: MuteArgs) -> Result<()> {
    let MuteArgs { selection, duration, reason, name } = options;
    if selection.is_empty() {
        let mutes = active(visible)?;
        if mutes.is_empty() {
            say!("Nothing is muted.");
        }
        mutes.iter().for_each(|mute| say!("{}", describe(mute)));
        return Ok(());
    }
    let body = LabelMuteBody {
        duration: duration.unwrap_or_default(),
        reason: reason.unwrap_or_default(),
        by: name.or_login_name(),
        ..selected(visible, selection, "mute")?
    };
    let until = connect(visible.home)?.mute_labels(&body).await.context("nothing was muted")?;
    // The labels are shown as the gateway has read them.
    let matchers = parse_matchers(&body.matchers).map_err(anyhow::Error::msg)?;
    let selector = label_mute::selector(body.route.as_deref(), &matchers);
    say!("Muted the alerts that match {selector} until {}.", output::time(until));
    let words: Vec<_> = body.route.iter().chain(&body.matchers).map(|word| for_shell(word)).collect();
    say!("To end that sooner: hermes{} alerts unmute {}", visible.home.flag(), words.join(" "));
    Ok(())
}

pub(super) async fn end(visible: &VisibleAlerts<'_>, selection: Vec<String>) -> Result<()> {
    let how_to_list = format!("To list the mutes, run: hermes{} alerts mute", visible.home.flag());
    let body = if selection.is_empty() {
        let mut mutes = active(visible)?;
        mutes.retain(|mute| !mute.matchers.is_empty());
        match <[_; 1]>::try_from(mutes) {
            Ok([MuteSummary { profile, route, matchers, .. }]) => LabelMuteBody {
                profile: Some(profile.to_string()),
                route,
                matchers,
                ..LabelMuteBody::default()
            },
            Err(mutes) if mutes.is_empty() => {
                say!("No labels are muted.");
                return Ok(());
            }
            Err(_) => bail!("there are several mutes, so give the labels of one. {how_to_list}"),
        }
    } else {
        selected(visible, selection, "unmute")?
    };
    let selector = selector(body.route.as_ref(), &body.matchers);
    if connect(visible.home)?.unmute_labels(&body).await? {
        say!("Unmuted the alerts that match {selector}. Those that still fire are posted.");
    } else {
        say!("There is no mute of {selector}. {how_to_list}");
    }
    Ok(())
}

/// `verb` is the command of `hermes webhook` that does the same for a whole route.
fn selected(visible: &VisibleAlerts, mut words: Vec<String>, verb: &str) -> Result<LabelMuteBody> {
    let route = words.first().is_some_and(|word| !word.contains('=')).then(|| words.remove(0));
    ensure!(
        !words.is_empty(),
        "give a label and its value, such as team=db. For a whole route, run: hermes{} webhook {verb} {}",
        visible.home.flag(),
        route.unwrap_or_default()
    );
    let profile = visible.only.as_ref().map(ToString::to_string);
    Ok(LabelMuteBody { profile, route, matchers: words, ..LabelMuteBody::default() })
}

fn active(visible: &VisibleAlerts) -> Result<Vec<MuteSummary>> {
    let Some(reader) = visible.reader.as_deref() else { return Ok(Vec::new()) };
    let mut mutes = MuteSummary::all(reader, Timestamp::now())?;
    mutes.retain(|mute| visible.includes(&mute.profile));
    Ok(mutes)
}

fn selector(route: Option<&String>, matchers: &[String]) -> String {
    route.into_iter().chain(matchers).map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn for_shell(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || "=-_.:/".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Returns a mute's line in a list.
pub(in crate::cli) fn describe(
    MuteSummary { profile, route, matchers, until, by, reason }: &MuteSummary,
) -> String {
    let selector = selector(route.as_ref(), matchers);
    let mut line = if matchers.is_empty() { format!("Route '{selector}'") } else { selector };
    if profile.as_str() != "default" {
        line += &format!(" (profile {profile})");
    }
    line += &format!(" is muted until {}", output::time(*until));
    line.extend(by.as_ref().map(|by| format!(" by {by}")));
    line.extend(reason.as_ref().map(|reason| format!(": {reason}")));
    line
}
