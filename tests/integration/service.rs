//! Tests `hermes gateway install` and the related commands, against a stand-in `systemctl` that runs the units.
//! System units and the real systemd are tested in `tests/real/scenarios/systemd.sh`.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const UNIT: &str = "../.config/systemd/user/hermes-gateway.service";
const SOCKET: &str = "../.config/systemd/user/hermes-gateway.socket";

struct Machine {
    rig: Rig,
    home: PathBuf,
}

impl Machine {
    fn new() -> Self {
        let rig = Rig::configured(json!({"alerts": direct(json!({}))}), json!({}));
        let machine = Self { home: rig.path(""), rig };
        machine.add_program("loginctl", "#!/bin/sh\necho \"$@\" >> \"${0%/*}/calls\"");
        symlink(env!("CARGO_BIN_EXE_stand-in-systemctl"), machine.rig.path("../bin/systemctl")).unwrap();
        machine
    }

    fn add_program(&self, name: &str, text: &str) {
        // Another process writes the program. If a thread here forked while the file was open for writing,
        // running the program would fail with "text file busy".
        let path = self.rig.path(&format!("../bin/{name}"));
        self.rig.write("../bin/draft", text);
        assert!(Command::new("cp").arg(self.rig.path("../bin/draft")).arg(&path).status().unwrap().success());
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let path = format!("{}:{}", self.rig.path("../bin").display(), std::env::var("PATH").unwrap());
        let mut command = self.rig.command(&line.split(' ').collect::<Vec<_>>());
        command
            .env("PATH", path)
            .env("HERMES_HOME", &self.home)
            .env("STAND_IN_FOLDER", self.rig.path("../bin"));
        command
    }

    /// Runs a command that must exit with this status, and returns all that it printed.
    #[track_caller]
    fn exits(&self, status: i32, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {text}");
        text
    }

    #[track_caller]
    fn pid(&self) -> Value {
        serde_json::from_str::<Value>(&self.exits(0, "gateway status --json")).unwrap()["pid"].clone()
    }

    fn calls(&self) -> String {
        self.rig.read("../bin/calls")
    }

