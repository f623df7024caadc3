//! A process between the gateway and another program, which sees to it that nothing of the program is left.
//!
//! It adopts the program's orphans, so a process that leaves its group or session cannot hide. Its stdin
//! brings the program's input and stays open: when that closes, because time is up or the gateway was
//! killed, it ends them all.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

/// Its input comes whole, as `framed` makes it.
pub const SCRIPT: &str = "--keep-script";
/// Its input goes on for as long as it lives.
pub const SERVER: &str = "--keep-server";
/// A server takes the end of its input for a request to stop.
const TIME_TO_STOP: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(2);
/// As a shell reports them.
const CANNOT_RUN: u8 = 127;
const KILLED_BY_SIGNAL: i32 = 128;

pub fn framed(input: &str) -> Vec<u8> {
    [&(input.len() as u64).to_le_bytes(), input.as_bytes()].concat()
}

/// `None` unless this process was started as a keeper.
pub fn run_if_asked() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let is_server = arguments.next().filter(|first| first == SCRIPT || first == SERVER)? == SERVER;
    let program = arguments.next()?;
    Some(match keep(&program, arguments, is_server) {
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

fn keep(
    program: &OsString,
    arguments: impl Iterator<Item = OsString>,
    is_server: bool,
) -> io::Result<ExitStatus> {
    // Through a channel, so that a program that does not read cannot hide the end of our own input.
    let (input, pieces) = mpsc::channel::<Vec<u8>>();
    if !is_server {
        let (mut length, mut whole) = ([0; 8], Vec::new());
        io::stdin().read_exact(&mut length)?;
        io::stdin().take(u64::from_le_bytes(length)).read_to_end(&mut whole)?;
        let _ = input.send(whole);
    }
    let input = is_server.then_some(input);
    set_child_subreaper(Some(getpid()))?;
    // In a group of its own, the program's `kill 0` spares the keeper.
    let mut child = Command::new(program).args(arguments).stdin(Stdio::piped()).process_group(0).spawn()?;
    let stdin = child.stdin.take();
    thread::spawn(move || stdin.map(|mut pipe| pieces.iter().try_for_each(|piece| pipe.write_all(&piece))));
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            input.iter().for_each(|input| drop(input.send(buffer[..length].into())));
        }
        drop(input);
        thread::sleep(if is_server { TIME_TO_STOP } else { Duration::ZERO });
        kill_children();
    });
    let status = child.wait();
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
