//! Inherited sockets, and what a stop does to connections. The test holds the socket, as systemd would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use rustix::process::Signal;

use crate::support::*;

/// The socket arrives as stdin, since passing any other descriptor would need unsafe code.
const HAND_OVER: &str = r#"exec 3<&0 </dev/null; LISTEN_FDS=1 LISTEN_PID=$$ exec "$0" gateway run"#;

fn gateway_with(rig: &Rig, socket: impl Into<OwnedFd>) -> Command {
    let hermes = rig.command(&[]);
    let mut shell = Command::new("sh");
    shell.args(["-c", HAND_OVER]).arg(hermes.get_program()).stdin(socket.into());
    shell.env_clear().envs(hermes.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

fn start_on(rig: &Rig, socket: &TcpListener) {
    rig.start_command(gateway_with(rig, socket.try_clone().unwrap()).stderr(rig.log_file()));
}

fn held_socket() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn request(text: &str) -> String {
    let body = json!({"text": text}).to_string();
    format!(
        "POST /webhooks/r HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\
         X-Hub-Signature-256: sha256={}\r\n\r\n{body}",
        body.len(),
        hex_mac(SECRET, body.as_bytes())
    )
}

/// One connection of a sender that never retries. Any error fails the test.
struct Connection(BufReader<TcpStream>);

#[derive(PartialEq, Debug)]
enum Afterwards {
    KeepAlive,
    Close,
}

impl Connection {
    fn to(address: &str) -> Self {
        let stream = TcpStream::connect(address).expect("the connection was refused");
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    fn write(&mut self, bytes: &str) {
        self.0.get_mut().write_all(bytes.as_bytes()).expect("the request was cut off");
    }

    /// Sends a request or the rest of one, and expects a 2xx.
    fn complete(&mut self, bytes: &str) -> Afterwards {
        self.write(bytes);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).expect("the connection was reset"), 0, "no answer came");
        }
        assert!(head.starts_with("HTTP/1.1 2"), "{head}");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        self.0.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
        if head.contains("connection: close") { Afterwards::Close } else { Afterwards::KeepAlive }
    }
}

/// Ends the senders' loops when it is dropped, so that a failed test does not hang.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn restarts_under_load_refuse_no_connection_and_lose_no_event() {
    let rig = Rig::configured(json!({"r": direct(json!({}))}), json!({}));
    let socket = held_socket();
    start_on(&rig, &socket);
    let address = rig.address();
    let posted = AtomicUsize::new(0);
    let is_finished = AtomicBool::new(false);
    let send = |keeps_alive: bool| {
        let mut kept = None;
        while !is_finished.load(Ordering::Relaxed) {
            let mut connection = kept.take().unwrap_or_else(|| Connection::to(&address));
            let text = format!("event-{}-end", posted.fetch_add(1, Ordering::Relaxed));
            if connection.complete(&request(&text)) == Afterwards::KeepAlive && keeps_alive {
                kept = Some(connection);
            }
        }
    };
    thread::scope(|scope| {
        let _finish = Finish(&is_finished);
        let senders = [true, false].repeat(3).into_iter().map(|it| scope.spawn(move || send(it)));
        let senders: Vec<_> = senders.collect();
        for _ in 0..5 {
            let enough = posted.load(Ordering::Relaxed) + 30;
            wait_until("events flow", || {
                assert!(!senders.iter().any(|sender| sender.is_finished()), "a sender failed");
                posted.load(Ordering::Relaxed) >= enough
            });
            rig.stop();
            start_on(&rig, &socket);
        }
    });

    let arrived = || rig.telegram.texts("").concat();
    let posted = posted.into_inner();
    wait_until("every event arrives", || arrived().matches("event-").count() >= posted);
    let arrived = arrived();
    for number in 0..posted {
        assert_eq!(arrived.matches(&format!("event-{number}-end")).count(), 1, "event {number}");
    }
}

#[test]
fn a_stop_answers_every_request_that_a_connection_has_begun() {
    for socket in [Some(held_socket()), None] {
        let rig = Rig::configured(json!({"r": direct(json!({}))}), json!({}));
        match &socket {
            Some(socket) => start_on(&rig, socket),
            None => rig.start(),
        }
        let mut begun = Vec::new();
        for sent_bytes in [0, 10, request("late-0").len() - 3] {
            let whole = request(&format!("late-{}", begun.len()));
            let mut connection = Connection::to(&rig.address());
            connection.write(&whole[..sent_bytes]);
            begun.push((connection, whole[sent_bytes..].to_string()));
        }
        // Connections are accepted in order, so this answer shows that the others have been accepted too.
        let mut kept = Connection::to(&rig.address());
        assert_eq!(kept.complete(&request("first")), Afterwards::KeepAlive);
        let mut idle = Connection::to(&rig.address());
        idle.complete(&request("second"));

        rig.signal(Signal::TERM);
        rig.logs("Stopping");
        wait_until("the sender is told to reconnect", || {
            kept.complete(&request("again")) == Afterwards::Close
        });
        for (mut connection, rest) in begun {
            assert_eq!(connection.complete(&rest), Afterwards::Close);
        }
        assert!(rig.wait_for_exit().success());
        assert_eq!(idle.0.read(&mut [0]).expect("an idle connection is closed, not reset"), 0);
        assert_lacks(&rig.log(), &["unfinished"]);

        rig.start();
        for number in 0..3 {
            rig.arrives(&format!("late-{number}"));
        }
    }
}

