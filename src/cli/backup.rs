//! `hermes backup` and `hermes restore`. A backup is laid out as a home.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use jiff::Timestamp;

use super::require_set_up;
use crate::app::lock::{Lock, LockError};
use crate::config::files;
use crate::config::home::Home;
use crate::sqlite::{self, ledger, sessions};

type Locate = fn(&Home) -> PathBuf;
type Copy = fn(&Path, &Path) -> Result<()>;

/// The ledger goes before any `state.db`: a mirror that it still owes can be written twice with no harm,
/// but one that it has handed over must be in the copy.
const CONTENTS: &[(Locate, Copy)] = &[
    // Before the ledger, which must know each slot that a job has moved on from.
    (Home::jobs, copy_plainly),
    (Home::ledger_db, |from, to| Ok(ledger::back_up(from, to)?)),
    (Home::state_db, |from, to| Ok(sessions::back_up(from, to)?)),
    (Home::config, copy_plainly),
    (Home::legacy_config, copy_plainly),
    (Home::dotenv, copy_plainly),
    (Home::soul, copy_plainly),
    (Home::subscriptions, copy_plainly),
    (Home::scripts, copy_plainly),
    (Home::skills, copy_plainly),
    (|home| home.pairing_folders()[0].clone(), copy_plainly),
    (|home| home.pairing_folders()[1].clone(), copy_plainly),
];

#[derive(Args)]
pub struct Options {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

#[derive(Args)]
pub struct Restore {
    /// What `hermes backup` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Only this profile's state.db. Events and settings stay as they are
    #[arg(long)]
    sessions_only: bool,
}

/// A file that cannot be copied does not cost the others.
pub fn run(home: &Home, Options { folder }: &Options) -> Result<()> {
    require_set_up(home)?;
    let is_empty = fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_empty, "{} holds files already. Name a new or empty folder", folder.display());
    let (copies, profiles) = (Home::at(folder.clone()), home.all_profiles());
    let (mut count, mut failures) = (0, Vec::new());
    for (file, copy) in CONTENTS {
        for profile in profiles.iter().filter(|profile| file(profile).exists()) {
            let (from, to) = (file(profile), file(&copies.of(profile.profile.clone())));
            match copy_durably(&from, &to, *copy) {
                Ok(()) => count += 1,
                Err(error) => {
                    let _ = fs::remove_file(&to);
                    failures.push(format!("\n  {error:#}"));
                }
            }
        }
    }
    ensure!(failures.is_empty(), "the backup is incomplete, with {count} files:{}", failures.concat());
    say!("Copied {count} files to {}. They hold your keys, so keep them private.", folder.display());
    Ok(())
}

pub fn restore(home: &Home, Restore { folder, sessions_only }: &Restore) -> Result<()> {
    let backup = Home::at(folder.clone());
    let (profiles, files) = match sessions_only {
        true => (vec![backup.of(home.profile.clone())], vec![Home::state_db as Locate]),
        false => (backup.all_profiles(), CONTENTS.iter().map(|(file, _)| *file).collect()),
    };
    let pairs: Vec<_> = profiles
        .iter()
        .flat_map(|profile| files.iter().map(|file| (file(profile), file(&home.of(profile.profile.clone())))))
        .filter(|(from, _)| from.exists())
        .collect();
    ensure!(!pairs.is_empty(), "{} holds nothing to restore", folder.display());
    ensure!(
        folder.canonicalize().ok() != home.default_profile().folder().canonicalize().ok(),
        "that is the home itself, not a backup of it"
    );
    let in_use = home.all_profiles().into_iter().filter(|profile| profile.folder().exists());
    let locks: Result<Vec<_>, _> = in_use.map(|profile| Lock::take(&profile)).collect();
    let _locks = locks.map_err(|error| match error {
        LockError::Held { folder, .. } => anyhow!("a gateway is running on {folder}. Stop it first"),
        other => other.into(),
    })?;
    let suffix = format!(".replaced-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
    let replaces = pairs.iter().any(|(_, to)| to.exists());
    for (from, to) in &pairs {
        sqlite::set_aside(to, &suffix).with_context(|| format!("cannot move {} aside", to.display()))?;
        copy_durably(from, to, copy_plainly)?;
    }
    let replaced = replaces.then(|| format!(" Those they replace are beside them, as NAME{suffix}."));
    say!("Restored {} files.{}", pairs.len(), replaced.unwrap_or_default());
    Ok(())
}

fn copy_durably(from: &Path, to: &Path, copy: Copy) -> Result<()> {
    let folder = to.parent().unwrap_or(to);
    let copied = || {
        files::create_private_folder(folder)?;
        copy(from, to)?;
        anyhow::Ok(File::open(folder)?.sync_all()?)
    };
    copied().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

fn copy_plainly(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        files::create_private_folder(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            match (entry.file_type()?, to.join(entry.file_name())) {
                (kind, to) if kind.is_symlink() => symlink(fs::read_link(entry.path())?, to)?,
                (kind, to) if kind.is_dir() || kind.is_file() => copy_plainly(&entry.path(), &to)?,
                _ => {}
            }
        }
    } else {
        fs::copy(from, to)?;
    }
    Ok(File::open(to)?.sync_all()?)
}
