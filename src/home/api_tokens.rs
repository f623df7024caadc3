//! Reads and edits `api_tokens.json`: the named tokens of the admin API, and the browsers that have signed out.
//!
//! Only a token's hash is kept. A token is 32 random bytes, so a plain hash is enough to keep it from being guessed.

use std::collections::BTreeMap;
use std::io;

use hermes_actors::model::hash::{SHA256_BYTES, sha256_hex};
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::secret::Secret;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Home, files, json_document};

/// Every named token begins with this, so that a secret scanner can find one.
pub const PREFIX: &str = "hermes_";
const ID_CHARS: usize = 16;
/// One token's sign-outs are bounded, so that its holder cannot fill the file.
const SIGN_OUTS_PER_TOKEN: usize = 50;

/// Each role may do all that the roles before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum TokenRole {
    /// Read /metrics and /ready, and nothing else
    Metrics,
    /// Read alerts, events, routes and chats
    Viewer,
    /// Also ack, snooze, resolve, mute, replay and drop
    Responder,
    /// Also send messages, try routes, run jobs and talk to the agent
    Admin,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedToken {
    pub name: String,
    pub role: TokenRole,
    /// `None` covers every profile.
    pub profile: Option<ProfileName>,
    pub created_at: Timestamp,
    sha256: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiTokens {
    pub tokens: Vec<NamedToken>,
    /// By the id of the token that the browsers had signed in with. That of `admin.token` is empty.
    sign_outs: BTreeMap<String, SignOuts>,
}

#[derive(Default, Serialize, Deserialize)]
struct SignOuts {
    /// The expiry and the serial of each pass that has ended, in order.
    passes: Vec<(i64, String)>,
    /// Every pass that expires by this time has ended too. It is set when `passes` overflows.
    all_expiring_by: i64,
}

/// What tells one browser's pass from another's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassClaims {
    /// In seconds since the Unix epoch.
    pub expires: i64,
    pub serial: String,
    /// It is empty for `admin.token`.
    pub token_id: String,
}

impl TokenRole {
    pub fn word(self) -> &'static str {
        match self {
            Self::Metrics => "metrics",
            Self::Viewer => "viewer",
            Self::Responder => "responder",
            Self::Admin => "admin",
        }
    }
}

impl NamedToken {
    /// Returns the record to keep, and the token itself.
    pub fn generate(
        name: String,
        role: TokenRole,
        profile: Option<ProfileName>,
        now: Timestamp,
    ) -> io::Result<(Self, Secret)> {
        let text = format!("{PREFIX}{}", files::fresh_secret()?);
        Ok((Self { name, role, profile, created_at: now, sha256: hash(&text) }, Secret::new(&text)))
    }

    /// A new token of the same name has another id, so the old one's passes stay ended.
    pub fn id(&self) -> &str {
        self.sha256.get(..ID_CHARS).unwrap_or(&self.sha256)
    }
}

fn hash(token: &str) -> String {
    sha256_hex(SHA256_BYTES, [token])
}

impl ApiTokens {
    pub fn find(&self, given: &str) -> Option<&NamedToken> {
        let hash = hash(given);
        self.tokens.iter().find(|token| token.sha256 == hash)
    }

    pub fn with_id(&self, id: &str) -> Option<&NamedToken> {
        self.tokens.iter().find(|token| token.id() == id)
    }

    pub fn has_signed_out(&self, pass: &PassClaims) -> bool {
        self.sign_outs.get(&pass.token_id).is_some_and(|ended| {
            pass.expires <= ended.all_expiring_by
                || ended.passes.contains(&(pass.expires, pass.serial.clone()))
        })
    }

    pub fn sign_out(&mut self, pass: &PassClaims, now: i64) {
        let ended = self.sign_outs.entry(pass.token_id.clone()).or_default();
        ended.passes.push((pass.expires, pass.serial.clone()));
        ended.passes.sort();
        if ended.passes.len() > SIGN_OUTS_PER_TOKEN {
            let (expires, _) = ended.passes.remove(0);
            ended.all_expiring_by = ended.all_expiring_by.max(expires);
        }
        self.sign_outs.retain(|_, ended| ended.passes.last().is_some_and(|(expires, _)| *expires > now));
    }
}

pub fn read(home: &Home) -> io::Result<ApiTokens> {
    json_document::read(home, &home.api_tokens())
}

/// Nothing is saved if `change` fails.
pub fn edit<T, E: From<io::Error>>(
    home: &Home,
    change: impl FnOnce(&mut ApiTokens) -> Result<T, E>,
) -> Result<T, E> {
    json_document::edit(home, &home.api_tokens(), change)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_sign_outs_take_bounded_room_and_end_no_other_tokens_pass() {
        let pass = |token_id: &str, expires: i64| PassClaims {
            expires,
            serial: format!("serial {expires}"),
            token_id: token_id.into(),
        };
        let mut tokens = ApiTokens::default();
        for expires in 100..300 {
            tokens.sign_out(&pass("noisy", expires), 0);
        }
        assert!((100..300).all(|expires| tokens.has_signed_out(&pass("noisy", expires))));
        assert_eq!(tokens.sign_outs["noisy"].passes.len(), SIGN_OUTS_PER_TOKEN);
        assert!(!tokens.has_signed_out(&pass("noisy", 300)) && !tokens.has_signed_out(&pass("calm", 100)));

        tokens.sign_out(&pass("calm", 1000), 500);
        assert_eq!(Vec::from_iter(tokens.sign_outs.keys()), ["calm"]);
    }
}
