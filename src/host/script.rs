//! Runs one script, with limits on its time and on the size of its output.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hermes_actors::model::route::script::Script;
use hermes_actors::model::time::rounded;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::config::routes::paths::locate;
use crate::home::{Home, files};
use crate::process::{self, keeper, read_last_lines};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);

/// The result of a script that ran to its end.
pub(super) struct FinishedScript {
    pub output: String,
    /// The exit status and the last lines of stderr, or `None` if the script succeeded.
    pub failure: Option<String>,
}

pub(super) async fn run(script: &Script, input: &str) -> Result<FinishedScript, String> {
    let to_locate = script.clone();
    let mut command =
        spawn_blocking(move || command_for(&to_locate)).await.map_err(|error| error.to_string())??;
    let mut keeper = command.spawn().map_err(|error| format!("it cannot be started: {error}"))?;
    let mut stdin = keeper.stdin.take();
    let outcome = timeout(script.time_limit, feed_and_collect(&mut keeper, stdin.as_mut(), input)).await;
    // When its stdin closes, the keeper kills whatever is left of the script.
    drop(stdin);
    let _ = timeout(TIME_TO_CLEAN_UP, keeper.wait()).await;
    outcome
        .map_err(|_| format!("it timed out after {} (script_timeout_seconds)", rounded(script.time_limit)))?
}

/// It reads files, so it must not run on the actors' thread.
fn command_for(script: &Script) -> Result<Command, String> {
    let path = locate(script).map_err(|unusable| unusable.to_string())?;
    let mut command = process::keeper_command(keeper::SCRIPT);
    command
        .args(command_line(&path))
        .current_dir(script.workdir.as_deref().or(path.parent()).unwrap_or(&script.folder))
        .envs(home_variables(script));
    Ok(command)
}

/// Returns the variables with which the script, or a `hermes` command in it, finds its profile's files.
fn home_variables(script: &Script) -> Vec<(&'static str, PathBuf)> {
    if let Ok(root) = Home::select(Some("default"))
        && let Some(config_dir) = root.config_dir()
        && let Some(owner) = root.all_profiles().iter().find(|home| home.scripts() == script.folder)
    {
        return vec![("HERMES_HOME", owner.folder()), ("HERMES_CONFIG_DIR", config_dir.into())];
    }
    script.folder.parent().map(|home| ("HERMES_HOME", home.into())).into_iter().collect()
}

fn command_line(path: &Path) -> Vec<OsString> {
    if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("sh") || it.eq_ignore_ascii_case("bash")) {
        return vec!["python3".into(), path.into()];
    }
    // bash would read a byte order mark or a carriage return as part of a command, so it gets a cleaned copy of a
    // script that has either.
    let cleaned = files::read_text(path).ok().flatten().map(|text| text.replace("\r\n", "\n"));
    match cleaned.filter(|text| path.metadata().is_ok_and(|file| file.len() != text.len() as u64)) {
        Some(text) => vec!["bash".into(), "-c".into(), text.into(), path.into()],
        None => vec!["bash".into(), path.into()],
    }
}

async fn feed_and_collect(
    keeper: &mut Child,
    stdin: Option<&mut ChildStdin>,
    input: &str,
) -> Result<FinishedScript, String> {
    let (Some(stdin), Some(stdout), Some(stderr)) = (stdin, keeper.stdout.take(), keeper.stderr.take())
    else {
        return Err("its pipes could not be opened".into());
    };
    let feed = async {
        // If the keeper is gone, its exit status says why.
        let _ = stdin.write_all(&keeper::framed(input)).await;
        Ok(())
    };
    let ((), output, last_errors) = tokio::try_join!(feed, read_output(stdout), read_last_lines(stderr))?;
    let status = keeper.wait().await.map_err(|error| error.to_string())?;
    let failure = if status.success() {
        None
    } else {
        Some(format!("{status}: {last_errors}").trim_end_matches(": ").into())
    };
    Ok(FinishedScript { output, failure })
}

async fn read_output(pipe: impl AsyncRead + Unpin) -> Result<String, String> {
    let mut bytes = Vec::new();
    pipe.take(MAX_OUTPUT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .await
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_OUTPUT_BYTES {
        return Err(format!("it printed more than {} MB", MAX_OUTPUT_BYTES >> 20));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}
