//! `hermes send`, which sends one message through the gateway. It exits with 0 once the message is sent or queued,
//! with 1 if sending failed, and with 2 if the arguments are wrong.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use hermes_actors::model::event::State;
use hermes_actors::model::message::place::split_target;

use serde_json::json;

use super::{Exit, connect, input, output, require_set_up};
use crate::admin::send::{ManualMessage, ManualSendOutcome};
use crate::app::databases;
use crate::app::profile::ProfilePlan;
use crate::config::routes::LOG;
use crate::home::Home;
use crate::platforms;
use crate::problems::suggestion;

/// A message of this size still fits the admin listener's body limit after JSON has escaped it.
const MAX_BYTES: usize = 128 << 10;
const MISUSED: u8 = 2;

#[derive(Args)]
pub struct SendArgs {
    /// The message, in Markdown. If it is left out, it is read from --file or from standard input
    #[arg(conflicts_with = "file")]
    message: Option<String>,
    /// Where to send the message: platform:chat, platform:chat:thread, or just platform for its home channel
    #[arg(short, long, value_name = "TARGET", required_unless_present = "list")]
    to: Option<String>,
    /// Read the message from a file, or from standard input with -
    #[arg(short, long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// A line to put above the message
    #[arg(short, long, value_name = "LINE", allow_hyphen_values = true)]
    subject: Option<String>,
    /// Send the text as it is, without reading it as Markdown. Use this for logs and other people's text
    #[arg(long)]
    plain: bool,
    /// Also add the message to the chat's session, so that the model can answer questions about it
    #[arg(long)]
    mirror: bool,
    /// List the known targets, of one platform or of all, and send nothing
    #[arg(short, long, value_name = "PLATFORM", num_args = 0..=1, default_missing_value = "")]
    list: Option<String>,
    /// Print nothing unless sending fails
    #[arg(short, long)]
    quiet: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, options: SendArgs) -> Result<()> {
    require_set_up(home)?;
    if let Some(platform) = &options.list {
        return list(home, &platform.to_lowercase(), options.json);
    }
    let sent = send(home, &options).await;
    if options.json
        && let Err(error) = &sent
    {
        say!("{}", output::json(&json!({"success": false, "error": format!("{error:#}")}))?);
    }
    report(&sent?, &options)
}

async fn send(home: &Home, options: &SendArgs) -> Result<ManualSendOutcome> {
    let message =
        read_message(options).map_err(|error| Exit { status: MISUSED, message: format!("{error:#}") })?;
    let outcome = connect(home)?.send(&home.profile, &message).await?;
    let ManualSendOutcome { event, target, detail, .. } = &outcome;
    match outcome.state {
        State::Delivered | State::Sending => Ok(outcome),
        _ => bail!(
            "not sent to {target}: {detail}. To try again: hermes{} deliveries replay {event}",
            home.flag()
        ),
    }
}

fn read_message(options: &SendArgs) -> Result<ManualMessage> {
    let (platform, chat, thread) = split_target(options.to.as_deref().unwrap_or_default());
    let platform = platform.to_lowercase();
    require_platform(&platform)?;
    let is_refused =
        |chat: &str| platforms::named(&platform).is_some_and(|it| (it.check_chat)(chat).is_err());
    if chat.as_deref().is_some_and(|chat| chat.starts_with('#') && is_refused(chat)) {
        bail!("--to takes a chat's id, not its #name. To see the ids: hermes send --list");
    }
    let body = options.message.clone().map_or_else(|| read(options.file.as_deref()), Ok)?;
    if body.trim().is_empty() {
        bail!("the message is empty");
    }
    let text =
        options.subject.iter().chain([&body]).map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n");
    if text.len() > MAX_BYTES {
        bail!("the message is longer than {} kB. Shorten it, or send it in parts", MAX_BYTES >> 10);
    }
    Ok(ManualMessage {
        platform,
        chat,
        thread,
        text: text.replace("\r\n", "\n"),
        plain: options.plain,
        mirror: options.mirror,
    })
}

fn require_platform(name: &str) -> Result<()> {
    let known = platforms::names();
    if !known.contains(&name) {
        bail!("'{name}' is not a platform. {}", suggestion(name, &known));
    }
    Ok(())
}

fn read(file: Option<&Path>) -> Result<String> {
    if file.is_none() && io::stdin().is_terminal() {
        bail!("there is no message to send. Give it as an argument, with --file, or on standard input");
    }
    input::read(file.unwrap_or(Path::new("-")), MAX_BYTES)
}

fn report(
    ManualSendOutcome { event, target, state, mirror, mirrored, .. }: &ManualSendOutcome,
    options: &SendArgs,
) -> Result<()> {
    let is_sent = *state == State::Delivered;
    if options.json {
        let status = if is_sent { "delivered" } else { "queued" };
        let whole = json!({"success": true, "status": status, "event": event, "target": target, "mirrored": mirrored});
        say!("{}", output::json(&whole)?);
    } else if !options.quiet && is_sent {
        say!("sent");
    } else if !options.quiet {
        say!("queued as {event}: {target} has not taken it yet, and the gateway keeps trying");
    }
    if let Some(mirror) = mirror.as_ref().filter(|_| !mirrored) {
        remark!("Warning: mirror {mirror}");
    }
    Ok(())
}

/// Lists the home channels, and the places in which someone has talked to the bot.
fn list(home: &Home, only: &str, as_json: bool) -> Result<()> {
    if !only.is_empty() {
        require_platform(only)?;
    }
    let plan = ProfilePlan::of(home);
    let platforms = plan.platforms.iter().filter(|(name, _)| **name != LOG);
    let homes: BTreeSet<_> =
        platforms.filter_map(|(name, it)| Some(format!("{name}:{}", it.home.as_ref()?))).collect();
    let talked_in = databases::session_reports(home)?.map_or(Ok(Vec::new()), |reader| reader.places())?;
    let mut targets: BTreeSet<_> = homes.iter().cloned().chain(talked_in).collect();
    targets.retain(|target| only.is_empty() || target.split(':').next() == Some(only));
    if as_json {
        let targets: Vec<_> =
            targets.iter().map(|it| json!({"target": it, "home": homes.contains(it)})).collect();
        say!("{}", output::json(&targets)?);
    } else if targets.is_empty() {
        say!("No targets yet. A chat is listed once someone writes to the bot there.");
    } else {
        for target in &targets {
            say!("{target}{}", if homes.contains(target) { "  (home channel)" } else { "" });
        }
    }
    Ok(())
}
