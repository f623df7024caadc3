//! `hermes init`, which writes the starter files of a new home.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, ensure};

use super::{require_writable_settings, service};
use crate::home::Home;
use crate::home::files;

const CONFIG: &str = include_str!("../../config/starter/config.yaml");
const PROFILE_CONFIG: &str = include_str!("../../config/starter/profile.yaml");
const DOTENV: &str = include_str!("../../config/starter/env");
const SOUL: &str = include_str!("../../config/starter/SOUL.md");

pub fn run(home: &Home) -> Result<()> {
    require_writable_settings(home, "init")?;
    ensure!(!home.config().exists(), "{} exists already, and nothing was changed", home.config().display());
    write_starter(home)?;
    let hermes = format!("hermes{}", home.flag());
    say!("\nNext:");
    say!(
        "  1. For Telegram, Slack, Discord or Matrix, put a bot token in .env. For answers, name a model in config.yaml."
    );
    say!("  2. {}", service::start_command(home));
    say!("  3. {hermes} webhook subscribe alerts --deliver local --deliver-only --mirror-to-session");
    say!("  4. {hermes} webhook test alerts");
    say!("  5. {hermes} chat{}", service::other_home_hint(home));
    Ok(())
}

/// Writes each starter file that the home does not have yet.
pub fn write_starter(home: &Home) -> Result<()> {
    files::create_private_folder(&home.folder())
        .with_context(|| format!("cannot create {}", home.folder().display()))?;
    let config = if home.profile.is_default() { CONFIG } else { PROFILE_CONFIG };
    for (path, text) in [(home.config(), config), (home.dotenv(), DOTENV), (home.soul(), SOUL)] {
        if path.symlink_metadata().is_ok() {
            say!("Kept  {}", path.display());
            continue;
        }
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        say!("Wrote {}", path.display());
    }
    Ok(())
}
