//! `hermes profile`, which creates, lists and selects profiles.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use hermes_actors::model::names::ProfileName;

use super::{init, output, require_writable_settings};
use crate::app::databases;
use crate::app::lock::Running;
use crate::app::plan::gateway_home;
use crate::app::profile::ProfilePlan;
use crate::home::Home;
use crate::home::files;
use crate::storage::postgres::Postgres;

const RESERVED: [&str; 6] = ["hermes", "default", "test", "tmp", "root", "sudo"];

#[derive(Subcommand)]
pub enum ProfileCommand {
    /// Create a profile with starter files
    Create {
        /// The name of the new profile
        name: String,
        /// Copy the settings, .env and SOUL.md of the active profile
        #[arg(long)]
        clone: bool,
        /// Copy the settings, .env and SOUL.md of this profile
        #[arg(long, value_name = "PROFILE")]
        clone_from: Option<String>,
        /// In Python Hermes these flags leave out an alias and bundled skills. We create neither, so they do
        /// nothing.
        #[arg(long = "no-alias", visible_alias = "no-skills", hide = true, action = clap::ArgAction::Count)]
        _without_extras: u8,
    },
    /// List the profiles, with a * beside the active one
    #[command(visible_alias = "ls")]
    List,
    /// Show a profile's folder, model, bots and gateway
    Show {
        /// The profile to show. Default: the active profile
        name: Option<String>,
    },
    /// Choose the active profile, which commands use when -p is not given
    Use {
        /// The profile to make active
        name: String,
    },
}

pub fn run(home: &Home, command: ProfileCommand) -> Result<()> {
    match command {
        ProfileCommand::Create { name, clone, clone_from, .. } => {
            let source = clone_from.map(|name| home.find(&name)).transpose()?;
            create(home, &name, source.or(clone.then(|| home.clone())))?;
        }
        ProfileCommand::List => {
            let rows = home.all_profiles().into_iter().map(|it| {
                let ProfileSummary { model, bots, gateway } = summarize(&it);
                [format!("{} {}", if it == *home { '*' } else { ' ' }, it.profile), model, bots, gateway]
            });
            output::table(["  PROFILE", "MODEL", "BOTS", "GATEWAY"], rows);
        }
        ProfileCommand::Show { name } => {
            let shown = name.map_or_else(|| Ok(home.clone()), |name| home.find(&name))?;
            let ProfileSummary { model, bots, gateway } = summarize(&shown);
            say!("Profile: {}\nPath:    {}", shown.profile, shown.folder().display());
            if shown.config_dir().is_some() {
                say!("Config:  {}", shown.settings_folder().display());
            }
            say!("Model:   {model}\nBots:    {bots}\nGateway: {gateway}");
        }
        ProfileCommand::Use { name } => {
            let chosen = home.find(&name)?;
            files::replace(&home.active_profile(), &format!("{}\n", chosen.profile))
                .with_context(|| format!("cannot write {}", home.active_profile().display()))?;
            say!("Switched to profile: {}", chosen.profile);
        }
    }
    Ok(())
}

fn create(home: &Home, name: &str, source: Option<Home>) -> Result<()> {
    let name: ProfileName = name.trim().to_lowercase().parse()?;
    ensure!(!RESERVED.contains(&name.as_str()), "the name '{name}' is reserved. Choose another");
    require_writable_settings(home, &format!("profile create {name}"))?;
    let new = home.of(name);
    ensure!(
        !new.folder().exists(),
        "profile '{}' exists already, in {}",
        new.profile,
        new.folder().display()
    );
    files::create_private_folder(&new.folder())
        .with_context(|| format!("cannot create {}", new.folder().display()))?;
    for file in [Home::config, Home::dotenv, Home::soul] {
        if let Some(original) = source.as_ref().map(file).filter(|path| path.exists()) {
            std::fs::copy(&original, file(&new))
                .with_context(|| format!("cannot copy {}", original.display()))?;
        }
    }
    init::write_starter(&new)?;
    say!("Created profile: {}", new.profile);
    if let Some(source) = &source {
        say!("Give it a bot token of its own in .env: two profiles cannot share a bot.");
        if !source.profile.is_default() && new.profile < source.profile {
            remark!(
                "Warning: do that before a shared gateway starts. It would give the bot to '{}', and take it from '{}'",
                new.profile,
                source.profile
            );
        }
    }
    match gateway_home(&new) {
        shared if shared == new => say!(
            "To have the default profile's gateway serve it, set gateway.multiplex_profiles: true in {}.",
            home.default_profile().config().display()
        ),
        shared if Running::on(&shared).is_some() => {
            say!("Restart the gateway, so that it serves the new profile.")
        }
        _ => {}
    }
    describe_schema(&new);
    Ok(())
}

/// A profile's schema outlives its folder, and its folder is on one node only.
fn describe_schema(new: &Home) {
    let Ok(Some(postgres)) = databases::postgres(new) else { return };
    let schema = Postgres::schema_name_of(&new.profile);
    say!(
        "Its sessions, jobs and pairings are kept in PostgreSQL's schema {schema}. Give every node this profile."
    );
    if let Ok(Some(_)) = postgres.session_reports(&new.profile) {
        say!(
            "That schema exists already, so the profile has what it holds. If that is left from a removed profile, \
             run this in psql first: DROP SCHEMA \"{schema}\" CASCADE"
        );
    }
}

/// The texts that `list` and `show` print for a profile.
struct ProfileSummary {
    model: String,
    bots: String,
    gateway: String,
}

fn summarize(home: &Home) -> ProfileSummary {
    let plan = ProfilePlan::of(home);
    let bots: Vec<_> =
        plan.platforms.iter().filter(|(_, setup)| setup.token.is_some()).map(|(name, _)| *name).collect();
    let state = Running::on(home).map_or_else(|| "stopped".into(), |it| format!("running (pid {})", it.pid));
    let shared = if gateway_home(home) == *home { "" } else { ", shared with default" };
    ProfileSummary {
        model: plan.model.map_or_else(|_| "none".into(), |it| format!("{} ({})", it.model, it.provider)),
        bots: if bots.is_empty() { "none".into() } else { bots.join(", ") },
        gateway: state + shared,
    }
}
