//! One run of a script, within its time and its output.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use hermes_actors::model::script::Script;
use hermes_actors::model::text::rounded;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::timeout;

use super::keeper;
use crate::config::files;
use crate::config::routes::paths::locate;

const MAX_OUTPUT_BYTES: usize = 1 << 20;
const COMPLAINT_BYTES: usize = 16 << 10;
const COMPLAINT_LINES: usize = 3;
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);
/// Any other variable may be a credential.
const PASSED_VARIABLES: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "VIRTUAL_ENV"];

pub(super) async fn run(script: &Script, input: &str) -> Result<String, String> {
    let path = locate(script).map_err(|unusable| unusable.to_string())?;
    let mut keeper = start(script, &path).map_err(|error| format!("it cannot be started: {error}"))?;
    let mut lifeline = keeper.stdin.take();
    let outcome = timeout(script.time_limit, converse(&mut keeper, lifeline.as_mut(), input)).await;
    drop(lifeline);
    let _ = timeout(TIME_TO_CLEAN_UP, keeper.wait()).await;
    outcome
        .map_err(|_| format!("it timed out after {} (script_timeout_seconds)", rounded(script.time_limit)))?
}

fn start(script: &Script, path: &Path) -> io::Result<Child> {
    let is_passed = |name: &str| PASSED_VARIABLES.contains(&name) || name.starts_with("LC_");
    // This path outlives an upgrade that replaces the binary.
    Command::new("/proc/self/exe")
        .arg0("hermes")
        .arg(keeper::ARGUMENT)
        .args(command_line(path))
        .current_dir(path.parent().unwrap_or(&script.folder))
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed)))
        .envs(script.folder.parent().map(|home| ("HERMES_HOME", home)))
        .env("PYTHONUTF8", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // Ctrl-C at the gateway's terminal is for the gateway, which lets scripts finish.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
}

fn command_line(path: &Path) -> Vec<OsString> {
    if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("sh") || it.eq_ignore_ascii_case("bash")) {
        return vec!["python3".into(), path.into()];
    }
    // bash takes a byte order mark and a carriage return for parts of a command.
    let mended = files::read_text(path).ok().flatten().map(|text| text.replace("\r\n", "\n"));
    match mended.filter(|text| path.metadata().is_ok_and(|file| file.len() != text.len() as u64)) {
        Some(text) => vec!["bash".into(), "-c".into(), text.into(), path.into()],
        None => vec!["bash".into(), path.into()],
    }
}

async fn converse(keeper: &mut Child, stdin: Option<&mut ChildStdin>, input: &str) -> Result<String, String> {
    let ((stdin, stdout), stderr) =
        stdin.zip(keeper.stdout.take()).zip(keeper.stderr.take()).ok_or("its pipes could not be opened")?;
    let feed = async {
        // If the keeper is gone, its exit status says why.
        let _ = stdin.write_all(&keeper::framed(input)).await;
        Ok(())
    };
    let ((), output, complaint) = tokio::try_join!(feed, read_output(stdout), read_last_lines(stderr))?;
    match keeper.wait().await.map_err(|error| error.to_string())? {
        status if status.success() => Ok(output),
        status if complaint.is_empty() => Err(status.to_string()),
        status => Err(format!("{status}: {complaint}")),
    }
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

/// Whole lines only, so that no secret is cut in two before it is masked.
async fn read_last_lines(mut pipe: impl AsyncRead + Unpin) -> Result<String, String> {
    let (mut tail, mut is_cut) = (Vec::new(), false);
    while pipe.read_buf(&mut tail).await.map_err(|error| error.to_string())? > 0 {
        is_cut |= tail.drain(..tail.len().saturating_sub(COMPLAINT_BYTES)).len() > 0;
    }
    let text = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = text.lines().skip(is_cut.into()).map(str::trim).filter(|it| !it.is_empty()).collect();
    Ok(lines[lines.len().saturating_sub(COMPLAINT_LINES)..].join(" | "))
}
