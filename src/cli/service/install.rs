//! `hermes gateway install` and `uninstall`. No unit that someone else wrote or changed is ever lost.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rustix::process::getuid;

use super::{HomeService, ScopeArgs, command, control, manager, require_root, socket};
use crate::cli::gateway::require_own_gateway;
use crate::cli::{output, require_set_up};
use crate::home::Home;
use crate::service::UnitScope;
use crate::service::account::Account;
use crate::service::systemctl::{self, Systemd};
use crate::service::text::{self, UnitSettings};
use crate::service::unit::{Author, Unit};

const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Args)]
pub struct InstallArgs {
    #[command(flatten)]
    scope: ScopeArgs,
    /// The user that the system service runs as, and whose home it serves. Default: the user who ran sudo
    #[arg(long, value_name = "USER", requires = "system")]
    run_as_user: Option<String>,
    /// Replace the existing unit even if it is for another home or someone else wrote it. A copy of it is kept
    #[arg(long)]
    force: bool,
    /// Print the systemd unit, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not start the service now
    #[arg(long, overrides_with = "_start_now")]
    no_start_now: bool,
    /// Do not start the service at boot
    #[arg(long, overrides_with = "_start_on_login")]
    no_start_on_login: bool,
    /// Only bring the installed service's socket unit up to date. The Debian package does this before it restarts
    /// the service.
    #[arg(long, hide = true, conflicts_with = "dry_run")]
    socket_only: bool,
    /// Scripts written for Python Hermes pass this flag. It asks for what is already the default.
    #[arg(long = "start-now", hide = true)]
    _start_now: bool,
    /// Like `--start-now`, this flag asks for what is already the default.
    #[arg(long = "start-on-login", hide = true)]
    _start_on_login: bool,
}

pub async fn install(profile: Option<&str>, options: &InstallArgs) -> Result<()> {
    if options.socket_only {
        let HomeService { home, unit } = options.scope.find(profile)?;
        return unit.map_or(Ok(()), |unit| socket::update(&manager(unit.scope)?, &home, &unit));
    }
    let (home, unit) = desired_unit(profile, options)?;
    if let Some(folder) = home.config_dir() {
        remark!(
            "Warning: the unit does not set HERMES_CONFIG_DIR. Add it with systemctl edit, as Environment=HERMES_CONFIG_DIR={}",
            folder.display()
        );
    }
    if options.dry_run {
        output::write_result(&unit.text);
        // The socket goes to stderr, so that stdout can be saved as the service's file.
        if let socket::Desired::Socket(socket) = socket::desired(&home, &unit) {
            remark!("\nThe service comes with {}:\n\n{}", socket.path.display(), socket.text.trim_end());
        }
        return Ok(());
    }
    let systemd = manager(unit.scope)?;
    let old = Unit::find(unit.scope, &home.profile);
    let is_changed = old.as_ref().is_none_or(|old| old.text != unit.text);
    if is_changed {
        if !options.force {
            require_nothing_in_the_way(&home, unit.scope, old.as_ref())?;
        }
        put_in_place(&systemd, &home, &unit, old.as_ref())?;
    } else {
        say!("{} is installed already.", unit.path.display());
    }
    if !options.no_start_on_login {
        enable(&systemd, &unit)?;
    }
    if options.no_start_now {
        socket::update(&systemd, &home, &unit)?;
        say!("Start it with: {}", command(&unit, &home, "restart"));
        return Ok(());
    }
    if is_changed || socket::is_outdated(&home, &unit) {
        control::restart(&systemd, &home, &unit).await
    } else {
        control::start(&systemd, &home, &unit)
    }
}

/// Replaces Python Hermes's unit with ours, for the same home and user.
pub(super) fn take_over(systemd: &Systemd, home: &Home, old: &Unit) -> Result<Unit> {
    let user = (old.scope == UnitScope::System).then(|| Account::named(old.user().unwrap_or("root")));
    let unit = build_unit(home, user.transpose()?.as_ref())?;
    put_in_place(systemd, home, &unit, Some(old))?;
    Ok(unit)
}

pub fn uninstall(profile: Option<&str>, scope: &ScopeArgs) -> Result<()> {
    let HomeService { home, unit } = scope.find(profile)?;
    let Some(unit) = unit else {
        say!("No service is installed for {}.", home.folder().display());
        return Ok(());
    };
    let systemd = manager(unit.scope)?;
    socket::stop(&systemd, &unit)?;
    systemd.tell("stop", &unit)?;
    systemd.tell("disable", &unit)?;
    socket::remove(&unit)?;
    match unit.author() {
        Author::Package => say!("{} is stopped and disabled. Its file goes with the package.", unit.name),
        Author::Install => {
            fs::remove_file(&unit.path).with_context(|| format!("cannot remove {}", unit.path.display()))?;
            say!("Removed {}", unit.path.display());
        }
        Author::Python | Author::Unknown => set_aside(&unit)?,
    }
    systemd.reload()?;
    say!("Settings, events and conversations stay in {}.", home.folder().display());
    Ok(())
}

