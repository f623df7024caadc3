//! Talks to systemd through its own commands.

use std::env;
use std::path::Path;
use std::process::Command;

use rustix::process::getuid;

use super::Scope;
use super::unit::Unit;

#[derive(Debug, thiserror::Error)]
pub enum SystemdError {
    #[error(
        "systemd is not running on this machine ({0}). Have your supervisor or container run: hermes gateway run"
    )]
    Absent(String),
    #[error(
        "your user has no systemd of its own running ({0}). Start one with `sudo loginctl enable-linger {uid}` \
         and try again, or install a system service: sudo hermes gateway install --system",
        uid = getuid().as_raw()
    )]
    NoUserManager(String),
    #[error("systemctl {verb} failed: {complaint}")]
    Refused { verb: &'static str, complaint: String },
}

/// A manager that has answered.
pub struct Systemd(Scope);

/// What systemd knows of a unit.
pub struct State(String);

impl Systemd {
    pub fn reach(scope: Scope) -> Result<Self, SystemdError> {
        let ping = |scope| Self(scope).call(&["show", "--property=Version"]);
        match ping(scope) {
            Ok(_) => Ok(Self(scope)),
            Err(why) => {
                Err(ping(Scope::System)
                    .map_or_else(SystemdError::Absent, |_| SystemdError::NoUserManager(why)))
            }
        }
    }

    /// `start`, `stop` and `restart` return when they are done.
    pub fn tell(&self, verb: &'static str, unit: &Unit) -> Result<(), SystemdError> {
        self.ask(verb, &[&unit.name]).map(drop)
    }

    pub fn reload(&self) -> Result<(), SystemdError> {
        self.ask("daemon-reload", &[]).map(drop)
    }

    pub fn state(&self, unit: &Unit) -> Result<State, SystemdError> {
        let wanted = "--property=ActiveState,SubState,MainPID,StatusText,ExecMainStatus,DropInPaths";
        self.ask("show", &[wanted, &unit.name]).map(State)
    }

    fn ask(&self, verb: &'static str, rest: &[&str]) -> Result<String, SystemdError> {
        self.call(&[&[verb], rest].concat()).map_err(|complaint| SystemdError::Refused { verb, complaint })
    }

    fn call(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new("systemctl");
        if self.0 == Scope::User {
            command.arg("--user");
            // `su`, `sudo` and cron leave it unset, although the manager may be running.
            let runtime = format!("/run/user/{}", getuid().as_raw());
            if env::var_os("XDG_RUNTIME_DIR").is_none() && Path::new(&runtime).is_dir() {
                command.env("XDG_RUNTIME_DIR", runtime);
            }
        }
        output(command.args(arguments))
    }
}

impl State {
    fn get(&self, property: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(property)?.strip_prefix('=')).unwrap_or_default()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.get("ActiveState"), "active" | "reloading")
    }

    pub fn will_retry(&self) -> bool {
        self.get("SubState").starts_with("auto-restart")
    }

    pub fn pid(&self) -> Option<u32> {
        self.get("MainPID").parse().ok().filter(|pid| *pid != 0)
    }

    pub fn drop_ins(&self) -> &str {
        self.get("DropInPaths")
    }

    /// In the gateway's own words, or by the exit statuses of systemd.exec(5) if it never ran.
    pub fn failure(&self) -> Option<&str> {
        match (self.get("StatusText"), self.get("ExecMainStatus")) {
            ("", "200") => Some("its home is gone, or its user may not enter it"),
            ("", "203") => Some(
                "its program is gone, or its user may not run it. Put hermes in a folder such as /usr/local/bin, \
                 and install the service again with that copy",
            ),
            ("", "217") => Some("its user does not exist"),
            ("", "226") => Some("systemd cannot set up its sandbox here, as happens in some containers"),
            ("", _) => None,
            (text, _) => Some(text),
        }
    }
}

/// Has this user's manager start at boot, and outlive their logins.
pub fn linger() -> Result<(), String> {
    let uid = getuid().as_raw().to_string();
    let loginctl = |arguments: &[&str]| output(Command::new("loginctl").args(arguments).arg(&uid));
    // Asking needs no permission, and setting it again may.
    if loginctl(&["show-user", "--property=Linger"]).is_ok_and(|it| it.trim() == "Linger=yes") {
        return Ok(());
    }
    loginctl(&["--no-ask-password", "enable-linger"]).map(drop)
}

/// Its stdout, or the first line of its complaint.
fn output(command: &mut Command) -> Result<String, String> {
    let ran = command.output();
    let ran = ran.map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    if ran.status.success() {
        return Ok(String::from_utf8_lossy(&ran.stdout).into());
    }
    let complaint = String::from_utf8_lossy(&ran.stderr);
    Err(complaint.lines().next().map_or(ran.status.to_string(), |line| line.trim_end_matches('.').into()))
}
