//! A process between the gateway and one script, which sees to it that nothing of the script is left.
//!
//! It adopts the script's orphans, so a process that leaves its group or session cannot hide. Its stdin
//! brings the script's input and then stays open: when that closes, because time is up or the gateway was
//! killed, it ends them all.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

pub(super) const ARGUMENT: &str = "--keep-script";
const PAUSE: Duration = Duration::from_millis(2);
/// As a shell reports them.
const CANNOT_RUN: u8 = 127;
const KILLED_BY_SIGNAL: i32 = 128;

pub(super) fn framed(input: &str) -> Vec<u8> {
    [&(input.len() as u64).to_le_bytes(), input.as_bytes()].concat()
}

/// `None` unless this process was started as a keeper.
pub fn run_if_asked() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|first| first == ARGUMENT)?;
    let program = arguments.next()?;
    Some(match keep(&program, arguments) {
        Ok(status) => {
            let code = status.code().or(status.signal().map(|signal| KILLED_BY_SIGNAL + signal));
            code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "cannot run {}: {error}", program.display());
            CANNOT_RUN.into()
        }
    })
}

fn keep(program: &OsString, arguments: impl Iterator<Item = OsString>) -> io::Result<ExitStatus> {
    let (mut length, mut input) = ([0; 8], Vec::new());
    io::stdin().read_exact(&mut length)?;
    io::stdin().take(u64::from_le_bytes(length)).read_to_end(&mut input)?;
    set_child_subreaper(Some(getpid()))?;
    // In a group of its own, the script's `kill 0` spares the keeper.
    let mut script = Command::new(program).args(arguments).stdin(Stdio::piped()).process_group(0).spawn()?;
    let stdin = script.stdin.take();
    thread::spawn(move || stdin.map(|mut pipe| pipe.write_all(&input)));
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        kill_children();
    });
    let status = script.wait();
    // Each child that dies hands its own children to us. The error is that none is left.
    while let Ok(ended) = wait(WaitOptions::NOHANG) {
        if ended.is_none() {
            kill_children();
            thread::sleep(PAUSE);
        }
    }
    status
}

fn kill_children() {
    let me = getpid().as_raw_nonzero().to_string();
    let own_child = |process: fs::DirEntry| {
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read(process.path().join("stat")).ok()?;
        // The name comes in brackets and may hold anything. After it come the state and the parent.
        let parent = status.rsplit(|byte| *byte == b')').next()?.split(|byte| *byte == b' ').nth(2)?;
        (parent == me.as_bytes()).then_some(pid)
    };
    for child in fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(own_child) {
        // It may have ended by itself.
        let _ = kill_process(child, Signal::KILL);
    }
}