/// Returns the home that the options mean, and the unit that the home should have.
fn desired_unit(profile: Option<&str>, options: &InstallArgs) -> Result<(Home, Unit)> {
    if options.scope.system && !options.dry_run {
        require_root()?;
    }
    let found = options.scope.home(profile).map(|home| options.scope.service(home));
    let (home, account) = match (found, &options.run_as_user) {
        (Ok(HomeService { home, unit: Some(unit) }), None) if unit.author() == Author::Package => {
            return Ok((home, unit));
        }
        (Ok(HomeService { home, unit: Some(unit) }), None) if unit.scope == UnitScope::System => {
            (home, Some(Account::named(unit.user().unwrap_or("root"))?))
        }
        (found, _) if !options.scope.system => (found?.home, None),
        (_, user) => {
            let sudoer = env::var("SUDO_USER").ok().filter(|user| user != "root");
            let user = user.clone().or(sudoer).context(
                "the system service needs a user to run as. Name one with --run-as-user. To run it as root, give --run-as-user root",
            )?;
            let account = Account::named(&user)?;
            let home = match Home::named() {
                Some(_) => Home::select(profile)?,
                None => Home::select_in(account.folder.join(".hermes"), profile)?,
            };
            (home, Some(account))
        }
    };
    let unit = build_unit(&home, account.as_ref())?;
    Ok((home, unit))
}

/// Builds a system unit that runs as `account`, or a unit of the current user if there is no account.
fn build_unit(home: &Home, account: Option<&Account>) -> Result<Unit> {
    require_set_up(home)?;
    require_own_gateway(home)?;
    // The path is made canonical, since systemd does not accept `..` in a path.
    let home = &Home::at(home.default_profile().folder().canonicalize()?).of(home.profile.clone());
    if let Some(Account { name, uid, .. }) = account {
        let folder = home.folder();
        ensure!(
            *uid == 0 || folder.metadata()?.uid() == *uid,
            "{} does not belong to {name}. Name its owner with --run-as-user, or hand it over with chown -R",
            folder.display()
        );
    }
    let scope = if account.is_some() { UnitScope::System } else { UnitScope::User };
    let text = text::render(&UnitSettings {
        program: &env::current_exe().context("cannot tell where this program is")?,
        home,
        search_path: &search_path(account, Unit::serving(scope, home)),
        user: account.map(|it| it.name.as_str()),
    })?;
    Unit::new(scope, &home.profile, text).context("cannot tell which folder the unit belongs in. Set HOME")
}

/// Returns the service's `PATH`. It lets scripts and MCP servers find the same programs as in this shell, or under
/// the earlier unit.
fn search_path(account: Option<&Account>, old: Option<Unit>) -> Vec<PathBuf> {
    // Root's own path is of no use to another user.
    let own = account.map_or(env::var_os("PATH"), |it| Some(it.folder.join(".local/bin").into()));
    let lists = [own, old.and_then(|unit| unit.search_path()).map(Into::into), Some(USUAL_PATH.into())];
    let mut folders = Vec::new();
    for folder in lists.iter().flatten().flat_map(env::split_paths) {
        if folder.is_absolute() && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn require_nothing_in_the_way(home: &Home, scope: UnitScope, old: Option<&Unit>) -> Result<()> {
    let other_scope = if scope == UnitScope::User { UnitScope::System } else { UnitScope::User };
    if let Some(twin) = Unit::serving(other_scope, home) {
        bail!(
            "{} serves this home already. First run: {}",
            twin.path.display(),
            command(&twin, home, "uninstall")
        );
    }
    let Some(old) = old else { return Ok(()) };
    let why = match (old.author(), old.home_folder()) {
        (Author::Package, _) => "comes with the package, and has a user and a sandbox of its own".into(),
        (_, Some(folder)) if !old.serves(home) => format!("is for another home, {}", folder.display()),
        (Author::Unknown, _) => "was not written by hermes".into(),
        _ => return Ok(()),
    };
    bail!("{} {why}. Add --force to put a new unit in its place. The old one is kept", old.path.display())
}

fn put_in_place(systemd: &Systemd, home: &Home, unit: &Unit, old: Option<&Unit>) -> Result<()> {
    if let Some(old) = old {
        if systemd.state(old)?.is_running() {
            control::require_sound_settings(home, old)?;
        }
        // A unit from the package has another path. It stays there, and ours takes precedence over it.
        if old.path == unit.path {
            set_aside(old)?;
        }
    }
    unit.write().with_context(|| format!("cannot write {}", unit.path.display()))?;
    say!("Wrote {}", unit.path.display());
    systemd.reload()?;
    match systemd.state(unit)?.drop_ins() {
        "" => {}
        drop_ins => say!("These drop-ins apply to it: {drop_ins}"),
    }
    if let Some(Unit { scope, name, .. }) = Unit::of_early_python(unit.scope) {
        remark!(
            "Warning: {name} also starts Python Hermes. Turn it off with: {}systemctl{} disable --now {name}",
            scope.sudo(),
            scope.flag()
        );
    }
    Ok(())
}

fn set_aside(unit: &Unit) -> Result<()> {
    let kept = unit.set_aside().with_context(|| format!("cannot move {} aside", unit.path.display()))?;
    let whose = if unit.author() == Author::Python { "Python Hermes's" } else { "The earlier" };
    say!("{whose} unit is kept as {}", kept.display());
    Ok(())
}

fn enable(systemd: &Systemd, unit: &Unit) -> Result<()> {
    systemd.tell("enable", unit)?;
    let lingering = if unit.scope == UnitScope::User { systemctl::linger() } else { Ok(()) };
    match lingering {
        Ok(()) => say!("It starts at boot."),
        Err(why) => remark!(
            "Warning: the service runs only while you are logged in ({why}). To keep it running: sudo loginctl enable-linger {}",
            getuid().as_raw()
        ),
    }
    Ok(())
}
