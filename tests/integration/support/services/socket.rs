//! A WebSocket server that carries JSON.

use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::Value;
use tungstenite::{Error, Message, WebSocket};

pub struct Peer(WebSocket<TcpStream>);

impl Peer {
    /// `None` once the connection is gone.
    pub fn send(&mut self, value: Value) -> Option<()> {
        self.0.send(Message::text(value.to_string())).ok()
    }

    /// Null if nothing comes for a moment.
    pub fn poll(&mut self) -> Option<Value> {
        match self.0.read() {
            Ok(Message::Text(text)) => serde_json::from_str(&text).ok(),
            Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => Some(Value::Null),
            other => other.ok().map(|_| Value::Null),
        }
    }

    pub fn close(&mut self, code: u16) -> Option<()> {
        self.0
            .close(Some(tungstenite::protocol::CloseFrame { code: code.into(), reason: "no".into() }))
            .ok()?;
        std::iter::from_fn(|| self.poll()).for_each(drop);
        None
    }
}

/// Returns its address.
pub fn listen(converse: impl Fn(&mut Peer) -> Option<()> + Send + Sync + 'static) -> String {
    let (listener, converse) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(converse));
    let url = format!("ws://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let converse = converse.clone();
            thread::spawn(move || {
                let socket = tungstenite::accept(stream).ok()?;
                socket.get_ref().set_read_timeout(Some(Duration::from_millis(10))).ok()?;
                converse(&mut Peer(socket))
            });
        }
    });
    url
}
