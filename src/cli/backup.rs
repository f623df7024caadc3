//! `hermes backup`. The copy is laid out as a home, so restoring it is copying it back.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::require_set_up;
use crate::config::files;
use crate::config::home::Home;
use crate::sqlite::{ledger, sessions};

type Locate = fn(&Home) -> PathBuf;
type Copy = fn(&Path, &Path) -> Result<()>;

/// The ledger goes before any `state.db`: a mirror that it still owes can be written twice with no harm,
/// but one that it has handed over must be in the copy.
const CONTENTS: &[(Locate, Copy)] = &[
    (Home::ledger_db, |from, to| Ok(ledger::back_up(from, to)?)),
    (Home::state_db, |from, to| Ok(sessions::back_up(from, to)?)),
    (Home::config, copy_plainly),
    (Home::legacy_config, copy_plainly),
    (Home::dotenv, copy_plainly),
    (Home::soul, copy_plainly),
    (Home::subscriptions, copy_plainly),
];

#[derive(Args)]
pub struct Options {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(home: &Home, Options { folder }: &Options) -> Result<()> {
    require_set_up(home)?;
    let is_empty = fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_empty, "{} holds files already. Name a new or empty folder", folder.display());
    let (copies, profiles, mut count) = (Home::at(folder.clone()), home.all_profiles(), 0);
    for (file, copy) in CONTENTS {
        for profile in profiles.iter().filter(|profile| file(profile).exists()) {
            let (from, to) = (file(profile), file(&copies.of(profile.profile.clone())));
            files::create_private_folder(to.parent().unwrap_or(folder))
                .map_err(Into::into)
                .and_then(|()| copy(&from, &to))
                .with_context(|| {
                    format!("the backup is incomplete: cannot copy {} to {}", from.display(), to.display())
                })?;
            count += 1;
        }
    }
    profiles
        .iter()
        .flat_map(|it| File::open(copies.of(it.profile.clone()).folder()))
        .try_for_each(|it| it.sync_all())?;
    say!("Copied {count} files to {}. They hold your keys, so keep them private.", folder.display());
    Ok(())
}

fn copy_plainly(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to)?;
    Ok(File::open(to)?.sync_all()?)
}
