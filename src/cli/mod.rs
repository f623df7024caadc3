//! The command line. Results go to stdout; errors go to stderr, with a non-zero exit.

#[macro_use]
mod output;

mod alerts;
mod backup;
mod chat;
mod config;
mod console;
mod cron;
mod deliveries;
mod demo;
mod doctor;
mod gateway;
mod init;
mod input;
mod logging;
mod moment;
mod oncall;
mod pairing;
mod profile;
mod reference;
mod send;
mod service;
mod sessions;
mod status;
mod storage;
mod token;
mod usage;
mod webhook;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use hermes_actors::model::names::ProfileName;

use crate::admin::client::AdminClient;
use crate::admin::status::Status;
use crate::app::databases;
use crate::app::lock::{Running, python_runs_on};
use crate::app::plan::{Plan, gateway_home};
use crate::home::{Home, documents};
use crate::problems::Problems;

const PYTHON_IS_RUNNING: &str = "this gateway is not running, but Python Hermes's is. To switch, stop that one in the \
    way that it was started, such as with Ctrl-C in its terminal";

/// Turns webhooks into chat messages, and replies in those chats into conversations about them.
#[derive(Parser)]
#[command(
    name = "hermes",
    version,
    after_help = "Start with `hermes demo`. Files are in $HERMES_HOME, or ~/.hermes."
)]
struct Cli {
    /// Run the command for this profile
    #[arg(short, long, global = true, value_name = "NAME")]
    profile: Option<String>,
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Watch a sample alert arrive, be acked and be asked about. Needs no account and no setup
    Demo(demo::DemoArgs),
    /// Create a starter config.yaml, .env and SOUL.md
    Init,
    /// Run the gateway, install it as a service, or see how it is doing
    Gateway(gateway::GatewayArgs),
    /// Add, list, mute, remove and test webhook routes
    #[command(subcommand)]
    Webhook(webhook::WebhookCommand),
    /// Show who is on call now and next, or let someone cover a shift
    #[command(name = "oncall")]
    OnCall(oncall::OnCallArgs),
    /// List, ack, snooze, resolve and mute alerts, and report on them
    #[command(subcommand)]
    Alerts(alerts::AlertsCommand),
    /// Run prompts and scripts on a schedule
    #[command(subcommand)]
    Cron(cron::CronCommand),
    /// Show the tokens that each route, job and chat platform has spent, by day
    Usage(usage::UsageArgs),
    /// Check the settings, ports, files, bots and model, and say how to fix what is wrong
    Doctor(doctor::DoctorArgs),
    /// Print a link that signs you in to the web console
    Console,
    /// Create, list and revoke named tokens for the API and the console
    #[command(subcommand)]
    Token(token::TokenCommand),
    /// Check the settings for mistakes, print them, or test where they send events
    #[command(subcommand)]
    Config(config::ConfigCommand),
    /// Send a message to a chat through the running gateway. No model is called
    Send(send::SendArgs),
    /// Approve or revoke the people who may talk to the bot
    #[command(subcommand)]
    Pairing(pairing::PairingCommand),
    /// Talk in the built-in chat, `local`
    Chat(chat::ChatArgs),
    /// See what happened to events, and replay or drop them
    #[command(subcommand)]
    Deliveries(deliveries::DeliveriesCommand),
    /// Read, export and delete conversations
    #[command(subcommand)]
    Sessions(sessions::SessionsCommand),
    /// Manage profiles, each of which has its own bots, keys and conversations
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    /// Copy the databases and settings of every profile. The gateway may keep running
    Backup(backup::BackupArgs),
    /// Restore the databases and settings from a backup. Stop the gateway first
    Restore(backup::RestoreArgs),
    /// Move the state into PostgreSQL, or export it from there
    #[command(subcommand)]
    Storage(storage::StorageCommand),
    /// Print a tab completion script for a shell
    Completion(reference::CompletionArgs),
    /// Write a manual page for each command into a folder
    Manual(reference::ManualArgs),
}

/// An error that has an exit status of its own.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Exit {
    status: u8,
    message: String,
}

/// Marks an error that is already in the log, so that `main` does not print it again.
#[derive(Debug, thiserror::Error)]
#[error("see the log")]
struct Logged;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    documents::find_shared_with(databases::shared_documents);
    let outcome = actix::System::new().block_on(run(cli));
    crate::log_writer::flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if !error.is::<Logged>() {
                remark!("Error: {error:#}");
            }
            error.downcast_ref::<Exit>().map_or(ExitCode::FAILURE, |exit| exit.status.into())
        }
    }
}

