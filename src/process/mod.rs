//! Starts other programs, such as scripts and MCP servers, and reads their error output.

pub mod keeper;

use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

const TAIL_BYTES: usize = 16 << 10;
const TAIL_LINES: usize = 3;
/// A program gets only these variables and `LC_*`, since any other may be a credential.
const PASSED_VARIABLES: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "VIRTUAL_ENV"];

/// Returns a command that starts a keeper, where `kind` is `keeper::SCRIPT` or `keeper::SERVER`. The caller adds
/// the program and its arguments. All three streams are piped, and the environment holds none of the gateway's
/// secrets.
pub fn keeper_command(kind: &str) -> Command {
    let is_passed = |name: &str| PASSED_VARIABLES.contains(&name) || name.starts_with("LC_");
    // This path still works after an upgrade has replaced the binary.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("hermes")
        .arg(kind)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed)))
        .env("PYTHONUTF8", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // Ctrl-C at the gateway's terminal is for the gateway, which lets work in flight finish.
        .process_group(0);
    command
}

/// Reads a pipe to its end, and returns its last lines. A line that was cut is dropped, since half of a secret
/// would escape masking.
pub async fn read_last_lines(mut pipe: impl AsyncRead + Unpin) -> Result<String, String> {
    let mut tail = Vec::new();
    let mut is_cut = false;
    while pipe.read_buf(&mut tail).await.map_err(|error| error.to_string())? > 0 {
        is_cut |= tail.drain(..tail.len().saturating_sub(TAIL_BYTES)).len() > 0;
    }
    let text = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = text.lines().skip(is_cut.into()).map(str::trim).filter(|it| !it.is_empty()).collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join(" | "))
}