    fn kept_units(&self) -> Vec<String> {
        let files = fs::read_dir(self.rig.path(UNIT).parent().unwrap()).unwrap().map(|it| it.unwrap().path());
        let kept = files.filter(|path| path.to_str().unwrap().contains(".replaced-"));
        kept.map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    fn leave_python_unit(&self) -> String {
        let text = format!(
            "[Service]\nExecStart=/venv/bin/python -m hermes_cli.main gateway run\n\
             Environment=\"PATH=/opt/node/bin\"\nEnvironment=\"HERMES_HOME={}\"\n",
            self.home.display()
        );
        self.rig.write(UNIT, &text);
        text
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = self.command("gateway stop --all").output();
    }
}

#[test]
fn a_service_is_installed_restarted_stopped_and_removed() {
    let machine = Machine::new();
    assert_has(&machine.exits(1, "gateway start"), &["no service is installed", "hermes gateway install"]);
    assert_has(&machine.exits(0, "gateway install"), &["Wrote", "starts at boot", "is running"]);
    assert_has(&machine.calls(), &["--user enable hermes-gateway.service", "enable-linger"]);
    let first = machine.pid();
    assert_has(&machine.exits(0, "gateway install"), &["installed already", "running already"]);
    assert_has(&machine.exits(0, "gateway start"), &[&format!("running already (pid {first})")]);

    machine.exits(0, "gateway restart");
    assert_ne!(machine.pid(), first);
    machine.exits(0, "send --to telegram through-the-service");
    machine.rig.arrives("through");

    assert_has(&machine.exits(0, "gateway stop"), &["Stopped hermes-gateway.service"]);
    assert_has(&machine.exits(0, "gateway stop"), &["was not running"]);
    assert_has(&machine.exits(1, "gateway status"), &["Start it with: hermes gateway start"]);
    machine.exits(0, "gateway start");

    machine.exits(0, "gateway uninstall");
    assert_has(&machine.calls(), &["--user disable hermes-gateway.service"]);
    assert_has(&machine.exits(1, "gateway status"), &["Start it with: hermes gateway run"]);
    assert!(!machine.rig.path(UNIT).exists());
    machine.rig.reaches("ev_1", "delivered");
    assert_has(&machine.exits(0, "gateway uninstall"), &["No service is installed"]);
}

#[test]
fn install_can_leave_it_off() {
    let machine = Machine::new();
    let unit = machine.exits(0, "gateway install --dry-run");
    assert!(!machine.rig.path(UNIT).exists());
    machine.exits(0, "gateway install --no-start-now --no-start-on-login");
    assert_eq!(machine.rig.read(UNIT), unit);
    assert_lacks(&machine.calls(), &["enable", "start "]);
    machine.exits(0, "gateway install --no-start-now --start-now --start-on-login");
    machine.exits(0, "gateway status --deep --full");
}

#[test]
fn the_socket_unit_follows_the_settings() {
    let machine = Machine::new();
    // Nothing is started, so these ports are never opened.
    let install_with = |listener: Value| {
        machine.rig.change_settings(json!({"platforms": {"webhook": listener}}));
        machine.exits(0, "gateway install --no-start-now");
        fs::read_to_string(machine.rig.path(SOCKET)).ok()
    };
    assert_eq!(install_with(json!({"port": 0})), None);
    assert_has(&install_with(json!({"port": 9001})).unwrap(), &["ListenStream=127.0.0.1:9001\n"]);
    let everywhere = install_with(json!({"port": 9002, "host": null})).unwrap();
    assert_has(&everywhere, &["ListenStream=0.0.0.0:9002\n"]);
    assert_lacks(&everywhere, &["9001"]);
    assert_has(&machine.exits(0, "gateway install --dry-run"), &["ListenStream=0.0.0.0:9002"]);
    assert_eq!(install_with(json!({"port": "eighty"})), Some(everywhere));
    assert_eq!(install_with(json!({"port": 9003, "enabled": false})), None);

    assert!(install_with(json!({"enabled": true})).is_some());
    machine.exits(0, "gateway uninstall");
    assert!(!machine.rig.path(SOCKET).exists());

    machine.rig.write(&format!("{UNIT}.d/port.conf"), "[Service]\nEnvironment=WEBHOOK_PORT=9004");
    assert_eq!(install_with(json!({})), None);
    machine.rig.write(SOCKET, "[Socket]\nListenStream=9004");
    assert_eq!(install_with(json!({})).unwrap(), "[Socket]\nListenStream=9004");
}

#[test]
fn a_unit_of_the_previous_release_works_until_install_updates_it() {
    let machine = Machine::new();
    machine.exits(0, "gateway install");
    machine.rig.write(UNIT, machine.rig.read(UNIT).replace("Wants=%N.socket\n", ""));
    assert_has(&machine.exits(0, "gateway restart"), &["is running", "run: hermes gateway install"]);
    assert_lacks(&machine.exits(0, "gateway install"), &["earlier release", "installed already"]);
    assert_has(&machine.rig.read(UNIT), &["Wants=%N.socket"]);
}

#[test]
fn a_start_that_fails_says_why() {
    let machine = Machine::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    machine.rig.change_settings(json!({"platforms": {"webhook": {"port": port}}}));
    let reason = format!("did not start: cannot listen on 127.0.0.1:{port}");
    assert_has(&machine.exits(1, "gateway install"), &[&reason, "keeps trying", "journalctl --user"]);

    machine.rig.change_settings(json!({"logging": {"format": "json"}}));
    assert_has(&machine.exits(1, "gateway start"), &[&reason]);

    machine.rig.write("config.yaml", "platforms: [");
    assert_has(&machine.exits(1, "gateway start"), &["did not start", "config.yaml"]);
}

#[test]
fn a_restart_with_broken_settings_leaves_the_gateway_running() {
    let machine = Machine::new();
    machine.exits(0, "gateway install");
    let pid = machine.pid();
    machine.rig.change_settings(json!({"platforms": {"webhook": {"port": "eighty"}}}));
    assert_has(&machine.exits(1, "gateway restart"), &["left alone", "port"]);
    assert_eq!(machine.pid(), pid);
}

#[test]
fn a_gateway_that_was_run_by_hand_is_stopped_or_gives_way() {
    let machine = Machine::new();
    machine.rig.start();
    assert_has(&machine.exits(0, "gateway stop"), &["Stopped the gateway"]);
    assert!(machine.rig.wait_for_exit().success());

    machine.rig.start();
    machine.exits(0, "gateway install --no-start-now");
    assert_has(&machine.exits(1, "gateway start"), &["the service did not start", "hermes gateway restart"]);
    machine.exits(0, "gateway restart");
    assert!(machine.rig.wait_for_exit().success());
    machine.exits(0, "gateway status");
}

#[test]
fn a_gateway_that_was_run_by_hand_is_stopped_where_a_unit_has_no_systemd() {
    let machine = Machine::new();
    machine.exits(0, "gateway install --no-start-now");
    machine.rig.write("../bin/no-user-manager", "");
    machine.rig.start();
    assert_has(&machine.exits(0, "gateway stop"), &["Stopped the gateway"]);
    assert!(machine.rig.wait_for_exit().success());
}

#[test]
fn a_drop_in_decides_which_home_a_unit_serves() {
    let machine = Machine::new();
    machine.exits(0, "gateway install --no-start-now");
    let name_home = |file: &str, home: &str| {
        machine.rig.write(&format!("{UNIT}.d/{file}"), format!("[Service]\nEnvironment=HERMES_HOME={home}"))
    };
    name_home("a.conf", "/srv/other");
    assert_has(&machine.exits(1, "gateway start"), &["no service is installed"]);
    name_home("b.conf", machine.home.to_str().unwrap());
    name_home("c.conf.off", "/srv/other");
    assert_has(&machine.exits(0, "gateway start"), &["is running"]);
}

#[test]
fn with_no_service_a_restart_runs_in_the_foreground() {
    let machine = Machine::new();
    machine.rig.start();
    let mut second = machine.command("gateway restart").stderr(std::process::Stdio::null()).spawn().unwrap();
    assert!(machine.rig.wait_for_exit().success());
    wait_until("the second is up", || machine.command("gateway status").output().unwrap().status.success());
    assert_eq!(machine.pid(), second.id());
    machine.exits(0, "gateway stop");
    assert!(second.wait().unwrap().success());
}

#[test]
fn pythons_unit_is_kept_when_ours_takes_its_place() {
    for line in ["gateway install", "gateway start", "gateway restart"] {
        let machine = Machine::new();
        let theirs = machine.leave_python_unit();
        assert_has(&machine.exits(0, line), &["Python Hermes's unit is kept as", "is running"]);
        assert_eq!(machine.kept_units(), [theirs]);
        assert_has(&machine.rig.read(UNIT), &["/opt/node/bin"]);
    }
    let machine = Machine::new();
    let theirs = machine.leave_python_unit();
    machine.exits(0, "gateway uninstall");
    assert_eq!(machine.kept_units(), [theirs]);
}

#[test]
fn someone_elses_unit_is_replaced_only_by_force() {
    let machine = Machine::new();
    let elsewhere = "[Service]\nEnvironment=HERMES_HOME=/srv/other\n";
    for (theirs, why) in [(elsewhere, "another home, /srv/other"), ("[Service]\n", "not written by hermes")] {
        machine.rig.write(UNIT, theirs);
        assert_has(&machine.exits(1, "gateway install"), &[why, "--force"]);
        machine.exits(0, "gateway stop");
        machine.exits(0, "gateway uninstall");
        assert_eq!(machine.rig.read(UNIT), theirs);
    }
    assert_lacks(&machine.calls(), &["stop", "disable"]);
    machine.exits(0, "gateway install --force");
    assert_eq!(machine.kept_units(), ["[Service]\n"]);
}

#[test]
fn a_profile_gets_a_unit_only_if_it_has_a_gateway_of_its_own() {
    let machine = Machine::new();
    machine.rig.change_settings(json!({"gateway": {"multiplex_profiles": true}}));
    machine.rig.write("profiles/work/config.yaml", "{}");
    machine.exits(0, "gateway install");
    for verb in ["install", "start", "stop", "restart"] {
        assert_has(&machine.exits(78, &format!("-p work gateway {verb}")), &["-p default"]);
    }
    assert_has(&machine.rig.read(UNIT), &["RestartPreventExitStatus=78"]);

    machine.rig.write("profiles/work/config.yaml", "{gateway: {standalone: true}, admin: {port: 0}}");
    machine.exits(0, "profile use work");
    machine.exits(0, "-p default gateway restart");
    assert_has(&machine.exits(0, "gateway install"), &["hermes-gateway-work.service is running"]);
    let both = ["Stopped hermes-gateway.service", "Stopped hermes-gateway-work.service"];
    assert_has(&machine.exits(0, "gateway stop --all"), &both);
}

#[test]
fn a_home_may_have_any_printable_name() {
    let mut machine = Machine::new();
    machine.home = machine.rig.path("../it's \"100%h\" of $HOME \\ ");
    fs::rename(machine.rig.path(""), &machine.home).unwrap();
    fs::create_dir(machine.rig.path("")).unwrap();
    machine.exits(0, "gateway install");
    machine.exits(0, "gateway status");
    assert_has(&machine.exits(0, "gateway stop"), &["Stopped hermes-gateway.service"]);
}

#[test]
fn without_systemd_nothing_is_written_and_another_way_is_named() {
    let machine = Machine::new();
    machine.rig.write("../bin/no-user-manager", "");
    assert_has(&machine.exits(1, "gateway install"), &["loginctl enable-linger", "install --system"]);
    machine.rig.write("../bin/no-system-manager", "");
    assert_has(&machine.exits(1, "gateway install"), &["systemd is not running", "hermes gateway run"]);
    let bare = machine.command("gateway install").env("PATH", "/nowhere").output().unwrap();
    assert_has(&String::from_utf8_lossy(&bare.stderr), &["cannot run systemctl", "hermes gateway run"]);
    assert!(!machine.rig.path(UNIT).exists());
}

#[test]
fn a_user_who_may_not_linger_is_warned() {
    let machine = Machine::new();
    machine.add_program("loginctl", "#!/bin/sh\necho Access denied >&2\nexit 1");
    let said = machine.exits(0, "gateway install --no-start-now");
    assert_has(&said, &["only while you are logged in (Access denied)", "sudo loginctl enable-linger"]);
    assert_lacks(&said, &["starts at boot"]);
}

#[test]
fn completions_and_manual_pages_know_the_commands() {
    let rig = Rig::bare();
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&rig.hermes(&["completion", shell]), &["subscribe", "mirror-to-session"]);
    }
    rig.hermes(&["manual", rig.path("man").to_str().unwrap()]);
    assert_has(&rig.read("man/hermes.1"), &["hermes\\-gateway(1)"]);
    assert_has(&rig.read("man/hermes-gateway-install.1"), &["run\\-as\\-user"]);
    for page in std::fs::read_dir(rig.path("man")).unwrap() {
        let text = std::fs::read_to_string(page.unwrap().path()).unwrap();
        let name = text.lines().skip_while(|line| *line != ".SH NAME").nth(1).unwrap();
        assert!(name.contains(" \\- "), "{name} does not say what it does");
    }
}