async fn run(Cli { profile, command }: Cli) -> Result<()> {
    let home = || Home::select(profile.as_deref());
    // A mistake in the choice of home is left for the command to report.
    if uses_state(&command)
        && let Ok(home) = home()
        && home.config_dir().is_some()
    {
        home.create_state_folders()?;
    }
    match command {
        CliCommand::Demo(options) => demo::run(options).await,
        CliCommand::Init => init::run(&home()?),
        CliCommand::Gateway(options) => gateway::run(profile.as_deref(), options).await,
        CliCommand::Webhook(command) => webhook::run(&home()?, command).await,
        CliCommand::OnCall(options) => oncall::run(&home()?, options).await,
        CliCommand::Alerts(command) => alerts::run(&home()?, command).await,
        CliCommand::Cron(command) => cron::run(&home()?, command).await,
        CliCommand::Usage(options) => usage::run(&home()?, &options),
        CliCommand::Doctor(options) => doctor::run(&home()?, &options).await,
        CliCommand::Console => console::run(&home()?).await,
        CliCommand::Token(command) => token::run(&home()?, profile.is_some(), command),
        CliCommand::Config(command) => config::run(&home()?, &command).await,
        CliCommand::Send(options) => send::run(&home()?, options).await,
        CliCommand::Pairing(command) => pairing::run(&home()?, command),
        CliCommand::Chat(options) => chat::run(&home()?, options).await,
        CliCommand::Deliveries(command) => deliveries::run(&home()?, command).await,
        CliCommand::Sessions(command) => sessions::run(&home()?, command).await,
        CliCommand::Profile(command) => profile::run(&home()?, command),
        CliCommand::Backup(options) => {
            let home = home()?;
            // If the write-ahead log was deleted under a running gateway, the copy would lack its contents. The
            // probe's commit makes the gateway save them first.
            let _ = probed_status(&home).await;
            backup::run(&home, &options)
        }
        CliCommand::Restore(options) => backup::restore(&home()?, &options),
        CliCommand::Storage(command) => storage::run(&home()?, &command),
        CliCommand::Completion(options) => reference::completion(&options),
        CliCommand::Manual(options) => reference::manual(&options),
    }
}

fn uses_state(command: &CliCommand) -> bool {
    use CliCommand::{Completion, Config, Demo, Init, Manual};
    !matches!(command, Demo(_) | Init | Config(_) | Completion(_) | Manual(_))
}

/// Fails if the settings are kept apart, since that folder belongs to whatever mounts or deploys it. `command` is
/// the part after `hermes`.
fn require_writable_settings(home: &Home, command: &str) -> Result<()> {
    let Some(folder) = home.config_dir() else { return Ok(()) };
    anyhow::bail!(
        "the settings are in {} (HERMES_CONFIG_DIR), where hermes never writes, so nothing was changed. \
         Run this on the folder that they come from: HERMES_CONFIG_DIR= HERMES_HOME=FOLDER hermes {command}",
        folder.display()
    )
}

fn require_set_up(home: &Home) -> Result<()> {
    ensure!(
        home.is_set_up() || home.config_dir().is_none(),
        "cannot find {}. Put the settings there, or set HERMES_CONFIG_DIR to the folder that holds them",
        home.config().display()
    );
    let folder = home.folder();
    ensure!(
        home.is_set_up(),
        "{} has no config.yaml yet. Create one with: hermes{} init{}",
        folder.display(),
        home.flag(),
        service::other_home_hint(home)
    );
    Ok(())
}

async fn warn_if_gateway_is_behind(gateway: &Home, plan: &Plan, profile: &ProfileName) {
    if let Some(files) = plan.profiles.iter().find(|it| it.home.profile == *profile)
        && let Ok(gateway) = connect(gateway)
        && gateway.status().await.is_ok_and(|status| status.is_behind(files))
    {
        remark!(
            "Warning: the running gateway started with other settings than the files have now. Restart it"
        );
    }
}

fn require_running(home: &Home) -> Result<Running> {
    Running::on(home).with_context(|| {
        let gateway = gateway_home(home);
        match Running::on(&gateway) {
            Some(_) => format!(
                "the gateway was started before profile '{}' was created. Restart it to serve that profile",
                home.profile
            ),
            None if python_runs_on(&gateway) => PYTHON_IS_RUNNING.into(),
            None => {
                let start = service::start_command(&gateway);
                let hint = service::other_home_hint(home);
                match other_nodes(&gateway) {
                    Some(nodes) => format!(
                        "this node is not running. Run the command on one that is ({nodes}), or start this one with: {start}"
                    ),
                    None => format!("the gateway is not running. Start it with: {start}{hint}"),
                }
            }
        }
    })
}

/// Returns the names of the running nodes of this home's cluster, if it has one and any of them is running.
fn other_nodes(gateway: &Home) -> Option<String> {
    let report = databases::postgres(gateway).ok()??.cluster_report().ok()??;
    let names: Vec<_> = report.live_nodes().map(|node| node.name.as_str()).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

/// Returns a client for the API of the gateway that serves this profile.
fn connect(home: &Home) -> Result<AdminClient> {
    let running = require_running(home)?;
    Ok(AdminClient::new(&home.of(running.profile), &running.admin_url)?)
}

/// Asks the gateway that serves this profile to try a commit, and then returns its status.
async fn probed_status(home: &Home) -> Result<Status> {
    Ok(connect(home)?.probed_status().await?)
}

/// Reads the plan of the gateway that serves this profile. The problems include mistakes that would not stop the
/// gateway from starting.
fn checked_plan(home: &Home) -> Result<(Plan, Problems)> {
    let gateway = gateway_home(home);
    let problems = Problems::default();
    require_set_up(&gateway)?;
    let plan = Plan::read(&gateway, &problems);
    for problem in &plan.routes.skipped {
        problems.add(problem.clone());
    }
    plan.check_jobs(&problems);
    Ok((plan, problems))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
