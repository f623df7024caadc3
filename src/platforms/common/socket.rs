//! A WebSocket that carries JSON or bytes. The HTTP client opens it, so that the same proxy and certificates apply.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Client, StatusCode, Upgraded};
use serde_json::Value;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::link::WAIT_AFTER_REFUSAL;
use super::rest::Failure;
use crate::net;

const IO_TIMEOUT: Duration = Duration::from_secs(15);
/// After this much silence, the other side has to answer a ping.
const PING_AFTER: Duration = Duration::from_secs(45);
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 8 << 10;

pub struct Socket(WebSocketStream<Upgraded>);

/// Why a socket closed. The reason never holds the socket's URL, which may contain a secret ticket.
pub struct Closed {
    pub code: Option<u16>,
    pub reason: String,
}

/// Why a listening bot has to connect again, what to tell the operator, and how long to wait first.
pub struct ConnectionFailure {
    pub reason: String,
    pub advice: &'static str,
    pub wait: Duration,
}

impl ConnectionFailure {
    /// `advice` is given only if the platform has refused the call.
    pub fn of(failure: &Failure, advice: &'static str) -> Self {
        let reason = failure.reason().into();
        match failure.refusal() {
            Some(_) => Self { reason, advice, wait: WAIT_AFTER_REFUSAL },
            None => Self { reason, advice: "Trying again", wait: failure.retry_wait() },
        }
    }
}

impl From<Closed> for ConnectionFailure {
    fn from(Closed { reason, .. }: Closed) -> Self {
        Self { reason, advice: "Trying again", wait: Duration::ZERO }
    }
}

fn lost(why: impl std::fmt::Display) -> Closed {
    Closed { code: None, reason: format!("the connection failed: {why}") }
}

impl Socket {
    pub async fn open(client: &Client, url: &str) -> Result<Self, Closed> {
        let key = generate_key();
        let request = client
            .get(url.replacen("ws", "http", 1))
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, &key);
        let failed = |error| lost(net::describe(error));
        let response =
            timeout(IO_TIMEOUT, request.send()).await.map_err(|_| lost("timed out"))?.map_err(failed)?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(lost(format!("HTTP {}", response.status())));
        }
        // The header proves that a WebSocket server answered this very request (RFC 6455, section 4.1).
        let expected = derive_accept_key(key.as_bytes());
        if response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != expected) {
            return Err(lost("the server's Sec-WebSocket-Accept header is missing or wrong"));
        }
        let stream = response.upgrade().await.map_err(failed)?;
        let config = WebSocketConfig::default()
            .read_buffer_size(BUFFER_BYTES)
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        Ok(Self(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await))
    }

    pub async fn send(&mut self, value: &Value) -> Result<(), Closed> {
        self.write(Message::text(value.to_string())).await
    }

    pub async fn send_bytes(&mut self, bytes: Vec<u8>) -> Result<(), Closed> {
        self.write(Message::binary(bytes)).await
    }

    async fn write(&mut self, message: Message) -> Result<(), Closed> {
        timeout(IO_TIMEOUT, self.0.send(message)).await.map_err(|_| lost("timed out"))?.map_err(lost)
    }

    /// Returns the next JSON message, and skips any other. No message is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Value, Closed> {
        loop {
            if let Message::Text(text) = self.read().await?
                && let Ok(value) = serde_json::from_str(&text)
            {
                return Ok(value);
            }
        }
    }

    /// Works like `next`, for binary messages.
    pub async fn next_bytes(&mut self) -> Result<bytes::Bytes, Closed> {
        loop {
            if let Message::Binary(bytes) = self.read().await? {
                return Ok(bytes);
            }
        }
    }

    async fn read(&mut self) -> Result<Message, Closed> {
        loop {
            let message = match timeout(PING_AFTER, self.0.next()).await {
                Ok(message) => message,
                Err(_) => {
                    self.write(Message::Ping(Default::default())).await?;
                    timeout(IO_TIMEOUT, self.0.next()).await.map_err(|_| lost("it has gone silent"))?
                }
            };
            match message.transpose().map_err(lost)? {
                Some(data @ (Message::Text(_) | Message::Binary(_))) => return Ok(data),
                Some(Message::Close(Some(frame))) => {
                    let reason =
                        format!("the connection was closed: {} {}", frame.code, net::quoted(&frame.reason));
                    return Err(Closed {
                        code: Some(frame.code.into()),
                        reason: reason.trim_end_matches([' ', '.']).into(),
                    });
                }
                Some(Message::Close(None)) | None => return Err(lost("it was closed")),
                Some(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::net::{Clients, ProxySettings};

    /// Opens a socket to a local server whose `Sec-WebSocket-Accept` is what `accept_for` makes of the key.
    async fn open_with(accept_for: fn(&str) -> Option<String>) -> Result<Socket, Closed> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            let (stream, _) = listener.accept().await.unwrap();
            let mut lines = BufReader::new(stream).lines();
            let mut accept = None;
            while let Some(line) = lines.next_line().await.unwrap()
                && !line.is_empty()
            {
                if let Some(key) = line.strip_prefix("sec-websocket-key: ") {
                    accept = accept_for(key);
                }
            }
            let mut response = String::from("HTTP/1.1 101 Switching Protocols\r\n");
            response += "Connection: Upgrade\r\nUpgrade: websocket\r\n";
            if let Some(accept) = accept {
                response += &format!("Sec-WebSocket-Accept: {accept}\r\n");
            }
            response += "\r\n";
            lines.get_mut().write_all(response.as_bytes()).await.unwrap();
        });
        let client = Clients::default().get(&ProxySettings::direct(&format!("http://{address}"))).unwrap();
        Socket::open(&client, &format!("ws://{address}")).await
    }

    #[tokio::test]
    async fn a_socket_opens_only_if_the_accept_header_matches_its_key() {
        let right = open_with(|key| Some(derive_accept_key(key.as_bytes()))).await;
        assert_eq!(right.err().map(|closed| closed.reason), None);

        let wrong = open_with(|_| Some(derive_accept_key(b"another key"))).await;
        let missing = open_with(|_| None).await;
        for opened in [wrong, missing] {
            let reason = opened.err().expect("the socket must not open").reason;
            assert!(reason.contains("Sec-WebSocket-Accept"), "{reason}");
        }
    }
}