#[test]
fn on_a_held_socket_a_stop_answers_a_connection_that_has_not_reached_a_worker_yet() {
    let mut rig = Rig::configured(json!({"r": direct(json!({}))}), json!({}));
    rig.preload("slow_accept");
    let socket = held_socket();
    start_on(&rig, &socket);
    let held_up = || rig.log().matches("A connection is held up").count();
    let before = held_up();
    let mut connection = Connection::to(&rig.address());
    connection.write(&request("late"));
    wait_until("the connection is accepted", || held_up() > before);
    rig.signal(Signal::TERM);
    connection.complete("");
    assert!(rig.wait_for_exit().success());
    start_on(&rig, &socket);
    rig.arrives("late");
}

#[test]
fn on_a_held_socket_events_are_taken_while_a_stop_waits_for_the_model() {
    let rig = Rig::configured(json!({"r": agent(json!({}))}), json!({}));
    let socket = held_socket();
    start_on(&rig, &socket);
    let gate = rig.model.fault.hold();
    rig.post("r", "ask-slow");
    gate.wait_for(1);
    // A stop sends only through a bot that has connected.
    rig.logs("Telegram: connected");
    rig.signal(Signal::TERM);
    rig.logs("Stopping");
    Connection::to(&rig.address()).complete(&request("ask-meanwhile"));
    gate.open();
    assert!(rig.wait_for_exit().success());
    rig.arrives("seen-slow");
    start_on(&rig, &socket);
    rig.arrives("seen-meanwhile");
}

#[test]
fn scripts_and_mcp_servers_do_not_inherit_the_socket() {
    let look = "{ ls -l /proc/$$/fd /proc/$PPID/fd; env; }";
    let routes = json!({"r": agent(json!({"script": "look.sh"}))});
    let rig = Rig::configured(routes, json!({})).with_tools(mcp_server_after(&format!("{look} > ../server")));
    rig.write("scripts/look.sh", format!("{look} > ../script; echo '{{\"text\": \"ask-it\"}}'"));
    let socket = held_socket();
    start_on(&rig, &socket);
    rig.post("r", "anything");
    rig.arrives("seen-it");
    rig.ask("tools");
    wait_until("the server has started", || !rig.tool_log("start").is_empty());
    let name = format!("socket:[{}]", rustix::fs::fstat(&socket).unwrap().st_ino);
    for file in ["script", "../server"] {
        assert_has(&rig.read(file), &["pipe:"]);
        assert_lacks(&rig.read(file), &[&name, "LISTEN_"]);
    }
}

#[test]
fn a_socket_on_another_port_than_the_settings_is_served_and_reported() {
    let other = held_socket();
    let configured = other.local_addr().unwrap();
    let settings = json!({"platforms": {"webhook": {"port": configured.port()}}});
    let rig = Rig::configured(json!({"r": direct(json!({}))}), settings);
    let socket = held_socket();
    let actual = socket.local_addr().unwrap();
    start_on(&rig, &socket);
    assert_eq!(rig.post("r", "served").status, 200);
    rig.logs(&format!("was handed a socket on {actual}, but the settings say {configured}"));
    let finding = format!("it has {}, and they say {}", actual.port(), configured.port());
    assert_has(&rig.run(&["doctor"], "").stdout, &[&finding, "hermes gateway restart"]);
}

#[test]
fn a_socket_that_cannot_be_served_stops_the_start() {
    let rig = Rig::configured(json!({"r": direct(json!({}))}), json!({}));
    let listener = held_socket();
    // This socket is on every interface, and no packet is ever sent to it.
    let everywhere = TcpListener::bind("0.0.0.0:0").unwrap();
    let sockets: [(OwnedFd, &str); 3] = [
        (UdpSocket::bind("127.0.0.1:0").unwrap().into(), "not a valid tcp socket"),
        (TcpStream::connect(listener.local_addr().unwrap()).unwrap().into(), "is not listening"),
        (everywhere.into(), "which only this machine can reach"),
    ];
    for (socket, reason) in sockets {
        let output = gateway_with(&rig, socket).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stderr), &[reason]);
    }
}
