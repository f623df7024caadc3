//! How people act on an alert from its message: buttons, or a signed link where they cannot answer.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ring::hmac;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::life::AlertAction;
use super::{Alert, AlertId, AlertState, AlertTag};
use crate::model::hash::sha256_hex;
use crate::model::time::after;
use crate::model::worded::worded;

const DEFAULT_SNOOZE: Duration = Duration::from_secs(3600);
const LINK_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const UNIQUE_KEY_BYTES: usize = 8;
const SIGNATURE_BYTES: usize = 16;

worded! {
    ButtonKind { Ack = "ack", Snooze = "snooze", Resolve = "resolve" }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Button {
    pub kind: ButtonKind,
    pub alert: AlertId,
    pub fingerprint: Fingerprint,
}

/// Tells an alert from an earlier one with the same id. A restored or a new ledger gives ids out again, while the
/// earlier alerts' buttons are still in the chats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(u32);

/// A platform shows the buttons if it can. One where people cannot answer shows the link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    /// An edit with no buttons must remove those that the message had.
    pub buttons: Vec<Button>,
    /// A GET shows a page with the buttons. A POST with the further query key `action` presses one.
    pub link: Option<String>,
    /// The message is a page, which should wake its reader.
    pub is_urgent: bool,
    /// It is set if the message tells of exactly one alert.
    pub alert: Option<AlertStanding>,
}

/// How an alert stands when its message is sent, for a platform that keeps a state of its own for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlertStanding {
    pub id: AlertId,
    /// Letters, digits and hyphens that tell it from other alerts, also from those of other gateways.
    pub unique_key: String,
    pub state: AlertState,
    pub title: String,
    pub severity: String,
    /// The alert's name and state, in a line each.
    pub news: String,
    /// Whether the message only brings an earlier one up to date.
    pub is_update: bool,
    /// Whether the message is the sender's own word that the alert is over.
    pub is_resolution: bool,
}

/// The query of a link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkSignature {
    /// Whom the link was sent to. What is done through it is done in this name.
    pub by: String,
    /// In seconds since the Unix epoch.
    pub expires: i64,
    pub signature: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkError {
    Forged,
    Expired,
}

impl ButtonKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ack => "Ack",
            Self::Snooze => "Snooze 1h",
            Self::Resolve => "Resolve",
        }
    }

    pub fn action(self) -> AlertAction {
        match self {
            Self::Ack => AlertAction::Ack,
            Self::Snooze => AlertAction::Snooze(DEFAULT_SNOOZE),
            Self::Resolve => AlertAction::Resolve { note: None },
        }
    }
}

impl Button {
    /// Returns what the platform hands back when the button is pressed. It is under 40 bytes.
    pub fn data(self) -> String {
        format!("{}:{}:{:x}", self.kind.word(), self.alert, self.fingerprint.0)
    }

    pub fn from_data(data: &str) -> Option<Self> {
        let mut parts = data.splitn(3, ':');
        Some(Self {
            kind: ButtonKind::from_word(parts.next()?)?,
            alert: AlertId::parse(parts.next()?)?,
            fingerprint: Fingerprint(u32::from_str_radix(parts.next()?, 16).ok()?),
        })
    }
}

impl Alert {
    pub(crate) fn standing(&self, zone: &TimeZone, tag: &AlertTag) -> AlertStanding {
        let identity = &self.identity;
        let hash = sha256_hex(UNIQUE_KEY_BYTES, [identity.profile.as_str(), &identity.route, &identity.key]);
        AlertStanding {
            id: self.id,
            unique_key: format!("hermes-{}-{hash}", self.id).replace('_', "-"),
            state: self.state,
            title: self.title.clone(),
            severity: self.severity.clone(),
            news: self.news(zone),
            is_update: tag.update.is_some(),
            is_resolution: tag.is_resolution && tag.update.is_none(),
        }
    }

    pub fn buttons(&self) -> Vec<Button> {
        let kinds: &[_] = match self.state {
            AlertState::Firing => &[ButtonKind::Ack, ButtonKind::Snooze, ButtonKind::Resolve],
            AlertState::Acked => &[ButtonKind::Snooze, ButtonKind::Resolve],
            AlertState::Snoozed => &[ButtonKind::Ack, ButtonKind::Resolve],
            AlertState::Resolved => &[],
        };
        let fingerprint = self.fingerprint();
        kinds.iter().map(|&kind| Button { kind, alert: self.id, fingerprint }).collect()
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let hash = sha256_hex(size_of::<u32>(), [&self.details.link_key]);
        Fingerprint(u32::from_str_radix(&hash, 16).unwrap_or_default())
    }

    /// Returns `None` if the alert is resolved, or the gateway has no `public_url`.
    pub fn link(&self, by: &str, now: Timestamp) -> Option<String> {
        let base = self.plan()?.public_url.as_ref()?;
        let expires = after(now, LINK_LIFETIME).as_second();
        let name: String = form_urlencoded::byte_serialize(by.as_bytes()).collect();
        Some(format!(
            "{base}/alerts/{}?by={name}&expires={expires}&signature={}",
            self.id,
            self.sign(by, expires)
        ))
    }

    pub fn check_link(&self, link: &LinkSignature, now: Timestamp) -> Result<(), LinkError> {
        let expected = self.sign(&link.by, link.expires);
        let is_signed: bool = expected.as_bytes().ct_eq(link.signature.as_bytes()).into();
        if !is_signed || self.details.link_key.is_empty() {
            Err(LinkError::Forged)
        } else if link.expires < now.as_second() {
            Err(LinkError::Expired)
        } else {
            Ok(())
        }
    }

    fn sign(&self, by: &str, expires: i64) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.details.link_key.as_bytes());
        hex::encode(&hmac::sign(&key, format!("{expires} {by}").as_bytes()).as_ref()[..SIGNATURE_BYTES])
    }
}
