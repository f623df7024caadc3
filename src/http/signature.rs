//! Checks that a request comes from someone who holds the route's secret.

use actix_web::http::header::HeaderMap;
use hermes_actors::model::route::Auth;
use hermes_actors::model::secret::Secret;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;
use subtle::ConstantTimeEq;

const TOLERANCE_SECONDS: u64 = 300;

struct Scheme {
    header: &'static str,
    prefix: &'static str,
    proof: Proof,
}

enum Proof {
    /// The header holds the secret itself.
    Secret,
    BodyMac,
    /// Over `<timestamp>.<body>`, with the timestamp in this header.
    TimedMac(&'static str),
}

const GITHUB: Scheme = Scheme { header: "X-Hub-Signature-256", prefix: "sha256=", proof: Proof::BodyMac };

/// The strongest first. The first whose header is present decides.
const SCHEMES: &[Scheme] = &[
    Scheme { header: "X-Webhook-Signature-V2", prefix: "", proof: Proof::TimedMac("X-Webhook-Timestamp") },
    GITHUB,
    Scheme { header: "X-Webhook-Signature", prefix: "", proof: Proof::BodyMac },
    Scheme { header: "X-Gitlab-Token", prefix: "", proof: Proof::Secret },
    Scheme { header: "Authorization", prefix: "Bearer ", proof: Proof::Secret },
];

/// For the operator's log. The sender is told none of this.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unverified {
    #[error("the signature header is absent")]
    Absent,
    #[error("{0} is wrong: the sender's secret is not the route's")]
    Wrong(&'static str),
    #[error("the timestamp in {0} is stale or missing: check both clocks")]
    Stale(&'static str),
}

pub fn verify(auth: &Auth, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Result<(), Unverified> {
    let Auth::Signed(secret) = auth else { return Ok(()) };
    let header = |name: &str| headers.get(name).map(|value| value.as_bytes().trim_ascii());
    let (scheme, value) =
        SCHEMES.iter().find_map(|scheme| Some((scheme, header(scheme.header)?))).ok_or(Unverified::Absent)?;
    let wrong = || Unverified::Wrong(scheme.header);
    let (prefix, given) = value.split_at_checked(scheme.prefix.len()).ok_or_else(wrong)?;
    let matches_mac =
        |parts: &[&[u8]]| hex::decode(given).is_ok_and(|given| given.ct_eq(&mac(secret, parts)).into());
    let is_right = match scheme.proof {
        Proof::Secret => secret.matches(given),
        Proof::BodyMac => matches_mac(&[body]),
        Proof::TimedMac(name) => {
            let stamp = header(name).unwrap_or_default();
            let seconds = str::from_utf8(stamp).ok().and_then(|text| text.parse::<i64>().ok());
            if seconds.is_none_or(|seconds| seconds.abs_diff(now.as_second()) > TOLERANCE_SECONDS) {
                return Err(Unverified::Stale(name));
            }
            matches_mac(&[stamp, b".", body])
        }
    };
    if is_right && prefix.eq_ignore_ascii_case(scheme.prefix.as_bytes()) { Ok(()) } else { Err(wrong()) }
}

/// The header that GitHub would send with `body`.
pub fn sign(secret: &Secret, body: &[u8]) -> (&'static str, String) {
    (GITHUB.header, format!("{}{}", GITHUB.prefix, hex::encode(mac(secret, &[body]))))
}

fn mac(secret: &Secret, parts: &[&[u8]]) -> Vec<u8> {
    // HMAC takes a key of any length.
    let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()) else { unreachable!() };
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}
