//! Other programs, as every adapter that starts one needs them.

pub mod keeper;

use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

const COMPLAINT_BYTES: usize = 16 << 10;
const COMPLAINT_LINES: usize = 3;
/// Any other variable may be a credential.
const PASSED_VARIABLES: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "VIRTUAL_ENV"];

/// A keeper of this kind, whose further arguments are the program and its own. It has pipes, and none of the
/// gateway's secrets in its environment.
pub fn kept(kind: &str) -> Command {
    let is_passed = |name: &str| PASSED_VARIABLES.contains(&name) || name.starts_with("LC_");
    // This path outlives an upgrade that replaces the binary.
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

/// Reads to the end. Whole lines only, so that no secret is cut in two before it is masked.
pub async fn read_last_lines(mut pipe: impl AsyncRead + Unpin) -> Result<String, String> {
    let (mut tail, mut is_cut) = (Vec::new(), false);
    while pipe.read_buf(&mut tail).await.map_err(|error| error.to_string())? > 0 {
        is_cut |= tail.drain(..tail.len().saturating_sub(COMPLAINT_BYTES)).len() > 0;
    }
    let text = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = text.lines().skip(is_cut.into()).map(str::trim).filter(|it| !it.is_empty()).collect();
    Ok(lines[lines.len().saturating_sub(COMPLAINT_LINES)..].join(" | "))
}
